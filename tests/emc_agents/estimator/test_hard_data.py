"""Data on which a default can fail without a word."""

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from emc_agents import EarlyClassifier
from emc_gym import Dataset, Series
from emc_gym.models.recurrent.scaling import Scaler
from emc_gym.models.summary.scaling import RobustScaler


def noise(n, length, seed, n_variables=1):
    """The generator, series of unit noise, and alternating labels."""
    rng = np.random.default_rng(seed)
    return rng, rng.normal(size=(n, length, n_variables)), np.arange(n) % 2


def auc_at_the_end(sample, n=120, **settings):
    classifier = EarlyClassifier(budget=1.0, **settings).fit(*sample(n, 0))
    X, y = sample(300, 1)
    return roc_auc_score(y, classifier.predict_proba(X)[:, 1])


@pytest.mark.parametrize("n_recordings", [2, 3, 4, 6])
def test_a_few_recordings_of_one_class_each_are_enough(n_recordings):
    def sample(n, seed):
        _, X, _ = noise(n, 5, seed)
        recording = np.arange(n) * n_recordings // n
        return X + 3 * (recording % 2)[:, None, None], recording % 2, recording

    X, y, _ = sample(1000, 1)
    assert (EarlyClassifier().fit(*sample(120, 0)).predict(X) != y).mean() < 0.09


@pytest.mark.parametrize("model", [None, LogisticRegression()], ids=["default", "scikit-learn"])
def test_an_event_in_the_last_steps_of_a_long_series_counts(model):
    def sample(n, seed):
        rng, X, y = noise(n, 300, seed)
        series = [values[: rng.integers(150, 301)] for values in X]
        for values, label in zip(series, y, strict=True):
            values[-3:] += 10 * label
        return series, y

    series, y = sample(100, 1)
    classifier = EarlyClassifier(budget=1.0, model=model, horizon=300).fit(*sample(120, 0))
    assert classifier.predict(series)[y == 1].mean() > 0.95
    assert roc_auc_score(y, classifier.predict_proba(series)[:, 1]) > (0.99 if model is None else 0.9)


def test_a_label_can_halt_at_any_step_of_a_long_series():
    def sample(n, seed):
        rng, X, y = noise(n, 400, seed)
        onset = rng.integers(1, 200, n)
        return X + 12 * (2 * y - 1)[:, None, None] * (np.arange(1, 401) >= onset[:, None])[:, :, None], y, onset

    X, y, onset = sample(200, 1)
    decisions = EarlyClassifier().fit(*sample(100, 0)[:2]).decide(X)
    assert (decisions.labels == y).mean() > 0.95
    assert len(set(decisions.steps)) > 100
    assert np.median(decisions.steps - onset) <= 3


@pytest.mark.parametrize("scaler", [RobustScaler, Scaler])
def test_a_flag_that_fires_once_is_not_taken_for_a_constant(scaler):
    X = np.zeros((60, 15_000, 2), np.float32)
    X[7, 9000, 0] = 1
    X[:, :, 1] = np.nan
    X[3, 5:7, 1] = 1, 2
    assert (scaler.fit(Dataset(X, np.arange(60) == 7)).gain > 0).all()


def test_a_rare_flag_that_is_the_label_is_found():
    def sample(n, seed):
        rng, X, _ = noise(n, 1000, seed, n_variables=2)
        y = np.arange(n) % 6 == 0
        X[:, :, 1] = 0
        X[y, rng.integers(1000, size=y.sum()), 1] = 1
        return X, y

    X, y = sample(60, 1)
    assert EarlyClassifier(budget=1.0).fit(*sample(60, 0)).predict(X).tolist() == y.tolist()


@pytest.mark.parametrize("spikes", [([50], [1000]), ([1000], [1000, 1000]), ([-50], [-50, -50])], ids=str)
def test_the_size_and_the_number_of_spikes_count(spikes):
    def sample(n, seed):
        rng, X, y = noise(n, 80, seed)
        for series, label in zip(X, y, strict=True):
            series[rng.choice(80, len(spikes[label]), replace=False), 0] = spikes[label]
        return X, y

    assert auc_at_the_end(sample) > 0.98


def counters(n, seed):
    _, X, y = noise(n, 6, seed, n_variables=2)
    X[:, :, 0] += 1e9 + 4 * y[:, None]
    return X, y


@pytest.mark.parametrize("model", [None, "lstm"])
def test_a_counter_near_a_billion_keeps_its_changes(model, tmp_path):
    EarlyClassifier("threshold", model=model, budget=0.5).fit(*counters(150, 0)).save(tmp_path / "model.emc")
    classifier = EarlyClassifier.load(tmp_path / "model.emc")
    X, y = counters(40, 1)
    decisions = classifier.decide(X)
    assert roc_auc_score(y, decisions.proba[:, 1]) > 0.99
    stream = classifier.stream(40)
    for t in range(6):
        live = stream.update(X[:, t])
    np.testing.assert_allclose(live.proba, decisions.proba, atol=1e-6)
    np.testing.assert_allclose(classifier.predict_proba(X[:1]), decisions.proba[:1], atol=1e-6)


def test_only_readings_that_need_it_are_float64():
    _, X, _ = noise(5, 50, 0)
    assert [Series(values).readings.dtype.itemsize for values in (X, 1e9 * X, 0 * X + 0.1, X.astype(int))] == [4] * 4
    assert [Series(values).readings.dtype.itemsize for values in (X + 1e9, 48 + X * 1e-6)] == [8] * 2
    assert Series(X.astype(int) + 10**12).readings.dtype == np.float64


@pytest.mark.parametrize("model", [None, "forest"])
def test_copies_of_the_training_series_change_neither_the_budget_nor_the_confidence(model):
    def sample(n, seed):
        _, X, y = noise(n, 12, seed)
        return X + 0.3 * (2 * y - 1)[:, None, None], y

    X, y = sample(300, 0)
    fresh, truth = sample(2000, 1)
    decisions = EarlyClassifier(budget=0.3, model=model).fit(X.repeat(3, axis=0), y.repeat(3)).decide(fresh)
    assert decisions.earliness == pytest.approx(0.3, abs=0.06)
    assert decisions.proba.max(1).mean() == pytest.approx((decisions.labels == truth).mean(), abs=0.1)


def test_copies_stay_together_but_series_that_repeat_by_chance_do_not():
    rng, X, y = noise(50, 4, 0)
    assert Dataset(np.tile(X, (2, 1, 1)), np.tile(y, 2)).units.tolist() == 2 * list(range(50))
    assert Dataset(rng.integers(2, size=(200, 4, 1)), np.zeros(200)).units.tolist() == list(range(200))
    assert Dataset(np.tile(X[:2], (25, 1, 1)), y).units.tolist() == list(range(50))


def test_a_horizon_far_beyond_the_data_is_cheap_or_refused():
    _, X, y = noise(16, 3, 0)
    with pytest.raises(ValueError, match="horizon is 10,000,000, but the longest series has 3 steps"):
        EarlyClassifier(horizon=10_000_000).fit(X, y)
    assert EarlyClassifier(horizon=100_000).fit(X, y).decide(X).steps.max() <= 3

import io
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from emc_gym import Dataset, load
from emc_gym.jobs import jobs
from emc_gym.models import Bayes
from emc_gym.models.summary import ensemble, roster
from emc_gym.models.summary.blend_training import BlendFitter
from emc_gym.models.summary.boosting import BoostedMember
from emc_gym.models.summary.ensemble import Ensemble
from emc_gym.models.summary.folding import cross_fitting_folds, sampling_order
from emc_gym.saving import objects
from emc_gym.saving.types import TYPES


def at_end(model, data):
    return model.paths(data).at(np.arange(len(data)), data.last_steps(model.horizon))


def waves(n, seed, length=70):
    """Noise, with a short wave at a random place. The label is whether it rises or falls."""
    rng = np.random.default_rng(seed)
    y = np.arange(n) % 2
    X = 0.3 * rng.normal(size=(n, length, 1))
    for series, rises in zip(X, y, strict=True):
        start = rng.integers(length - 12)
        series[start : start + 12, 0] += np.linspace(-1, 1, 12) * (1 if rises else -1)
    return Dataset(X, y)


@pytest.fixture(scope="module")
def on_waves():
    return Ensemble().fit(waves(40, 0))


def test_forty_waveforms_are_enough_to_tell_their_shape(on_waves):
    fresh = waves(300, 1)
    assert any(getattr(member, "convolutions", None) for member in on_waves.members)
    assert ((at_end(on_waves, fresh) > 0.5) == fresh.Y).mean() > 0.9


def test_every_reading_moves_the_probability(on_waves):
    proba = on_waves.paths(waves(5, 2)).proba.reshape(5, 70)
    assert (np.diff(proba) != 0).all()


def test_steps_one_by_one_in_any_batch_equal_whole_series(on_waves):
    data = waves(6, 3)
    whole = on_waves.paths(data).proba.reshape(6, 70)
    state = on_waves.initial_state(6)
    alone = on_waves.initial_state(1)
    for t in range(70):
        before = state.copy()
        _, proba, after = on_waves.step(data.X[:, t], None, state)
        assert np.array_equal(state.view(int), before.view(int))
        _, own, alone = on_waves.step(data.X[4:5, t], None, alone)
        assert proba[:, 0].tolist() == whole[:, t].tolist()
        assert own[0, 0] == whole[4, t]
        state = after


def test_a_wrong_shape_never_reaches_compiled_code(on_waves):
    with pytest.raises(ValueError, match="cannot read an x of shape"):
        on_waves.step(np.zeros((2, 3)), None, on_waves.initial_state(2))
    with pytest.raises(ValueError, match="into a state of shape"):
        on_waves.step(np.zeros((2, 1)), None, np.zeros((2, 5)))
    with pytest.raises(ValueError, match="series of 6 variables"):
        on_waves.paths(load("evidence", n_series=10))


@pytest.fixture(scope="module")
def many():
    data = load("evidence", n_series=1600, length=6, n_labels=2)
    Y = data.Y.copy()
    Y[::4, 0] = np.nan
    return Dataset(data.X, Y), data.task


def test_on_many_series_it_nears_the_exact_posterior_and_drops_what_does_not_help(many):
    data, task = many
    model = Ensemble().fit(data)
    fresh = task.sample(4000, 1)
    assert np.abs(at_end(model, fresh) - at_end(Bayes(task), fresh)).mean() < 0.04
    assert len(model.members) <= 3
    assert not any(getattr(member, "convolutions", None) for member in model.members)


def test_boosting_finds_an_interaction_of_counts_and_threads_change_nothing():
    def sample(n, seed):
        X = np.random.default_rng(seed).poisson(0.4, size=(n, 6, 5))
        return Dataset(X, (X[:, :, 0].sum(1) >= 3) ^ (X[:, :, 1].sum(1) >= 2))

    fresh = sample(1000, 1)
    model = Ensemble().fit(sample(roster._BOOSTING_FROM, 0))
    assert isinstance(model.members[0], BoostedMember)
    assert ((at_end(model, fresh) > 0.5) == fresh.Y).mean() > 0.9
    with jobs(3):
        threaded = Ensemble().fit(sample(roster._BOOSTING_FROM, 0)).paths(fresh)
    assert np.array_equal(threaded.proba, model.paths(fresh).proba)


def test_honest_paths_are_the_same_whether_kept_or_worked_out_again(monkeypatch):
    monkeypatch.setattr(ensemble, "series_for", lambda data, horizon: 20)
    data = waves(30, 0, length=20)
    model = Ensemble().fit(data)
    kept = model.honest_paths(data).proba
    model.cross_fitting = model.cross_fitting._replace(place=np.full(30, -1))
    np.testing.assert_allclose(model.honest_paths(data).proba, kept, atol=1e-5)
    fresh = waves(3, 1, length=20)
    mixed = model.honest_paths(fresh.joined(data.subset([7])))
    assert np.array_equal(mixed.proba[:60], model.paths(fresh).proba)
    np.testing.assert_allclose(mixed.proba[60:], kept[140:160], atol=1e-5)


@pytest.mark.parametrize(("n_groups", "whole"), [(2, False), (4, False), (6, True), (30, True)])
def test_groups_stay_whole_unless_they_are_too_few_to_learn_from(n_groups, whole):
    groups = np.arange(120) * n_groups // 120
    data = Dataset(np.random.default_rng(0).normal(size=(120, 2, 1)), groups % 2, groups=groups)
    fold = cross_fitting_folds(data, seed=0)
    assert all(len(set(fold[groups == g])) == 1 for g in range(n_groups)) == whole


def test_the_ensemble_is_honest_about_its_training_series_and_their_groups():
    rng = np.random.default_rng(0)
    groups = np.arange(450) // 3
    # A group is easy to recognise, and its labels are noise.
    X, Y = (
        rng.normal(size=(150, 1, 6))[groups] + 0.01 * rng.normal(size=(450, 3, 6)),
        (rng.random((150, 4)) < 0.5)[groups],
    )
    data = Dataset(X, Y, groups=groups)
    env = gym.make("EMC-v0", dataset=data, model=Ensemble().fit(data), split="all")
    replayed = [env.reset(options={"index": i})[0][:4] for i in range(450)]
    assert roc_auc_score(Y, replayed, average="micro") < 0.7


def test_the_ensemble_reads_gaps_and_rhythm_through_outliers_at_any_scale():
    def sample(n, seed):
        rng = np.random.default_rng(seed)
        Y, X = rng.random((n, 3)) < 0.5, rng.normal(size=(n, 24, 3))
        X[:, :, 0] += 0.6 * Y[:, [0]]
        X[:, :, 1][rng.random((n, 24)) < np.where(Y[:, [1]], 0.6, 0.2)] = np.nan
        X[:, :, 2] = np.sin(np.arange(24) * np.where(Y[:, [2]], 1.6, 0.6) + rng.uniform(0, 7, (n, 1)))
        X *= [1e-6, 1, 1e6]
        X[rng.random(X.shape) < 0.01] = 1e30
        return Dataset(X, Y)

    fresh = sample(500, 1)
    assert (roc_auc_score(fresh.Y, at_end(Ensemble().fit(sample(120, 0)), fresh), average=None) > 0.93).all()


@pytest.mark.parametrize("groups", [None, np.minimum(np.arange(20_000), 9)], ids=["none", "one huge"])
def test_every_sample_of_the_training_series_has_every_fold(groups):
    data = Dataset(np.arange(40_000.0).reshape(-1, 2, 1), np.arange(20_000) % 2, groups=groups)
    fold = cross_fitting_folds(data, seed=0)
    order = sampling_order(fold)
    assert sorted(order) == list(range(20_000))
    shares = np.bincount(fold[order[:500]]) / 500
    assert shares.min() > 0
    np.testing.assert_allclose(shares, np.bincount(fold) / 20_000, atol=0.06)


def test_no_misshapen_array_of_a_saved_model_reaches_compiled_code(tmp_path, rewritten, monkeypatch):
    """With every kind of member, each array in turn loses its last entry along each axis, or points far away."""
    monkeypatch.setattr(roster, "_BOOSTING_FROM", 40)
    monkeypatch.setattr(roster, "_NETWORK_SERIES", (40, 40))
    monkeypatch.setattr(roster, "_NETWORK_UPDATES", (8, 8))
    monkeypatch.setattr(BlendFitter, "useful", lambda self, parts: np.ones(len(parts), bool))
    X = np.random.default_rng(0).normal(size=(40, 2, 2))
    model = Ensemble().fit(Dataset(X, X[:, 0] > 0))
    assert len(model.members) == 5
    model.training_series = None
    objects.save(model, tmp_path / "whole.emc", TYPES)
    with np.load(tmp_path / "whole.emc") as archive:
        arrays = {f"{name}.npy": archive[name] for name in archive if name.isdigit()}

    opened = []
    for member, array in arrays.items():
        changes = [np.delete(array, -1, axis) for axis in range(array.ndim) if array.size]
        if array.dtype.kind in "iu":
            changes.append(array.astype(int) + 10**6)
        for changed in changes:
            content = io.BytesIO()
            np.save(content, changed)
            swap = {member: content.getvalue()}
            damaged = rewritten(tmp_path / "whole.emc", tmp_path / "damaged.emc", swap.get)
            with suppress(ValueError):
                objects.load(damaged, TYPES, {})
                opened.append(changed.shape)
    assert opened == [(16, 11, 64), (2,)]  # Kernels with a tap less, and later stages, are still a model.

"""A policy is tuned only on probabilities that are as confident as they will be on new series."""

import gymnasium as gym
import numpy as np
import pytest

import emc_gym
from emc_agents import EarlyClassifier, make_agent
from emc_gym import Dataset, load
from emc_gym.models import fitted_model


@pytest.fixture(scope="module")
def data():
    return load("evidence", n_series=200, length=8)


@pytest.fixture(scope="module")
def fresh(data):
    return data.task.sample(2000, seed=1)


@pytest.fixture(scope="module")
def fitted(data):
    return EarlyClassifier(budget=0.4).fit(data)


@pytest.mark.parametrize("agent", ["auto", "threshold", "elects"])
def test_a_fitted_ensemble_can_be_tuned_again_on_its_own_series(agent, fitted, data, fresh):
    order = np.random.default_rng(0).permutation(200)[:180]
    again = EarlyClassifier(agent, model=fitted.agent_.model_, budget=0.4).fit(data.X[order], data.Y[order])
    assert again.decide(fresh).earliness == pytest.approx(0.4, abs=0.03)


def test_honest_paths_are_out_of_fold_only_for_the_series_it_trained_on(fitted, data, fresh):
    model = fitted.agent_.model_
    mixed = Dataset([data.series(7), fresh.series(0), data.series(3)], np.zeros((3, 6)))
    honest = model.honest_paths(mixed).proba.reshape(3, 8, 6)
    np.testing.assert_array_equal(honest[[0, 2]], model.honest_paths(data).proba.reshape(200, 8, 6)[[7, 3]])
    np.testing.assert_array_equal(honest[1], model.paths(fresh.subset(0)).proba)
    assert not np.allclose(honest[0], model.paths(data.subset(7)).proba, atol=0.05)


def test_evaluate_has_one_answer_on_the_training_series(fitted, data, tmp_path):
    agent = fitted.agent_
    fitted.save(tmp_path / "model.emc")
    expected = EarlyClassifier.load(tmp_path / "model.emc").decide(data)
    for rows in (np.arange(200), np.arange(200)[::-1], np.arange(199)):
        env = gym.make("EMC-v0", dataset=data.subset(rows), split="all", model=agent.model_)
        for played in (env, gym.Wrapper(env)):
            np.testing.assert_array_equal(emc_gym.evaluate(agent, played).decisions.proba, expected.proba[rows])


@pytest.mark.parametrize("name", ["forest", "lstm", "saved ensemble"])
def test_a_model_without_honest_paths_refuses_its_own_series(name, fitted, data, fresh, tmp_path):
    if name == "saved ensemble":
        fitted.save(tmp_path / "model.emc")
        model = EarlyClassifier.load(tmp_path / "model.emc").agent_.model_
    else:
        model = fitted_model(name, data, fresh.subset(slice(100)))
    with pytest.raises(ValueError, match="was trained on these series"):
        EarlyClassifier(model=model, budget=0.4).fit(data.X[::-1], data.Y[::-1])
    with pytest.raises(ValueError, match="was trained on the series that are to certify"):
        EarlyClassifier("fixed", model=model, max_accuracy_loss=0.05).fit(fresh, validation=data)
    tuned = EarlyClassifier("threshold", model=model, budget=0.4).fit(data, validation=fresh.subset(slice(100, 1000)))
    assert tuned.decide(fresh.subset(slice(1000, None))).earliness == pytest.approx(0.4, abs=0.02)


def test_training_series_given_as_validation_are_not_taken_for_new_ones(data, fresh, score):
    agent = make_agent("threshold", model="forest", budget=0.4).fit(data, data)
    assert score(agent, fresh).earliness == pytest.approx(0.4, abs=0.06)


def test_series_that_repeat_by_chance_are_new():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (400, 6, 1))
    train, val = Dataset(X, X[:, 0, 0]).divide([0.8])
    agent = make_agent("threshold", model="forest").fit(train, val)
    assert agent.model_.has_seen(val) is False


def test_autos_folds_keep_groups_whole():
    """Each group's series are nearly copies, so a rule that is scored on a parted group has seen the answers."""
    rng = np.random.default_rng(0)
    task = load("evidence", n_series=1).task
    model = emc_gym.models.Bayes(task)
    model.calibrated = False
    X, Y = np.repeat(task.sample(12).X, 60, axis=0), np.repeat(rng.random((12, 6)) < 0.5, 60, axis=0)
    X = X + 1e-4 * rng.normal(size=X.shape)
    parted, whole = (
        make_agent("auto", model=model).fit(Dataset(X, Y, groups=groups)).costs_["backward-induction"]
        for groups in (None, np.arange(720) // 60)
    )
    assert parted < whole - 0.1

"""Mutually exclusive classes: one decision for each series."""

from itertools import product

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import cross_val_predict, cross_val_score

import emc_gym
from emc_agents import EarlyClassifier, Training, make_agent
from emc_gym import Cost, Dataset

NAMES = np.array(["idle", "run", "sit", "walk"])
CORNERS = np.array(list(product((-1, 1), repeat=2)))


def sample(n, seed, strength=0.7):
    rng = np.random.default_rng(seed)
    codes = rng.permutation(n) % 4
    return rng.normal(size=(n, 10, 2)) + strength * CORNERS[codes, None], NAMES[codes]


@pytest.fixture(scope="module")
def fitted():
    return EarlyClassifier().fit(*sample(160, 0))


def test_answers_have_scikit_learns_shapes_and_are_good(fitted):
    X, y = sample(1000, 1)
    decisions = fitted.decide(X)
    assert fitted.classes_.tolist() == NAMES.tolist()
    assert decisions.steps.shape == decisions.labels.shape == decisions.forced.shape == (1000,)
    np.testing.assert_allclose(fitted.predict_proba(X).sum(1), 1, atol=1e-6)
    assert fitted.predict(X).tolist() == NAMES[fitted.predict_proba(X).argmax(1)].tolist()
    cost = (decisions.labels != y).mean() + 0.3 * decisions.steps.mean() / 10
    assert fitted.score(X, y) == pytest.approx(1 - cost)
    assert cost < 0.25  # The best fixed step costs 0.26, even with the exact posterior.
    assert get_scorer("roc_auc_ovr")(fitted, X, y) > 0.95
    assert get_scorer("neg_log_loss")(fitted, X, y) > -0.45


def test_a_stream_and_a_saved_file_decide_alike(fitted, tmp_path):
    X, _ = sample(30, 2)
    expected = fitted.decide(X)
    fitted.save(tmp_path / "model.emc")
    loaded = EarlyClassifier.load(tmp_path / "model.emc")
    assert loaded.predict(X).tolist() == expected.labels.tolist()
    batch = loaded.stream(30)
    alone = loaded.stream()
    for t in range(10):
        now = batch.update(X[:, t])
        one = alone.update(X[0, t])
        assert now.labels.tolist() == np.where(expected.steps <= t + 1, expected.labels, None).tolist()
        assert (one.labels, one.steps, one.proba.tolist()) == (now.labels[0], now.steps[0], now.proba[0].tolist())
    assert np.array_equal(now.proba, expected.proba)
    assert fitted.plot(X, 0).axes


@pytest.mark.parametrize("values", [[3, 7, 8, 20], [-1.0, 0.0, 1.0, 2.0], ["a", "b", "c", "d"]])
def test_cross_validation_keeps_the_classes_own_values(values):
    X, y = sample(120, 0, strength=2)
    y = pd.Series(np.array(values)[NAMES.searchsorted(y)])
    classifier = EarlyClassifier("mori", model=LogisticRegression())
    assert (cross_val_predict(classifier, X, y, cv=2) == y).mean() > 0.9
    assert cross_val_score(classifier, X, y, cv=2, scoring="f1_macro").min() > 0.85


def test_unknown_and_unseen_classes(fitted):
    X, y = sample(120, 0, strength=2)
    partly = np.where(np.arange(120) % 3, y, None)
    classifier = EarlyClassifier().fit(X, partly, validation=(X[y == "run"] + 0.01, y[y == "run"]))
    assert classifier.classes_.tolist() == NAMES.tolist()
    assert (classifier.predict(X) == y).mean() > 0.95
    assert fitted.score(X[:5], ["swim"] * 5) == pytest.approx(-0.3 * fitted.decide(X[:5]).earliness)


@pytest.mark.parametrize(
    ("y", "message"),
    [([0.5, 1.2, 3, 4], "continuous"), (["a"] * 4, "one class"), (np.array(["a", 1, 2, 3], object), "mixes text")],
)
def test_a_y_that_is_no_classes_is_named(y, message):
    with pytest.raises(ValueError, match=message):
        EarlyClassifier().fit(np.zeros((4, 2, 1)), y)


def test_the_class_cost_equals_brute_force():
    cost = Cost(miss=(1, 5, 2), false_alarm=(1, 1, 3), loss="class")
    price = np.add.outer(cost.miss, cost.false_alarm) / 2 * (1 - np.eye(3))  # Of the true class, by the one decided.
    proba = np.random.default_rng(0).dirichlet(np.ones(3), 200)
    assert cost.decide(proba).argmax(1).tolist() == (proba @ price).argmin(1).tolist()
    np.testing.assert_allclose(cost.risk(proba)[:, 0], (proba @ price).min(1))
    assert cost.risk(proba).max() <= cost.largest_risk(3).max()
    for true, decided in product(range(3), repeat=2):
        assert cost.error(np.eye(3)[decided], np.eye(3)[true]).tolist() == [price[true, decided]] * 3
    with pytest.raises(ValueError, match="needs mutually exclusive classes"):
        make_agent("threshold", cost=cost).fit(emc_gym.load("evidence", n_series=20, n_labels=3))


def test_in_the_env_classes_halt_together_and_pay_their_cost():
    data = Dataset(*sample(80, 0))
    cost = Cost(miss=(1, 3, 1, 2), loss="class")
    env = gym.make("EMC-v0", dataset=data, model=LogisticRegression(), cost=cost, split="all")
    rng = np.random.default_rng(0)
    for index in range(20):
        env.reset(options={"index": index})
        total, done = 0, False
        while not done:
            observation, earned, done, _, _ = env.step(rng.random(4) < 0.2)
            total += earned
            assert observation[env.unwrapped.layout.halted].tolist() == [done] * 4
        made = env.unwrapped._simulation.runner.decisions()
        assert made.labels.sum() == 1
        assert total == pytest.approx(1 - 2 * cost.total(made.labels, data.Y[index], made.steps, 10).mean(), abs=1e-5)


RULES = (
    "fixed threshold threshold-per-label backward-induction economy line-per-label together teaser elects look-ahead"
)


@pytest.mark.parametrize("name", [*RULES.split(), "rhc"])
def test_other_agents_learn_classes(name):
    agent = make_agent(name, training=Training(epochs=25)) if name == "rhc" else name
    classifier = EarlyClassifier(agent, model=None if name == "rhc" else LogisticRegression()).fit(*sample(600, 0))
    assert classifier.score(*sample(1000, 1)) > 0.69  # Halting at once scores 0.54, and at the end 0.67.

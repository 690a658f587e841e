"""Learnt models give conditional probabilities under subset loss."""

import numpy as np
import pytest

import emc_gym
from emc_agents import EarlyClassifier
from emc_gym import Cost, Dataset, load
from emc_gym.envs import EMCEnv
from emc_gym.models import Bayes, make_model
from emc_gym.models.dependence import HeldOut
from emc_gym.models.dependence.training import learn_dependence

SUBSET = Cost(loss="subset")


def copied_labels(n_series, seed=0):
    """The readings say little of label 0, which label 1 copies and label 2 negates."""
    rng = np.random.default_rng(seed)
    first = rng.random(n_series) < 0.5
    X = rng.normal(size=(n_series, 3, 2)) + 0.3 * first[:, None, None]
    return Dataset(X, np.column_stack((first, first, ~first)))


@pytest.mark.parametrize("name", ["lstm", "gru", "chain", "forest", "ensemble"])
def test_a_lock_moves_the_labels_that_depend_on_it(name):
    env = EMCEnv(dataset=copied_labels(1000 if name != "ensemble" else 150), model=name, cost=SUBSET, split="test")
    for index in range(10):
        before, _ = env.reset(options={"index": index})
        after, *_ = env.step([1, 0, 0])
        locked = before[env.layout.proba][0] > 0.5
        np.testing.assert_allclose(after[env.layout.proba][1:], [locked, not locked], atol=0.2)


def test_a_model_learns_it_only_once_subset_loss_asks():
    train, val, test = copied_labels(500).split()
    model = make_model("lstm").fit(train, val)
    EMCEnv(dataset=test, split="all", model=model).reset()
    assert model.learnt_dependence is None
    env = EMCEnv(dataset=test, split="all", model=model, cost=SUBSET)
    env.reset(seed=0)
    assert env.step([1, 0, 0])[0][env.layout.proba][1:].sum() == pytest.approx(1, abs=0.1)
    assert model.learnt_dependence is not None


def test_it_comes_near_to_the_exact_conditionals_and_keeps_the_marginals():
    data = load("chain", n_series=3000)
    exact = Bayes(data.task)
    proba = exact.paths(data).proba
    series, _ = data.places()
    learnt = learn_dependence(HeldOut.sample(proba, data.Y, series))
    labels = data.Y[series].T == 1
    known = np.random.default_rng(0).random(labels.shape) < 0.4
    errors = np.abs(learnt.given(proba.T, labels, known) - exact.dependence.given(proba.T, labels, known))
    assert errors[~known].mean() < 0.02
    np.testing.assert_allclose(learnt.given(proba.T, labels, known & False), proba.T, atol=1e-5)


def test_it_learns_more_than_pairs_and_skips_unknown_labels():
    rng = np.random.default_rng(0)
    Y = rng.random((2000, 3)) < 0.5
    Y[:, 2] = Y[:, 0] ^ Y[:, 1]
    with_gaps = np.where(rng.random(Y.shape) < 0.2, np.nan, Y)
    marginals = np.full(Y.shape, 0.5, np.float32)
    learnt = learn_dependence(HeldOut(marginals, with_gaps, n_series=2000))
    first_two = np.broadcast_to([[True], [True], [False]], Y.T.shape)
    np.testing.assert_allclose(learnt.given(marginals.T, Y.T, first_two)[2], Y[:, 2], atol=0.1)


def test_exclusive_labels_that_halt_together_get_exactly_one_yes():
    rng = np.random.default_rng(0)
    classes = rng.integers(4, size=1500)
    Y = np.eye(4)[classes]
    X = rng.normal(size=(1500, 2, 4)) + 0.4 * Y[:, None]
    decided = {
        loss: EarlyClassifier("fixed", model="chain", cost=Cost(loss=loss)).fit(X[:1000], Y[:1000]).predict(X[1000:])
        for loss in ("hamming", "subset")
    }
    assert (decided["subset"].sum(1) == 1).mean() > 0.99
    assert (decided["hamming"].sum(1) == 1).mean() < 0.5


def test_a_model_that_reads_no_mask_gives_marginals():
    model = make_model("lstm", reads_mask=False)
    assert emc_gym.envs.EMCEnv(dataset=copied_labels(200), model=model, cost=SUBSET).model.dependence is None

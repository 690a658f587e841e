import gymnasium as gym
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from emc_agents import RHC, EarlyClassifier, Threshold, Training
from emc_gym import load
from emc_gym.chains import ChainHead
from emc_gym.models import LSTM
from emc_gym.models.recurrent.batches import Loader
from emc_gym.models.recurrent.supervised import prefix_loss
from emc_gym.models.summary.chain import ChainModel, logistic_chain
from emc_gym.models.summary.staged import SklearnModel


@pytest.fixture(scope="module")
def cascade():
    return load("cascade", n_series=600, length=6, n_labels=3).split()


def test_the_chain_kept_as_arrays_equals_the_estimator(cascade, score):
    train, val, test = cascade
    model, general = ChainModel().fit(train, val), SklearnModel(logistic_chain("full")).fit(train, val)
    assert_allclose(model.paths(test).proba, general.paths(test).proba, atol=1e-6)
    assert score(Threshold(model=model).fit(train, val), test).metrics["subset_accuracy"] > 0.6


def test_scattered_unknown_labels_leave_the_chain_whole(ragged):
    model = ChainModel().fit(ragged, ragged)
    assert all([labels.tolist() for labels, _ in stage] == [[0, 1, 2]] for stage in model.stages)
    assert np.isfinite(model.paths(ragged).proba).all()


def test_the_deep_lstm_steps_and_trains_as_the_torch_head(cascade):
    train, subsets = cascade[0], [[0, 1], [1, 2]]
    model, head = LSTM(hidden_size=4, head_subsets=subsets).initialise(train), ChainHead(4, 3, subsets)
    model.head *= 5
    head.weight.data = torch.tensor(model.head)
    state, steps = model.initial_state(9), []
    for x in train.X[:9].swapaxes(0, 1):
        hidden, proba, state = model.step(x, np.zeros((9, 3), bool), state)
        assert_allclose(proba, head(torch.tensor(hidden)).sigmoid().detach(), atol=1e-5)
        steps.append(head.loss(torch.tensor(hidden), torch.tensor(train.Y[:9])))
    network = LSTM.network([model])
    stacked = prefix_loss(network, Loader(network, [train]).batch(np.arange(9)), np.full((1, 9, 3), 6))
    assert stacked.item() / 7 == pytest.approx(torch.stack(steps).mean().item(), rel=1e-5)


def test_rhc_trains_the_deep_head(cascade, score):
    train, val, test = cascade
    agents = [RHC(head_subsets=subsets, training=Training(epochs=20)) for subsets in ([[0], [1]], [[1], [2]], None)]
    RHC.fit_together(agents, [train] * 3, [val] * 3)
    assert [agent.model_.subsets for agent in agents] == [[[0], [1]], [[1], [2]], []]
    assert all(score(agent, test).metrics["hamming_loss"] < 0.25 for agent in agents)
    with pytest.raises(ValueError, match="labels from 0 to 2"):
        RHC(head_subsets=[[3]]).check(train, val)


@pytest.mark.parametrize("name", ["chain", "lstm-deep"])
def test_the_named_models_run_in_the_env_and_are_saved_as_arrays(name, ragged, tmp_path):
    env = gym.make("EMC-v0", dataset=ragged, model=name)
    assert env.observation_space.contains(env.reset(seed=0)[0])
    data = load("cascade", n_series=100, length=4, n_labels=3)
    classifier = EarlyClassifier(agent="threshold", model=name, random_state=0).fit(data.X, data.Y)
    classifier.save(tmp_path / "model")
    assert b".skops" not in (tmp_path / "model").read_bytes()
    assert_array_equal(EarlyClassifier.load(tmp_path / "model").predict_proba(data.X), classifier.predict_proba(data.X))

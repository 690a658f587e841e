"""A user's torch module goes wherever a model's name does."""

import copy
import zipfile

import numpy as np
import pytest
import torch
from torch import nn

from emc_agents import AGENTS, RHC, Agent, EarlyClassifier, SB3Agent, Training, make_agent
from emc_agents.recurrent.stacking import StackedAgent
from emc_agents.rules.optimal import best_fixed_step
from emc_gym import Cost, TorchModel, load


class GRU(nn.Module):
    """It has the name of one of ours, and another form."""

    def __init__(self, n_inputs, n_labels, width=12):
        super().__init__()
        self.memory = nn.GRUCell(n_inputs, width)
        self.output = nn.Linear(width, n_labels)

    def forward(self, x, state):
        hidden = self.memory(x, state)
        return hidden, self.output(hidden), hidden


def quick(name, **settings):
    agent = make_agent(name, model=TorchModel(GRU, {"width": 4}, pretraining=Training(epochs=2)), **settings)
    if isinstance(agent, StackedAgent):
        agent.training = Training(epochs=2)
    if isinstance(agent, SB3Agent):
        agent.steps = 6000
    return agent


@pytest.mark.parametrize("name", [name for name in AGENTS if name != "optimal"])
def test_every_agent_takes_it_and_is_saved_with_its_weights(name, ragged, score, tmp_path):
    agent = quick(name, cost=Cost(delay=lambda share: 0.1 * share**2)).fit(ragged)
    agent.save(tmp_path / "agent.emc")
    assert all(each.endswith((".npy", ".json")) for each in zipfile.ZipFile(tmp_path / "agent.emc").namelist())
    with pytest.raises(ValueError, match=r"modules=\[GRU\]"):
        Agent.load(tmp_path / "agent.emc")
    expected, loaded = (score(each, ragged) for each in (agent, Agent.load(tmp_path / "agent.emc", modules=[GRU])))
    np.testing.assert_array_equal(loaded.decisions.steps, expected.decisions.steps)
    assert loaded.cost == pytest.approx(expected.cost)


def test_a_classifier_streams_it_and_needs_the_right_class(ragged, tmp_path):
    clf = EarlyClassifier(quick("rhc"), budget=0.5).fit(ragged)
    clf.save(tmp_path / "model.emc")
    stream = EarlyClassifier.load(tmp_path / "model.emc", modules=[GRU]).stream()
    for reading in ragged.series(0):
        stream.update(reading)
    np.testing.assert_allclose(stream.finish().proba, clf.predict_proba(ragged)[0], atol=1e-6)

    class Changed(GRU):
        def __init__(self, n_inputs, n_labels, width):
            super().__init__(n_inputs, n_labels, width + 1)

    Changed.__name__ = "GRU"
    with pytest.raises(ValueError, match="do not fit the module GRU"):
        EarlyClassifier.load(tmp_path / "model.emc", modules=[Changed])
    with pytest.raises(ValueError, match="no fitted agent"):
        Agent.load(tmp_path / "model.emc", modules=[GRU])


def test_our_own_modules_and_the_optimum_load_by_themselves(score, tmp_path):
    data = load("evidence", n_series=60, length=4)
    for agent in (make_agent("threshold", model={"name": "tcn", "layers": 2}), make_agent("optimal")):
        agent.fit(data).save(tmp_path / "agent.emc")
        assert score(Agent.load(tmp_path / "agent.emc"), data).cost == score(agent, data).cost


@pytest.mark.parametrize("name", ["rhc", "ppo"])
def test_trained_with_its_policy_it_beats_the_best_fixed_step(name, score):
    train, val, _ = load("evidence", n_series=4000, length=10, n_labels=3).split()
    settings = {"training": Training(epochs=12)} if name == "rhc" else {"steps": 150_000}
    agent = make_agent(name, model=TorchModel(GRU, pretraining=Training(epochs=5)), **settings).fit(train, val)
    assert score(agent, train.task.sample(10_000, seed=1)).cost < best_fixed_step(train.task, Cost())[1] - 0.02


def test_co_training_and_rhc_go_on_from_a_copy_of_a_fitted_model(evidence):
    train, val = (part.subset(slice(600)) for part in evidence[:2])
    model = TorchModel(GRU, pretraining=Training(epochs=1)).fit(train, val)
    before = copy.deepcopy(model.weights)
    for agent in (SB3Agent(model=model, steps=40_000), RHC(model=model, training=Training(epochs=1))):
        after = agent.fit(train, val).model_.weights["output.weight"]
        assert 0.9 < np.corrcoef(after.ravel(), before["output.weight"].ravel())[0, 1] < 0.99999
        np.testing.assert_equal(model.weights, before)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"model": "forest"}, "takes the LSTM or a torch module"),
        ({"model": "gru", "hidden_size": 5}, "set the model's instead"),
        ({"model": "gru", "head_subsets": 2}, "leave it out"),
        ({"model": {"name": "gru", "depth": 2}}, "unexpected keyword argument 'depth'"),
        ({"model": "no_such_module:Net"}, "Cannot make the model"),
    ],
)
def test_what_does_not_go_together_is_named(settings, message, ragged):
    with pytest.raises(ValueError, match=message):
        RHC(**settings).fit(ragged)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("name", ["gru", "tcn", "transformer"])
def test_cuda_trains_a_module_as_the_cpu_does(name, ragged, score):
    agents = [RHC(model=name, training=Training(epochs=3, device=device)) for device in ("cpu", "cuda")]
    on_cpu, on_gpu = (agent.fit(ragged).model_.paths(ragged).proba for agent in agents)
    np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-2)

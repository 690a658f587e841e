import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.special import logit
from sklearn.linear_model import LogisticRegression
from torch import nn

from emc_gym import TorchModel, load
from emc_gym.models import Bayes, fitted_model, make_model
from emc_gym.models.recurrent.batches import Loader
from emc_gym.models.recurrent.modules import GRU
from emc_gym.models.recurrent.settings import Training
from emc_gym.models.recurrent.supervised import unroll

NAMES = ["gru", "tcn", "transformer", "wide-deep", "raw"]


class Awkward(nn.Module):
    """A first state that is learnt and starts as zeros, a state with two axes, dropout and batch normalisation."""

    def __init__(self, n_inputs, n_labels):
        super().__init__()
        self.first = nn.Parameter(torch.zeros(2, 3))
        self.encode = nn.Sequential(nn.Linear(n_inputs, 6), nn.BatchNorm1d(6), nn.Dropout(0.2))
        self.head = nn.Linear(6, n_labels)

    def forward(self, x, state):
        state = (self.first if state is None else 0.9 * state) + self.encode(x).view(-1, 2, 3)
        return state.flatten(1), self.head(state.flatten(1)), state


class Stateless(nn.Linear):
    def forward(self, x, state):
        return x[:, :0], super().forward(x), None


def briefly(module, data, seed=0):
    return TorchModel(module, pretraining=Training(epochs=3)).fit(*data.divide([0.8]), seed)


@pytest.mark.parametrize("module", [GRU, Awkward, Stateless])
def test_an_env_steps_the_module_as_a_plain_loop_would(module, ragged):
    model = briefly(module, ragged)
    plain = module(8 + 3, 3).eval()
    plain.load_state_dict({name: torch.tensor(array) for name, array in model.weights.items()})
    envs = gym.make_vec("EMC-v0", 5, dataset=ragged, model=model, split="all", autoreset_mode="SameStep")
    observations, info = envs.reset(seed=0)
    states, read = [None] * 5, np.zeros(5, int)
    for action in np.random.default_rng(0).random((25, 5, 3)) < 0.3:
        for row, seen in enumerate(observations):
            reading = model.scaler(ragged.series(info["index"][row])[read[row]][:, None])[:, 0]
            with torch.no_grad():
                features, logits, states[row] = plain(
                    torch.tensor(np.r_[reading, seen[envs.layout.halted]])[None], states[row]
                )
            np.testing.assert_allclose(seen[envs.layout.state], features[0], atol=1e-5)
            np.testing.assert_allclose(seen[envs.layout.proba], logits[0].sigmoid(), atol=1e-5)
        observations, _, ended, _, info = envs.step(action)
        read = np.where(ended, 0, read + 1)
        states = [None if end else state for end, state in zip(ended, states, strict=True)]


@pytest.mark.parametrize("name", NAMES)
def test_a_named_model_steps_as_it_trains(name, ragged):
    model = make_model(name, pretraining={"epochs": 2}).fit(*ragged.divide([0.8]))
    steps = np.random.default_rng(0).integers(1, 8, ragged.Y.shape)
    network = model.network([model]).eval()
    features, logits = unroll(network, Loader(network, [ragged]).batch(np.arange(60)), steps[None])
    outputs = torch.cat((torch.cat(features), torch.cat(logits).sigmoid()), dim=2).detach()
    index, t = ragged.places()
    np.testing.assert_allclose(model.paths(ragged, steps).outputs.readings, outputs[t - 1, index], atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_a_named_model_learns(name):
    train, val, _ = load("evidence", n_series=1200, length=6, n_labels=3).split()
    fresh = train.task.sample(3000, seed=1)
    ours, exact = (
        np.mean((model.paths(fresh).proba[5::6] > 0.5) != fresh.Y)
        for model in (make_model(name, pretraining={"epochs": 15}).fit(train, val), Bayes(train.task))
    )
    assert ours < exact + 0.03


def test_raw_shows_the_scaled_reading():
    data = load("evidence", n_series=2000)
    env = gym.make("EMC-v0", dataset=data, model={"name": "raw", "pretraining": None}).unwrapped
    observation, info = env.reset(seed=0)
    expected = (env.dataset.series(info["index"])[0] - data.readings.mean(0)) / data.readings.std(0)
    np.testing.assert_allclose(observation[env.layout.state], expected, atol=0.05)


def test_a_fit_is_seeded_and_leaves_torchs_generator_alone(ragged):
    before = torch.get_rng_state()
    first, again, other = (briefly(Awkward, ragged, seed) for seed in (0, 0, 1))
    assert torch.equal(torch.get_rng_state(), before)
    np.testing.assert_equal(first.weights, again.weights)
    assert not np.allclose(first.weights["head.weight"], other.weights["head.weight"])
    assert np.abs(first.weights["encode.1.running_mean"]).max() > 0
    for twin in (copy.deepcopy(first), pickle.loads(pickle.dumps(first))):
        np.testing.assert_array_equal(twin.paths(ragged).proba, first.paths(ragged).proba)


def test_an_unfitted_model_is_only_a_description(ragged):
    description = TorchModel(GRU, {"hidden_size": 3}, pretraining=None)
    assert fitted_model(description, ragged, None).state_size == 3
    assert not description.is_fitted


def returning(outputs):
    class Net(nn.Module):
        def __init__(self, n_inputs, n_labels):
            super().__init__()

        def forward(self, x, state):
            return outputs(x, state)

    return Net


class NoState(nn.Linear):
    pass


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (GRU(4, 3), "an instance of GRU"),
        (dict, "takes a subclass of torch.nn.Module"),
        (nn.ReLU, "ReLU.__init__ cannot be called"),
        (NoState, "NoState.forward cannot be called"),
        (returning(lambda x, state: x[:, :3]), r"a tensor of shape \[3, 3\], not three values"),
        (returning(lambda x, state: (x, x, None)), r"\[3, 11\] as logits, where \[3, 3\]"),
        (returning(lambda x, state: (x[:, 0], x[:, :3], None)), "as features"),
        (returning(lambda x, state: (x, x[:, :3], (x, x))), "a tuple of 2 as its state"),
        (returning(lambda x, state: (x, x[:, :3], x[None])), r"\[1, 3, 11\] as its state"),
        (returning(lambda x, state: (x, x[:, :3], x if state is None else torch.cat((state, x), 1))), "shape changes"),
        (returning(lambda x, state: (x, x[:, :3], state + x)), "failed on x .* and the state None"),
        (returning(lambda x, state: (x, x[:, :3] - x.mean(), None)), "other logits in another batch"),
    ],
)
def test_a_module_of_the_wrong_form_is_shown_the_right_one(module, message, ragged):
    with pytest.raises(ValueError, match=message) as error:
        gym.make("EMC-v0", dataset=ragged, model=TorchModel(module))
    assert "def forward(self, x, state)" in str(error.value)


class Underconfident(torch.nn.Module):
    """Deployed, its logits are half of what it learnt, unless they are calibrated."""

    def __init__(self, n_inputs, n_labels):
        super().__init__()
        self.head = torch.nn.Linear(n_inputs, n_labels)
        self.calibration = torch.nn.Parameter(torch.tensor(0.5))

    def forward(self, x, state):
        logits = self.head(x)
        return x, logits if self.training else self.calibration * logits, None


def test_a_calibration_parameter_is_fitted_on_the_validation_series():
    train, val, _ = load("evidence", n_series=4000, length=3, n_labels=2).split()
    model = TorchModel(Underconfident, pretraining={"epochs": 15, "weight_decay": 0, "learning_rate": 0.05}).fit(
        train, val
    )
    # Logistic regression of the labels on the deployed logits finds nothing left to rescale.
    logits = logit(model.paths(val).proba).reshape(-1, 1)
    rescaling = LogisticRegression(C=1e6, fit_intercept=False).fit(logits, val.Y.repeat(3, axis=0).ravel())
    assert rescaling.coef_.item() == pytest.approx(1, abs=0.1)
    assert model.weights["calibration"] > 0.8
    assert all(parameter.requires_grad for parameter in model.network([model]).parameters())

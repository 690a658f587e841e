import os
from pathlib import Path

import numpy as np
import pytest

import emc_gym
from emc_gym.data.public import PUBLIC
from emc_gym.envs.registration import PRESETS
from emc_gym.models import LSTM

PUBLIC_DATA = Path(os.environ.get("EMC_GYM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Set before any worker process starts, so that none of them ever downloads a data set.
os.environ["EMC_GYM_DATA"] = str(PUBLIC_DATA)


@pytest.fixture(scope="session")
def public_data():
    if not all((PUBLIC_DATA / f"{name}.npz").exists() for name in PUBLIC):
        pytest.skip("the public data sets are not here; set EMC_GYM_TEST_DATA to their folder")
    return PUBLIC_DATA


@pytest.fixture(params=PRESETS)
def env_id(request):
    if PRESETS[request.param].get("dataset") in PUBLIC:
        request.getfixturevalue("public_data")
    return request.param


@pytest.fixture(scope="session")
def ragged():
    """Unequal lengths, missing readings and unknown labels."""
    rng = np.random.default_rng(0)
    Y = (rng.random((60, 3)) < 0.4).astype(float)
    X = [rng.normal(size=(rng.integers(1, 8), 4)) + np.append(y, 0) for y in Y]
    for series in X:
        series[rng.random(series.shape) < 0.2] = np.nan
    Y[rng.random(Y.shape) < 0.15] = np.nan
    return emc_gym.Dataset(X, Y, lengths=[len(series) for series in X])


@pytest.fixture
def lively(ragged):
    """An LSTM whose probabilities swing with both the readings and the mask."""
    model = LSTM(ragged, hidden_size=5)
    model.gates *= 4
    model.head *= 4
    return model


@pytest.fixture
def live(ragged, lively):
    """Arguments for an env that plays all of `ragged`."""
    return {"dataset": ragged, "model": lively, "split": "all"}


@pytest.fixture(scope="session")
def evidence():
    """Training, validation and fresh series of the evidence task."""
    data = emc_gym.load("evidence")
    train, val, _ = data.split()
    return train, val, data.task.sample(20_000, seed=1)


@pytest.fixture
def score():
    """Evaluate a fitted agent on all of a data set."""

    def evaluate(agent, data, **options):
        env = emc_gym.envs.EMCEnv(dataset=data, split="all", model=agent.model_, cost=agent.cost)
        return emc_gym.evaluate(agent, env, **options)

    return evaluate

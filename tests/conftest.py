import json
import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

import emc_gym
from emc_gym.data.public import PUBLIC, cached_name
from emc_gym.envs.registration import PRESETS
from emc_gym.models import LSTM

PUBLIC_DATA = Path(os.environ.get("EMC_GYM_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
# Set before any worker process starts, so that none of them ever downloads a data set.
os.environ["EMC_GYM_DATA"] = str(PUBLIC_DATA)


@pytest.fixture(scope="session")
def public_data():
    if not all((PUBLIC_DATA / cached_name(name)).exists() for name in PUBLIC):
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
    model = LSTM(hidden_size=5).initialise(ragged)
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


def stored_objects(node):
    """The `[kind, number, type, fields]` of every object in a saved file's JSON."""
    if isinstance(node, list) and node[:1] == ["object"]:
        yield node
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        yield from stored_objects(child)


@pytest.fixture
def rewritten():
    """Copy a saved file with valid checksums, through `change(name, content)` for each member."""

    def rewrite(source, target, change):
        with zipfile.ZipFile(source) as archive:
            members = {name: change(name, archive.read(name)) for name in archive.namelist()}
        with zipfile.ZipFile(target, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
        return target

    return rewrite


@pytest.fixture
def renamed_fields(rewritten):
    """Copies of a saved file, each with one field of one type renamed."""

    def variants(source, target):
        with zipfile.ZipFile(source) as archive:
            document = json.loads(archive.read("emc-gym.json"))
        for fields in {node[2]: node[3] for node in stored_objects(document)}.values():
            original = dict(fields)
            for name in original:
                fields.clear()
                fields.update({f"{key}_2" if key == name else key: value for key, value in original.items()})
                text = json.dumps(document)
                yield rewritten(source, target, lambda member, old, text=text: text if "json" in member else old)
            fields.clear()
            fields.update(original)

    return variants

import gymnasium as gym
import numpy as np
import pytest

from emc_experiments.benchmark.plan import cells
from emc_gym import load
from emc_gym.data import BinaryTask
from emc_gym.models import Bayes


def test_evidence_has_its_stated_priors_and_signal():
    data = load("evidence")
    np.testing.assert_allclose(data.Y.mean(0), [0.5, 0.4, 0.3, 0.5, 0.4, 0.3], atol=0.015)
    signal = (data.X * (2 * data.Y - 1)[:, None]).mean(0)
    expected = (np.arange(20)[:, None] >= [0, 0, 0, 4, 4, 8]) * np.array([0.5, 0.35, 0.25, 0.5, 0.35, 0.6])
    np.testing.assert_allclose(signal, expected, atol=0.03)


def test_cascade_labels_copy_the_one_before():
    Y = load("cascade").Y
    np.testing.assert_allclose((Y[:, 1:] != Y[:, :-1]).mean(0), 0.1, atol=0.01)
    assert Y[:, 0].mean() == pytest.approx(0.5, abs=0.015)


def test_resizing_keeps_the_evidence():
    data = load("evidence", n_series=5, length=80, n_labels=8, noise_channels=3)
    assert (data.X.shape, data.Y.shape) == ((5, 80, 11), (5, 8))
    assert data.task.onset == (0, 0, 0, 16, 16, 32, 0, 0)
    assert data.task.strength[6:] == (0.25, 0.175)


def test_a_cue_tells_when_the_votes_begin_and_the_probability_does_not():
    data = load("cue")
    cues = data.X[:, 0, 4:]
    assert not data.X[:, 1:, 4:].any()
    agrees = (data.X[:, :, :4] > 0) == data.Y[:, None]
    for cue, onset in enumerate((1, 5, 12), start=1):
        chosen = cues[:, 2] == cue
        assert chosen.mean() == pytest.approx(1 / 3, abs=0.015)
        np.testing.assert_allclose(agrees[chosen, :, 2].mean(0), np.where(np.arange(12) < onset, 0.5, 0.85), atol=0.025)

    env = gym.make("EMC-Cue-v0").unwrapped
    first = np.array([env.reset(options={"index": index})[0] for index in range(30)])
    np.testing.assert_allclose(first[:, env.layout.proba], np.tile([0.5, 0.45, 0.4, 0.55], (30, 1)), atol=1e-6)
    np.testing.assert_array_equal(first[:, env.layout.state][:, 4:], env.dataset.X[:30, 0, 4:] - 2)


@pytest.mark.parametrize("name", ["cue", "shared", "chain"])
def test_the_exact_posterior_is_calibrated_at_any_size(name):
    data = load(name, n_series=4000, n_labels=6, length=30, noise_channels=1)
    proba = Bayes(data.task).paths(data).at(np.arange(4000), 20).ravel()
    bins = np.digitize(proba, [0.1, 0.3, 0.7, 0.9])
    np.testing.assert_allclose(np.bincount(bins, data.Y.ravel() - proba) / np.bincount(bins), 0, atol=0.03)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"accuracy": (0.7,)}, "needs an accuracy"),
        ({"accuracy": (0.7, 1.0)}, "between 0.5 and 1"),
        ({"flip": 0}, "flip"),
    ],
)
def test_a_task_with_impossible_numbers_is_refused(fields, message):
    with pytest.raises(ValueError, match=message):
        BinaryTask(**{"prior": (0.5, 0.5), "accuracy": (0.7, 0.8)} | fields)


OWN_TASKS = """
from emc_gym import Cost
from emc_gym.data import BinaryTask, Task

VOTES = BinaryTask(prior=(0.5, 0.4), accuracy=(0.7, 0.6), length=5, cost=Cost(shared_delay=0.1))

class Drift(Task):
    def draw(self, n_series, rng):
        Y = rng.random((n_series, 2)) < 0.5
        return (rng.normal(size=(n_series, 4, 2)) + Y[:, None]).cumsum(1), Y
"""


def test_a_task_of_ones_own_by_import_path(tmp_path, monkeypatch):
    (tmp_path / "own_tasks.py").write_text(OWN_TASKS, encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    assert gym.make("EMC-v0", dataset="own_tasks:VOTES", model="bayes").unwrapped.cost.shared_delay == 0.1
    assert load("own_tasks:Drift", n_series=7).task.fresh(9, seed=0).X.shape == (9, 4, 2)
    with pytest.raises(ValueError, match="no option 'length'"):
        load("own_tasks:Drift", length=3)
    with pytest.raises(ValueError, match="cannot be imported as a task"):
        load("own_tasks:Missing")
    with pytest.raises(ValueError, match=r"must be an emc_gym\.data\.Task"):
        load("own_tasks:Cost")

    run = {"datasets": ["own_tasks:VOTES"], "agents": ["optimal"], "costs": [{"delay": [0.1, 0.2]}]}
    [cell] = cells([run])
    [row] = cell.run()
    assert row.scores["gap_closed"] == 1
    assert row.problem == "own_tasks:VOTES, delay=[0.1, 0.2], shared_delay=0.1"

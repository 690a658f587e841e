import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from emc_gym import Cost, Dataset, Model, evaluate, load

COST = Cost(miss=3, false_alarm=2, delay=0.4)
NAN = np.nan


class Echo(Model):
    """Its probabilities are its readings."""

    n_features = 2
    n_labels = 2
    horizon = 5
    lead = 4

    def initial_state(self, n_series):
        return np.zeros((n_series, 0))

    def step(self, x, halted, state):
        return x[:, :0], x, state


class AboveHalf:
    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return (observation[..., :2] > 0.5).astype(np.int8), None


# The onset, the step of the alarm, and the cost by hand.
CASES = [
    (10, 6, 0),
    (10, 9, 0.3),
    (10, 10, 0.4),
    (10, 11, 3.4),
    (10, None, 3.4),
    (10, 4, 1),
    (10, 1, 2),
    (14, 12, 0.2),
    (NAN, 3, 2),
    (NAN, None, 0),
]


@pytest.fixture
def arguments():
    """The second label is unknown, and its alarm comes at step 2."""
    X = np.zeros((len(CASES), 12, 2))
    X[:, 1, 1] = 1
    for series, (_, alarm, _) in zip(X, CASES, strict=True):
        series[:, 0] = np.arange(1, 13) == alarm
    onsets = np.array([[onset, NAN] for onset, _, _ in CASES])
    data = Dataset(X, np.isfinite(onsets) * [1, NAN], onsets=onsets)
    return {"dataset": data, "model": Echo(), "split": "all", "cost": COST}


def play(env, index):
    observation, _ = env.reset(options={"index": index})
    total = 0
    done = False
    while not done:
        assert observation in env.observation_space
        observation, _, done, _, info = env.step(AboveHalf().predict(observation)[0])
        total += info["label_rewards"]
    return total, info


def test_returns_and_scores_are_the_costs_by_hand(arguments):
    env = gym.make("EMC-v0", **arguments, render_mode="ansi")
    for index, (_, alarm, cost) in enumerate(CASES):
        total, info = play(env, index)
        np.testing.assert_allclose(total, [1 - 2 * cost, 0])
        assert info["steps"].tolist() == [alarm or 12, 2]
        assert ("too late" in env.render()) == (alarm == 11)
    result = evaluate(AboveHalf(), env)
    assert result.cost == pytest.approx(np.mean([cost for _, _, cost in CASES]))
    assert result.decisions.labels[:, 0].tolist() == [alarm is not None for _, alarm, _ in CASES]
    check_env(env.unwrapped, skip_render_check=True)


def test_shaping_takes_off_the_return_of_an_alarm_at_once(arguments):
    env = gym.make("EMC-v0", **arguments, reward="shaped")
    for index, (_, _, cost) in enumerate(CASES):
        assert play(env, index)[0][0] == pytest.approx(2 * (2 - cost))


def test_the_vector_env_pays_the_same(arguments):
    envs = gym.make_vec("EMC-v0", len(CASES), **arguments)
    observations, _ = envs.reset(options={"index": np.arange(len(CASES))})
    total = np.zeros(len(CASES))
    running = np.ones(len(CASES), bool)
    while running.any():
        observations, rewards, done, _, _ = envs.step(AboveHalf().predict(observations)[0])
        total += rewards * running
        running &= ~done
    np.testing.assert_allclose(total, [(1 - 2 * cost) / 2 for _, _, cost in CASES], atol=1e-6)


def test_the_model_and_the_data_must_agree_on_onsets(arguments):
    with pytest.raises(ValueError, match="need onsets"):
        gym.make("EMC-v0", **arguments | {"dataset": arguments["dataset"].with_onsets(None)})
    arguments["model"].lead = None
    with pytest.raises(ValueError, match="did not learn from onsets"):
        gym.make("EMC-v0", **arguments)


def test_onsets_follow_their_series_and_labels(tmp_path):
    onsets = np.array([[2, NAN], [NAN, 9], [1, 3]])
    np.savez(tmp_path / "a.npz", X=np.ones((3, 4, 1)), Y=np.isfinite(onsets), onsets=onsets, label_names=["a", "b"])
    data = load(tmp_path / "a.npz", lead=2)
    part = data.subset([2, 0]).with_labels(["b", "a"])
    np.testing.assert_array_equal(part.onsets, [[3, 1], [NAN, 2]])
    np.testing.assert_array_equal(data.joined(data).onsets, np.tile(onsets, (2, 1)))
    assert (part.lead, data.before_onsets().lengths.tolist()) == (2, [4, 4, 3])
    assert data.fingerprint != data.with_onsets(onsets + 1).fingerprint


@pytest.mark.parametrize(
    ("Y", "onsets", "message"),
    [
        ([1, 0], [NAN, NAN], "Give the step of its event"),
        ([1, 0], [2, 2], "that label is not 1"),
        ([1, 0], [0, NAN], "counted from 1"),
        ([1, 0], [1.5, NAN], "whole number"),
        ([1, 0], [2], "a value for each series and label"),
        (["a", "b"], [2, 2], "Classes have no onsets"),
    ],
)
def test_wrong_onsets_are_refused(Y, onsets, message):
    with pytest.raises(ValueError, match=message):
        Dataset(np.ones((2, 3, 1)), Y, onsets=onsets)

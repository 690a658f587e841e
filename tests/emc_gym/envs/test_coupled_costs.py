"""Shared delay, subset loss and a delay for each label, against their definitions."""

import itertools
from dataclasses import dataclass

import gymnasium as gym
import numpy as np
import pytest

import emc_gym
from emc_gym import Cost, load
from emc_gym.envs import EMCEnv
from emc_gym.models import Bayes

COSTS = [
    Cost(delay=[0.1, 0.0, 0.7], miss=[1, 2, 3]),
    Cost(delay=0.1, shared_delay=0.4, miss=2),
    Cost(loss="subset"),
    Cost(loss="subset", miss=2, false_alarm=2, delay=[0.1, 0.2, 0.7], shared_delay=0.3),
]


def defined_cost(cost, decided, truth, steps, horizon):
    """Of one series, over its known labels."""
    known = [label for label, value in enumerate(truth) if value in (0, 1)]
    miss, false_alarm, delay = (
        np.broadcast_to(price, len(truth)) for price in (cost.miss, cost.false_alarm, cost.delay)
    )
    errors = [(decided[k] != truth[k]) * (miss[k] if truth[k] else false_alarm[k]) for k in known]
    error = max(errors) if cost.loss == "subset" else np.mean(errors)
    return error + np.mean([delay[k] * steps[k] / horizon for k in known]) + cost.shared_delay * max(steps) / horizon


class HaltsAt:
    """Each series' labels halt at given steps. It plays one batch, in the order of the series' lengths."""

    def __init__(self, steps, env):
        self.steps = steps[np.argsort(env.dataset.lengths, kind="stable")]
        self.horizon = env.model.horizon

    def predict(self, observation, state=None, episode_start=None, deterministic=True):
        return np.rint(observation[:, -1:] * self.horizon) >= self.steps, None


def episode(env, index, steps):
    """The rewards, the label rewards and the observations of one episode."""
    observation, _ = env.reset(options={"index": index})
    rewards, label_rewards, observations = [], [], [observation]
    for t in itertools.count(1):
        observation, reward, terminated, _, info = env.step(steps <= t)
        rewards.append(reward)
        label_rewards.append(info["label_rewards"])
        observations.append(observation)
        if terminated:
            return np.array(rewards), np.array(label_rewards), np.array(observations)


@pytest.mark.parametrize("cost", COSTS)
def test_returns_and_scores_follow_the_definition(cost, live, ragged):
    env = EMCEnv(**live, cost=cost)
    planned = np.random.default_rng(0).integers(1, 8, ragged.Y.shape)
    result = emc_gym.evaluate(HaltsAt(planned, env), env)
    made = result.decisions
    n_known = (~np.isnan(ragged.Y)).sum(1)
    costs = np.zeros(len(ragged))
    for i in np.flatnonzero(n_known):
        costs[i] = defined_cost(cost, made.labels[i], ragged.Y[i], made.steps[i], ragged.horizon)
        rewards, label_rewards, _ = episode(env, i, planned[i])
        assert rewards.sum() == pytest.approx(n_known[i] / 3 * (1 - 2 * costs[i]))
        np.testing.assert_allclose(label_rewards.mean(1), rewards, atol=1e-12)
        assert not label_rewards[np.arange(1, len(rewards) + 1)[:, None] > made.steps[i]].any()
    assert result.cost == pytest.approx(np.average(costs, weights=n_known))


@pytest.mark.parametrize("cost", COSTS)
def test_shaping_moves_every_policys_return_by_the_same_amount(cost, live):
    plain, shaped = (EMCEnv(**live, cost=cost, reward=reward) for reward in ("outcome", "shaped"))
    rng = np.random.default_rng(0)
    for index in range(20):
        at_once = episode(plain, index, np.ones(3))[0].sum()
        steps = rng.integers(1, 8, 3)
        assert episode(shaped, index, steps)[0].sum() == pytest.approx(episode(plain, index, steps)[0].sum() - at_once)


@pytest.mark.parametrize("env_name", ["EMC-Shared-v0", "EMC-Chain-v0"])
def test_the_risk_reward_has_the_shaped_ones_expectation(env_name):
    returns = {}
    for reward in ("shaped", "risk"):
        envs = gym.make_vec(env_name, 16_000, reward=reward)
        observations, _ = envs.reset(options={"index": np.arange(16_000)})
        running = np.ones(16_000, bool)
        returns[reward] = np.zeros(16_000)
        while running.any():
            observations, rewards, terminated, _, _ = envs.step(np.abs(observations[:, envs.layout.proba] - 0.5) > 0.35)
            returns[reward] += rewards * running
            running &= ~terminated
    difference = returns["shaped"] - returns["risk"]
    assert abs(difference.mean()) < 3 * difference.std() / 16_000**0.5
    assert returns["risk"].std() < 0.6 * returns["shaped"].std()


@pytest.mark.parametrize("reward", ["outcome", "risk"])
def test_a_batch_plays_as_single_envs_do(reward):
    arguments = {"reward": reward, "cost": Cost(loss="subset", shared_delay=0.2, delay=[0.1, 0.2, 0.3, 0.4])}
    env = gym.make("EMC-Chain-v0", **arguments)
    envs = gym.make_vec("EMC-Chain-v0", 30, **arguments)
    steps = np.random.default_rng(0).integers(1, 6, (30, 4))
    observations = [envs.reset(options={"index": np.arange(30)})[0]]
    rewards = []
    for t in range(1, 6):
        observation, reward, *_ = envs.step(steps <= t)
        observations.append(observation)
        rewards.append(reward)
    for i in range(30):
        alone, _, seen = episode(env, i, steps[i])
        np.testing.assert_allclose(np.array(rewards)[: len(alone), i], alone, atol=1e-6)
        np.testing.assert_allclose(np.array(observations)[: len(seen), i], seen, atol=1e-6)


def posterior(task, readings):
    """Over all label sets, by Bayes' rule."""
    sets = np.array(list(itertools.product((0, 1), repeat=task.n_labels)))
    prior = np.where(sets[:, 0], task.prior[0], 1 - task.prior[0])
    prior = prior * np.where(np.diff(sets) != 0, task.flip, 1 - task.flip).prod(1)
    agrees = (readings[:, None] > 0) == sets
    weight = prior * np.where(agrees, task.accuracy, 1 - np.array(task.accuracy)).prod((0, 2))
    return sets, weight / weight.sum()


def test_open_labels_are_conditioned_on_the_locks_and_those_that_halt_together_are_locked_jointly():
    data = load("chain", n_series=150, n_labels=6)
    env = EMCEnv(dataset=data, split="all", model=Bayes(data.task))
    planned = np.random.default_rng(0).integers(1, 5, data.Y.shape)
    made = emc_gym.evaluate(HaltsAt(planned, env), env).decisions
    for i, steps in enumerate(planned):
        shown = episode(env, i, steps)[2][:, env.layout.proba]
        for t in range(1, steps.max() + 1):
            sets, weight = posterior(data.task, data.X[i, :t])
            right = sets == made.labels[i]
            given = weight * right[:, steps < t].all(1)
            np.testing.assert_allclose(shown[t - 1, steps >= t], (given @ sets / given.sum())[steps >= t], atol=1e-4)
            np.testing.assert_allclose(shown[t - 1, steps < t], (weight @ right)[steps < t], atol=1e-5)
            halting_values = sets[:, steps == t] @ 2 ** np.arange((steps == t).sum())
            best = np.bincount(halting_values, given).max()
            assert given @ right[:, steps == t].all(1) == pytest.approx(best, rel=1e-4)
        assert made.set_proba[i] == pytest.approx(weight @ right.all(1), rel=1e-3)


def test_under_hamming_loss_the_locks_change_nothing():
    env = gym.make("EMC-Chain-v0", cost=Cost(shared_delay=0.2)).unwrapped
    waiting, halting = (episode(env, 0, np.array(steps))[2] for steps in ([9, 9, 9, 9], [1, 2, 3, 9]))
    np.testing.assert_array_equal(waiting[:, env.layout.proba], halting[:, env.layout.proba])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"shared_delay": -1}, "shared_delay must be"),
        ({"shared_delay": [0.1, 0.2]}, "shared_delay must be"),
        ({"delay": [0.1, np.nan, 0.1]}, "delay must be"),
        ({"delay": []}, "delay must be"),
        ({"delay": [0.1, 0.2]}, "delay has 2 prices but there are 3 labels"),
        ({"loss": "jaccard"}, "hamming, subset"),
        ({"loss": "subset", "miss": 4}, "must be equal"),
    ],
)
def test_bad_costs_are_refused(arguments, message, live):
    with pytest.raises(ValueError, match=message):
        EMCEnv(**live, cost=Cost(**arguments))


@pytest.mark.parametrize("method", ["error", "total", "decide", "risk", "delays"])
def test_a_subclass_that_overrides_a_method_is_refused(method, live):
    subclass = type("Mine", (Cost,), {method: lambda self, *arguments: 0})
    with pytest.raises(TypeError, match="Mine overrides a method of Cost"):
        EMCEnv(**live, cost=subclass())


def test_a_subclass_with_other_defaults_is_taken(live):
    @dataclass(frozen=True)
    class Urgent(Cost):
        delay: float = 0.9

    assert EMCEnv(**live, cost=Urgent()).cost.delay == 0.9

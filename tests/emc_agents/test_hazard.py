import gymnasium as gym
import numpy as np
import pytest

from emc_agents import FromLogits
from emc_gym import load
from emc_gym.models import LSTM


def test_a_small_hazard_halts_at_its_median_and_sampling_is_an_option(score):
    data = load("evidence", n_series=3000)
    agent = FromLogits(logits=lambda seen: np.full((len(seen), 6), np.log(0.1 / 0.9)), model=LSTM().initialise(data))
    np.testing.assert_array_equal(score(agent, data).decisions.steps, 7)  # 0.9**7 < ½ < 0.9**6
    sampled = score(agent, data, deterministic=False).decisions.steps
    assert sampled.mean() == pytest.approx((1 - 0.9**20) / 0.1, abs=0.15)

    envs = gym.make_vec("EMC-v0", 2, dataset=data, model=agent.model_, autoreset_mode="SameStep")
    observations, state, ends = envs.reset()[0], None, []
    for _ in range(21):
        action, state = agent.predict(observations, state)
        observations, _, terminated, _, _ = envs.step(action)
        ends.append(terminated.all())
    np.testing.assert_array_equal(np.flatnonzero(ends) + 1, [7, 14, 21])

    agent.budget = 0.25
    np.testing.assert_array_equal(score(agent.fit(data, data), data).decisions.steps, 5)

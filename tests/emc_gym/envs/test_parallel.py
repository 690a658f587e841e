import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from emc_gym.envs import EMCEnv
from emc_gym.envs.parallel import EMCParallelEnv


@pytest.mark.parametrize("action_format", ["multi-binary", "box"])
def test_it_passes_pettingzoos_checks(live, action_format):
    parallel_api_test(EMCParallelEnv(**live, action_format=action_format))
    parallel_seed_test(lambda: EMCParallelEnv(**live, action_format=action_format))


@pytest.mark.parametrize("reward", ["outcome", "shaped"])
def test_agents_earn_the_label_rewards_and_leave_when_they_halt(live, ragged, reward):
    game = EMCParallelEnv(**live, reward=reward)
    env = EMCEnv(**live, reward=reward)
    names = list(ragged.label_names)
    rng = np.random.default_rng(0)
    for seed in range(30):
        game.reset(seed=seed)
        env.reset(seed=seed)
        steps = dict.fromkeys(names, 0)
        while game.agents:
            action = rng.random(3) < 0.3
            observations, rewards, *_ = game.step({agent: int(action[names.index(agent)]) for agent in game.agents})
            observation, _, _, _, info = env.step(action)
            np.testing.assert_array_equal([rewards.get(name, 0) for name in names], info["label_rewards"])
            np.testing.assert_array_equal(game.state(), observation)
            for agent, row in observations.items():
                assert row in game.observation_space(agent)
                steps[agent] += 1
        np.testing.assert_array_equal(list(steps.values()), info["steps"])


def test_a_missing_action_is_named(live):
    game = EMCParallelEnv(**live)
    game.reset()
    with pytest.raises(ValueError, match="needs one number as its action"):
        game.step({})

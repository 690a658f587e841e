import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecMonitor, VecNormalize

from emc_agents.sb3 import EMCVecEnv, OpenReplayBuffer, OpenRolloutBuffer, PerLabelVecEnv
from emc_gym import evaluate
from emc_gym.wrappers import PerLabel


class Staggered:
    """Halts label l at step l + 1 of the evidence task."""

    def predict(self, rows, **_):
        step = np.rint((rows[:, 3] + 2) / 4 * 20)
        return (step > rows[:, 4:10].argmax(axis=1)).astype(int), None


@pytest.mark.filterwarnings("ignore:The environment is already wrapped with a `Monitor`")
@pytest.mark.parametrize("wrap", [lambda env: env, VecMonitor])
def test_evaluate_policy_sees_each_label_end_once(wrap):
    env = wrap(PerLabelVecEnv("EMC-Evidence-v0", 2))
    returns, lengths = evaluate_policy(Staggered(), env, 120, return_episode_rewards=True)
    steps = np.tile(np.arange(1, 7).repeat(2), 10)
    np.testing.assert_allclose(np.abs(returns + 0.6 * steps / 20), 1, atol=1e-5)
    if wrap is not VecMonitor:  # It counts idle steps too.
        np.testing.assert_array_equal(lengths, steps)


@pytest.mark.parametrize("view", [EMCVecEnv, PerLabelVecEnv])
def test_sb3_logs_returns(live, view):
    env = view("EMC-v0", 4, **live)
    assert len(PPO("MlpPolicy", env, n_steps=16, n_epochs=1).learn(1).ep_info_buffer) > 10
    assert env.get_attr("observation_space") == [env.observation_space] * env.num_envs


def test_evaluate_scores_a_policy_of_the_slots(live):
    env = PerLabelVecEnv("EMC-v0", 2, **live)
    dqn = DQN("MlpPolicy", env, buffer_size=10, seed=0)
    expected = evaluate(dqn, PerLabel(gym.make("EMC-v0", **live))).decisions.steps
    np.testing.assert_array_equal(evaluate(dqn, env).decisions.steps, expected)


def test_normalised_idle_slots_never_reach_an_update(live):
    env = VecNormalize(PerLabelVecEnv("EMC-v0", 8, **live))
    acted_on = []

    def record(variables, _):
        acted_on.append(env.get_original_obs()[:, -1] == 0)
        return True

    ppo = PPO("MlpPolicy", env, n_steps=16, rollout_buffer_class=OpenRolloutBuffer).learn(1, record)
    n_open = 24 + np.sum(acted_on[:-1])
    assert sum(len(batch.actions) for batch in ppo.rollout_buffer.get(50)) == n_open < 16 * 24


def test_n_step_returns_are_sb3s_own(live):
    env = PerLabelVecEnv("EMC-v0", 2, **live)
    arguments = {"observation_space": env.observation_space, "action_space": env.action_space, "n_steps": 3}
    ours = OpenReplayBuffer(1000, gamma=0.9, **arguments)
    one_for_each_slot = [NStepReplayBuffer(1000, gamma=0.9, **arguments) for _ in range(6)]
    observations = env.reset()
    for actions in np.random.default_rng(0).random((12, 6)) < 0.2:
        following, rewards, dones, infos = env.step(actions)
        step = observations, following, actions, rewards, dones
        ours.add(*step, infos)
        for slot in np.flatnonzero(observations[:, -1] == 0):
            one_for_each_slot[slot].add(*(part[[slot]] for part in step), [{}])
        observations = following

    def distinct(*buffers):
        samples = [torch.hstack([part.float() for part in buffer.sample(5000)]) for buffer in buffers]
        return np.unique(torch.vstack(samples).numpy(), axis=0)

    np.testing.assert_allclose(distinct(ours), distinct(*one_for_each_slot), atol=1e-6)

"""Tianshou's DQN on the per-label view, in which an episode is one label of one series.

python tianshou_dqn.py
emc-gym benchmark --agents tianshou_dqn:TianshouDQN --model bayes
"""

from typing import Any, Self

import gymnasium as gym
import numpy as np
import torch
from tianshou.algorithm import DQN
from tianshou.algorithm.modelfree.dqn import DiscreteQLearningPolicy
from tianshou.algorithm.optim import AdamOptimizerFactory
from tianshou.data import Collector, VectorReplayBuffer
from tianshou.env import DummyVectorEnv
from tianshou.trainer import OffPolicyTrainerParams
from tianshou.utils.net.common import Net

import emc_gym
from emc_gym.wrappers import PerLabel, joint_logits

N_ENVS = 16
STEPS = 40_000
STEPS_PER_COLLECTION = 256
UPDATES_PER_STEP = 1 / 16
UPDATES_PER_TARGET_COPY = 50
BATCH_SIZE = 256
HIDDEN_SIZES = (64, 64)
LEARNING_RATE = 1e-3
EPSILON = 0.1
REWARD_SCALE = 10  # One more reading gains about 0.01, which is less than a new network's noise.


class TianshouDQN:
    def __init__(self, model: emc_gym.Model, cost: emc_gym.Cost, seed: int = 0) -> None:
        self.model_ = model
        self.cost = cost
        self.seed = seed

    def make_env(self, series: emc_gym.Dataset) -> gym.Env:
        reward = "risk" if self.model_.is_calibrated_for(self.cost) else "shaped"
        env = gym.make("EMC-v0", dataset=series, split="all", model=self.model_, cost=self.cost, reward=reward)
        return gym.wrappers.TransformReward(PerLabel(env), lambda reward: REWARD_SCALE * reward)

    def fit(self, train: emc_gym.Dataset, val: emc_gym.Dataset | None = None) -> Self:
        torch.manual_seed(self.seed)
        np.random.seed(self.seed)  # noqa: NPY002 (Tianshou explores with the global generator.)
        env = self.make_env(train)
        envs = DummyVectorEnv([lambda: self.make_env(train)] * N_ENVS)
        envs.seed(self.seed)

        self.network = Net(state_shape=env.observation_space.shape, action_shape=2, hidden_sizes=HIDDEN_SIZES)
        algorithm = DQN(
            policy=DiscreteQLearningPolicy(model=self.network, action_space=env.action_space, eps_training=EPSILON),
            optim=AdamOptimizerFactory(lr=LEARNING_RATE),
            gamma=1.0,  # The reward already charges for delay.
            target_update_freq=UPDATES_PER_TARGET_COPY,
        )
        training = OffPolicyTrainerParams(
            training_collector=Collector(algorithm, envs, VectorReplayBuffer(STEPS, N_ENVS), exploration_noise=True),
            max_epochs=1,
            epoch_num_steps=STEPS,
            collection_step_num_env_steps=STEPS_PER_COLLECTION,
            update_step_num_gradient_steps_per_sample=UPDATES_PER_STEP,
            batch_size=BATCH_SIZE,
            verbose=False,
            show_progress=False,
        )
        algorithm.run_training(training)

        # This takes the env's own observations, and asks the network about each of their labels.
        self.gains = joint_logits(self.gain_of_halting, env)
        return self

    @torch.no_grad()
    def gain_of_halting(self, rows: np.ndarray) -> np.ndarray:
        q, _ = self.network(rows)
        return (q[:, 1] - q[:, 0]).numpy()

    def predict(
        self, observation: np.ndarray, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        return self.gains(observation) > 0, state


if __name__ == "__main__":
    torch.set_num_threads(1)
    env = gym.make("EMC-Evidence-v0").unwrapped
    agent = TianshouDQN(env.model, env.cost).fit(env.dataset)
    result = emc_gym.evaluate(agent, gym.make("EMC-Evidence-v0", split="test"))
    print(f"Cost {result.cost:.3f}; the best fixed step costs 0.288 and the optimum 0.215.")

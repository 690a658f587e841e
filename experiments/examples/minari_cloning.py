"""Record a threshold rule as a Minari data set, load it again, and clone the rule from the records alone.

python minari_cloning.py
emc-gym benchmark --agents minari_cloning:MinariCloning --model bayes
"""

import os
import tempfile
import warnings
from typing import Any, Self
from unittest import mock

import gymnasium as gym
import minari
import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import emc_gym
from emc_agents import Agent, make_agent
from emc_gym.envs import EMCEnv
from emc_gym.wrappers import LabelFeatures

DATASET_ID = "emc/threshold-v0"
EPISODES = 500


def record(teacher: Agent, env: gym.Env, seed: int) -> None:
    """Write the teacher's episodes to the folder that MINARI_DATASETS_PATH names."""
    collector = minari.DataCollector(env, record_infos=True)
    for episode_seed in np.random.SeedSequence(seed).generate_state(EPISODES):
        # Without a seed, Minari would draw one of its own for each episode.
        observation, _ = collector.reset(seed=int(episode_seed))
        state = None
        terminated = False
        while not terminated:
            action, state = teacher.predict(observation, state)
            observation, _, terminated, _, _ = collector.step(action)
    # Minari warns of each missing detail that a published data set should have, such as its author.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        collector.create_dataset(DATASET_ID)
    collector.close()


class MinariCloning:
    def __init__(self, model: emc_gym.Model, cost: emc_gym.Cost, seed: int = 0) -> None:
        self.model_ = model
        self.cost = cost
        self.seed = seed

    def fit(self, train: emc_gym.Dataset, val: emc_gym.Dataset | None = None) -> Self:
        teacher = make_agent("threshold-per-label", model=self.model_, cost=self.cost, seed=self.seed).fit(train, val)
        # Minari stores the arguments of `gym.make` as JSON, which cannot hold a data set or a model.
        env = EMCEnv(dataset=train, split="all", model=self.model_, cost=self.cost)
        # To keep the data set, drop this `with`: Minari's own folder is ~/.minari/datasets.
        with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, MINARI_DATASETS_PATH=folder):
            record(teacher, env, self.seed)
            self.episodes = list(minari.load_dataset(DATASET_ID, download=False))

        # An episode has one more observation than actions. Only an open label's action means anything.
        observations = np.concatenate([episode.observations[:-1] for episode in self.episodes])
        actions = np.concatenate([episode.actions for episode in self.episodes])
        is_open = observations[:, env.layout.halted] == 0
        self.features = LabelFeatures(env)
        rows = self.features.observation(observations)
        self.classifier = HistGradientBoostingClassifier(random_state=self.seed).fit(rows[is_open], actions[is_open])
        return self

    def predict(
        self, observation: np.ndarray, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        rows = self.features.observation(observation)
        halts = self.classifier.predict(rows.reshape(-1, rows.shape[-1]))
        return halts.reshape(rows.shape[:-1]), state


if __name__ == "__main__":
    env = gym.make("EMC-Evidence-v0").unwrapped
    agent = MinariCloning(env.model, env.cost).fit(env.dataset)
    label_returns = np.mean([episode.infos["label_rewards"].sum(axis=0) for episode in agent.episodes], axis=0)
    print(f"Loaded {len(agent.episodes)} episodes. Each label's mean return: {label_returns.round(2)}.")
    result = emc_gym.evaluate(agent, gym.make("EMC-Evidence-v0", split="test"))
    print(f"Cost {result.cost:.3f}; the best fixed step costs 0.288 and the optimum 0.215.")

"""Things to time, as calls without arguments."""

from collections.abc import Callable
from itertools import cycle
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from sklearn.ensemble import ExtraTreesClassifier
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import VecEnv

from emc_agents import EarlyClassifier
from emc_gym import Dataset
from emc_gym.models import LSTM

Call = Callable[[], object]

CELL = "`nn.LSTMCell` + head"
_HALT_RATE = 0.1


def random_data(n_series: int, length: int, n_features: int, n_labels: int) -> Dataset:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_series, length, n_features), np.float32)
    return Dataset(
        X, X.mean(1)[:, np.arange(n_labels) % n_features] > rng.normal(0, 0.3 / length**0.5, (n_series, n_labels))
    )


def stepper(env: Any, halt_rate: float = _HALT_RATE) -> Call:
    """Steps any kind of env with random actions that were drawn beforehand, resetting it as needed."""
    env.reset()
    batch = (env.num_envs,) if isinstance(env, VecEnv) else ()
    chance = np.random.default_rng(0).random((211, *batch, *env.action_space.shape))
    actions = cycle(list((chance < halt_rate).astype(env.action_space.dtype)))
    if not isinstance(env, gym.Env):
        return lambda: env.step(next(actions))
    return lambda: env.step(next(actions))[2] and env.reset()


def bare_cell(model: LSTM, batch: int) -> Call:
    cell = torch.nn.LSTMCell(model.n_features + model.n_labels, model.state_size).requires_grad_(False)
    head = torch.nn.Linear(model.state_size, model.n_labels).requires_grad_(False)
    inputs = torch.randn(batch, cell.input_size)
    state = cell(inputs)
    return lambda: head(cell(inputs, state)[0]).sigmoid()


def stock_ppo(env: gym.Env, steps: int) -> Call:
    def learn() -> None:
        algorithm = PPO("MlpPolicy", env, device="cpu")
        algorithm.set_logger(Logger(None, []))
        algorithm.learn(steps)

    return learn


def forest_baseline(budget: float) -> EarlyClassifier:
    """With scikit-learn's own forests, as a practitioner would deploy it. `model="forest"` is their array form."""
    return EarlyClassifier("threshold", model=ExtraTreesClassifier(100), budget=budget)


def live_step(classifier: EarlyClassifier, data: Dataset, n_series: int | None = None) -> Call:
    """One reading of a stream, which starts over as soon as a series is done, so that every call does full work."""
    stream, chosen = classifier.stream(n_series), np.arange(n_series) % len(data) if n_series else 0
    readings = cycle(list(np.moveaxis(data.X[chosen], -2, 0)))

    def step() -> None:
        stream.update(next(readings))
        if np.any(done := stream.done):
            stream.restart(done if n_series else None)

    return step

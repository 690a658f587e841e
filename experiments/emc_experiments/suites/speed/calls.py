"""Things to time, as calls without arguments."""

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
from emc_experiments.suites.speed.workload import Shape
from emc_experiments.suites.timing import Call
from emc_gym import Dataset
from emc_gym.models import LSTM

CELL = "`nn.LSTMCell` + head"
_HALT_RATE = 0.1
_LABEL_NOISE = 0.3  # Relative to the spread of the mean that a label follows.
_DRAWN_ACTIONS = 211  # A prime, so that the actions do not repeat in step with the episodes.
_STOCK_ROLLOUT = 2048  # SB3's default.
_FOREST_TREES = 100


def random_data(shape: Shape) -> Dataset:
    """Noise. Each label is the sign of one variable's mean, blurred."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((shape.n_series, shape.length, shape.n_features), np.float32)
    means = X.mean(axis=1)[:, np.arange(shape.n_labels) % shape.n_features]
    noise = rng.normal(0, _LABEL_NOISE / shape.length**0.5, means.shape)
    return Dataset(X, means > noise)


def stepper(env: Any, halt_rate: float = _HALT_RATE) -> Call:
    """Steps any kind of env with random actions that were drawn beforehand, resetting it as needed."""
    env.reset()
    batch = (env.num_envs,) if isinstance(env, VecEnv) else ()  # Gymnasium's vector spaces have that axis already.
    chance = np.random.default_rng(0).random((_DRAWN_ACTIONS, *batch, *env.action_space.shape))
    actions = cycle(list((chance < halt_rate).astype(env.action_space.dtype)))

    def step_many() -> None:
        env.step(next(actions))

    def step_one() -> None:
        _, _, terminated, _, _ = env.step(next(actions))
        if terminated:
            env.reset()

    return step_one if isinstance(env, gym.Env) else step_many


def bare_cell(model: LSTM, batch: int) -> Call:
    cell = torch.nn.LSTMCell(model.n_features + model.n_labels, model.state_size).requires_grad_(False)
    head = torch.nn.Linear(model.state_size, model.n_labels).requires_grad_(False)
    inputs = torch.randn(batch, cell.input_size)
    state = cell(inputs)
    return lambda: head(cell(inputs, state)[0]).sigmoid()


def stock_ppo(env: gym.Env, steps: int) -> Call:
    def learn() -> None:
        algorithm = PPO("MlpPolicy", env, n_steps=min(steps, _STOCK_ROLLOUT), device="cpu")
        algorithm.set_logger(Logger(None, []))
        algorithm.learn(steps)

    return learn


def forest_baseline(budget: float) -> EarlyClassifier:
    """With scikit-learn's own forests, as a practitioner would deploy it. `model="forest"` is their array form."""
    return EarlyClassifier("threshold", model=ExtraTreesClassifier(_FOREST_TREES), budget=budget)


def live_step(classifier: EarlyClassifier, data: Dataset, n_series: int | None = None) -> Call:
    """One reading of a stream, which starts over as soon as a series is done, so that every call does full work."""
    stream = classifier.stream(n_series)
    series = data.X[0] if n_series is None else data.X[np.arange(n_series) % len(data)]
    readings = cycle(list(np.moveaxis(series, -2, 0)))

    def step() -> None:
        stream.update(next(readings))
        done = stream.done
        if np.any(done):
            stream.restart(None if n_series is None else done)

    return step

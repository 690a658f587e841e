"""Each interface beside its baseline, on one thread and in one run."""

from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from rich.console import Console
from rich.progress import track
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from emc_agents import RHC, EMCVecEnv, SB3Agent, Threshold, Training
from emc_experiments.suites.paper import LAMBDAS
from emc_experiments.suites.plain_rhc import fit_plain
from emc_experiments.tables import markdown_table
from emc_experiments.timing import Comparison, time_together
from emc_gym import Cost, Dataset, evaluate, load
from emc_gym.models import LSTM

Call = Callable[[], object]

_SHAPE = 1000, 10, 40, 11  # ExtraSensory's N, T, M and L.
_HALT_RATE, _ENVS, _EPOCHS = 0.1, 1024, 30
_STOCK_STEPS = 8192
_CELL = "`nn.LSTMCell` + head"


def run(seeds: Sequence[int], workers: int, out: Path) -> str:
    """Timing wants the machine to itself, so `workers` is not used."""
    parts = track(
        [_stepping, _evaluating, _fitting, _learning],
        "Timing",
        auto_refresh=False,
        console=Console(stderr=True),
    )
    body = [
        [
            c.what,
            _duration(c.seconds),
            c.baseline,
            _duration(c.baseline_seconds),
            f"{c.speed:.2f}×",
            f"{c.target:.2f}×" if c.target else "–",
        ]
        for part in parts
        for c in part()
    ]
    return markdown_table(["What", "Time", "Baseline", "Its time", "Speed", "Target"], body)


def _random_data(n_series: int, length: int, n_features: int, n_labels: int) -> Dataset:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n_series, length, n_features), np.float32)
    return Dataset(X, X.mean(1)[:, :n_labels] > 0)


def _stepper(env: Any, halt_rate: float = _HALT_RATE) -> Call:
    """Steps any kind of env with random actions that were drawn beforehand, resetting it as needed."""
    env.reset()
    batch = (env.num_envs,) if isinstance(env, EMCVecEnv | DummyVecEnv) else ()
    chance = np.random.default_rng(0).random((211, *batch, *env.action_space.shape))
    actions = cycle(list((chance < halt_rate).astype(env.action_space.dtype)))
    if not isinstance(env, gym.Env):
        return lambda: env.step(next(actions))
    return lambda: env.step(next(actions))[2] and env.reset()


def _bare_cell(model: LSTM, batch: int) -> Call:
    cell = torch.nn.LSTMCell(model.n_features + model.n_labels, model.state_size)
    head = torch.nn.Linear(model.state_size, model.n_labels)
    inputs = torch.randn(batch, cell.input_size)
    state = tuple(part.detach() for part in cell(inputs))
    return lambda: head(cell(inputs, state)[0]).sigmoid()


def _compare(what: str, ours: Call, baseline: str, theirs: Call, target: float | None = None) -> Comparison:
    with torch.no_grad():
        seconds, baseline_seconds = time_together(ours, theirs)
    return Comparison(what, baseline, seconds, baseline_seconds, target)


def _stepping() -> Iterator[Comparison]:
    data = _random_data(*_SHAPE)
    model = LSTM(data)
    live: dict[str, Any] = {"dataset": data, "model": model}
    yield _compare("Env step, live LSTM", _stepper(gym.make("EMC-v0", **live)), _CELL, _bare_cell(model, 1), 1 / 1.25)
    yield _compare(
        "Env step, replayed",
        _stepper(gym.make("EMC-Evidence-v0")),
        "CartPole",
        _stepper(gym.make("CartPole-v1"), 0.5),
        1 / 3,
    )
    for count in (16, _ENVS):
        yield _compare(
            f"VectorEnv of {count}, live LSTM",
            _stepper(gym.make_vec("EMC-v0", count, **live)),
            _CELL,
            _bare_cell(model, count),
            0.8 if count == _ENVS else None,
        )
        yield _compare(
            f"VectorEnv of {count}, replayed",
            _stepper(gym.make_vec("EMC-Evidence-v0", count)),
            "CartPole's vector env",
            _stepper(gym.make_vec("CartPole-v1", count), 0.5),
            0.5 if count == _ENVS else None,
        )
    large = _random_data(2000, 100, 200, 110)
    model = LSTM(large)
    yield _compare(
        f"VectorEnv of {_ENVS}, live, T=100, M=200, L=110",
        _stepper(gym.make_vec("EMC-v0", _ENVS, dataset=large, model=model)),
        _CELL,
        _bare_cell(model, _ENVS),
    )
    dummy = DummyVecEnv([lambda: gym.make("EMC-v0", **live)] * 256)
    yield _compare(
        "SB3 VecEnv of 256, live LSTM",
        _stepper(EMCVecEnv("EMC-v0", 256, **live)),
        "`DummyVecEnv`",
        _stepper(dummy),
    )


def _evaluating() -> Iterator[Comparison]:
    train, val, _ = load("evidence").split()
    agent = Threshold(model="bayes").fit(train, val)
    env = gym.make("EMC-v0", dataset=val, split="all", model=agent.model_)
    looped = gym.Wrapper(env)  # A wrapper that `evaluate` does not know makes it play one episode at a time.
    yield _compare(
        f"`evaluate`, {len(val):,} series",
        lambda: evaluate(agent, env),
        "an episode loop",
        lambda: evaluate(agent, looped),
    )


def _fitting() -> Iterator[Comparison]:
    data = _random_data(*_SHAPE)
    splits = [data.split(seed) for seed in range(5)]
    training = Training(epochs=_EPOCHS, patience=_EPOCHS)

    def fit(lams: Sequence[float], seeds: int) -> None:
        members = [(lam, seed) for seed in range(seeds) for lam in lams]
        agents = [RHC(lam=lam, seed=seed, cost=Cost(delay=0), training=training) for lam, seed in members]
        RHC.fit_together(agents, [splits[seed].train for _, seed in members], [splits[seed].val for _, seed in members])

    plain, one, many = time_together(
        lambda: fit_plain(splits[0].train, splits[0].val, _EPOCHS, training.batch_size),
        lambda: fit([0.0], 1),
        lambda: fit(LAMBDAS, len(splits)),
        rounds=3,
    )
    baseline = "a plain `nn.LSTMCell` loop"
    yield Comparison(f"RHC, {_EPOCHS} epochs", baseline, one, plain, 1.5)
    yield Comparison("The same, for each of 11 λ × 5 seeds", baseline, many / (len(LAMBDAS) * len(splits)), plain, 5)


def _learning() -> Iterator[Comparison]:
    train, val, _ = load("evidence").split()
    agent = SB3Agent(model="bayes")

    def stock() -> None:
        algorithm = PPO("MlpPolicy", gym.make("EMC-Evidence-v0"), device="cpu")
        algorithm.set_logger(Logger(None, []))
        algorithm.learn(_STOCK_STEPS)

    ours, theirs = time_together(lambda: agent.fit(train, val), stock, rounds=1)
    yield Comparison(
        "`ppo`, a step of training",
        "stock PPO on one env",
        ours / agent.history_[-1].steps,
        theirs / _STOCK_STEPS,
        30,
    )


def _duration(seconds: float) -> str:
    return f"{seconds * 1e6:.1f} µs" if seconds < 1e-3 else f"{seconds * 1e3:.1f} ms"

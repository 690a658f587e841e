"""The interfaces that have a speed target, at ExtraSensory's size."""

from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import torch

from emc_agents import RHC, SB3Agent, Training
from emc_experiments.suites.speed.calls import CELL, Call, bare_cell, random_data, stepper, stock_ppo
from emc_experiments.suites.speed.plain_rhc import fit_plain
from emc_experiments.suites.timing import Comparison, duration, time_together
from emc_experiments.tables import markdown_table
from emc_gym import Cost, load
from emc_gym.models import LSTM

_SHAPE = 1000, 10, 40, 11  # N, T, M and L.
_ENVS, _EPOCHS, _STOCK_STEPS = 1024, 30, 8192
_LAMBDAS = (0.0, 1e-5, 3e-5, 1e-4, 2e-4, 4e-4, 1e-3, 2e-3, 4e-3, 1e-2, 3e-2)


def report() -> str:
    body = [
        [
            c.what,
            duration(c.seconds),
            c.baseline,
            duration(c.baseline_seconds),
            f"{c.speed:.2f}×",
            f"{c.target:.2f}×" if c.target else "–",
        ]
        for part in (_stepping, _fitting, _learning)
        for c in part()
    ]
    return markdown_table(["What", "Time", "Baseline", "Its time", "Speed", "Target"], body)


def _compare(what: str, ours: Call, baseline: str, theirs: Call, target: float | None = None) -> Comparison:
    with torch.no_grad():
        seconds, baseline_seconds = time_together(ours, theirs)
    return Comparison(what, baseline, seconds, baseline_seconds, target)


def _stepping() -> Iterator[Comparison]:
    data = random_data(*_SHAPE)
    model = LSTM(data)
    live: dict[str, Any] = {"dataset": data, "model": model}
    yield _compare("Env step, live LSTM", stepper(gym.make("EMC-v0", **live)), CELL, bare_cell(model, 1), 1 / 1.25)
    yield _compare(
        "Env step, replayed",
        stepper(gym.make("EMC-Evidence-v0")),
        "CartPole",
        stepper(gym.make("CartPole-v1"), 0.5),
        1 / 3,
    )
    for count in (16, _ENVS):
        yield _compare(
            f"VectorEnv of {count}, live LSTM",
            stepper(gym.make_vec("EMC-v0", count, **live)),
            CELL,
            bare_cell(model, count),
            0.8 if count == _ENVS else None,
        )
        yield _compare(
            f"VectorEnv of {count}, replayed",
            stepper(gym.make_vec("EMC-Evidence-v0", count)),
            "CartPole's vector env",
            stepper(gym.make_vec("CartPole-v1", count), 0.5),
            0.5 if count == _ENVS else None,
        )


def _fitting() -> Iterator[Comparison]:
    data = random_data(*_SHAPE)
    splits = [data.split(seed) for seed in range(5)]
    training = Training(epochs=_EPOCHS, patience=_EPOCHS)

    def fit(lams: Sequence[float], seeds: int) -> None:
        members = [(lam, seed) for seed in range(seeds) for lam in lams]
        agents = [RHC(lam=lam, seed=seed, cost=Cost(delay=0), training=training) for lam, seed in members]
        RHC.fit_together(agents, [splits[seed].train for _, seed in members], [splits[seed].val for _, seed in members])

    plain, one, many = time_together(
        lambda: fit_plain(splits[0].train, splits[0].val, _EPOCHS, training.batch_size),
        lambda: fit([0.0], 1),
        lambda: fit(_LAMBDAS, len(splits)),
        rounds=3,
    )
    baseline = "a plain `nn.LSTMCell` loop"
    yield Comparison(f"RHC, {_EPOCHS} epochs", baseline, one, plain, 1.5)
    yield Comparison("The same, for each of 11 λ × 5 seeds", baseline, many / (len(_LAMBDAS) * len(splits)), plain, 5)


def _learning() -> Iterator[Comparison]:
    train, val, _ = load("evidence").split()
    agent = SB3Agent(model="bayes")
    stock = stock_ppo(gym.make("EMC-Evidence-v0"), _STOCK_STEPS)
    ours, theirs = time_together(lambda: agent.fit(train, val), stock, rounds=1)
    yield Comparison(
        "`ppo`, a step of training",
        "stock PPO on one env",
        ours / agent.history_[-1].steps,
        theirs / _STOCK_STEPS,
        30,
    )

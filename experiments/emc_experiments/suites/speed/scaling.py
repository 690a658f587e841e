"""Every interface at a small size, and with ten times the series, the steps or the labels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import numpy as np
import pandas as pd
from emc_agents.stacking import StackedAgent
from sklearn import multioutput
from sklearn.linear_model import LogisticRegression
from stable_baselines3.common.vec_env import DummyVecEnv

from emc_agents import AGENTS, EarlyClassifier, EMCVecEnv, SB3Agent, Threshold, Training, make_agent
from emc_agents.base import AnyModelAgent
from emc_experiments.suites.speed import calls
from emc_experiments.suites.speed.plain_rhc import fit_plain
from emc_experiments.suites.timing import duration, time_together
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, chains, evaluate, load
from emc_gym.models import LSTM

Line = tuple[str, str, float, float]  # What is timed, its baseline, and the seconds of each.

SIZES = {
    "N=300, T=10, L=6": (300, 10, 20, 6),
    "N=3,000": (3000, 10, 20, 6),
    "T=100": (300, 100, 20, 6),
    "L=60": (300, 10, 20, 60),
}
_ENVS, _EPOCHS, _RL_STEPS, _STOCK_STEPS, _BUDGET = 256, 3, 32_768, 2048, 0.4
_brief = partial(time_together, rounds=3, seconds=0.03)


def report() -> str:
    columns = []
    for shape in SIZES.values():
        data = calls.random_data(*shape)
        columns.append([line for part in (_envs, _agents, _estimator, _tables) for line in part(data)])
    body = [
        [*lines[0][:2], *(f"{duration(ours)}, {theirs / ours:.3g}×" for _, _, ours, theirs in lines)]
        for lines in zip(*columns, strict=True)
    ]
    return markdown_table(["What", "Baseline", *SIZES], body)


def _line(what: str, ours: calls.Call, baseline: str, theirs: calls.Call) -> Line:
    seconds, baseline_seconds = _brief(ours, theirs)
    return what, baseline, seconds, baseline_seconds


def _envs(data: Dataset) -> Iterator[Line]:
    model = LSTM(data)
    live: dict[str, Any] = {"dataset": data, "model": model, "split": "all"}
    yield _line("Env step", calls.stepper(gym.make("EMC-v0", **live)), calls.CELL, calls.bare_cell(model, 1))
    vector = calls.stepper(gym.make_vec("EMC-v0", _ENVS, **live))
    yield _line(f"VectorEnv of {_ENVS}", vector, calls.CELL, calls.bare_cell(model, _ENVS))
    dummy = calls.stepper(DummyVecEnv([lambda: gym.make("EMC-v0", **live)] * _ENVS))
    yield _line(f"VecEnv of {_ENVS}", calls.stepper(EMCVecEnv("EMC-v0", _ENVS, **live)), "`DummyVecEnv`", dummy)
    agent, env = Threshold(model=model, budget=_BUDGET).fit(data, data), gym.make("EMC-v0", **live)
    # A wrapper that `evaluate` does not know makes it play one episode at a time.
    (ours,), (theirs,) = (
        _brief(partial(evaluate, agent, env)),
        _brief(partial(evaluate, agent, gym.Wrapper(env)), rounds=0),
    )
    yield "`evaluate`", "an episode loop", ours, theirs


def _agents(data: Dataset) -> Iterator[Line]:
    """A fixed amount of training each. Rules learn from all the series, over an untrained LSTM."""
    train, val = data.divide([0.9])
    model = LSTM(data)
    stock = calls.stock_ppo(gym.make("EMC-v0", dataset=data, model=model), _STOCK_STEPS)
    plain = partial(fit_plain, train, val, _EPOCHS, Training().batch_size)
    tuned = partial(Threshold(model=model, budget=_BUDGET).fit, data, data)
    stock_seconds, plain_seconds, tuned_seconds = _brief(stock, plain, tuned, rounds=1)
    for name in AGENTS:
        agent = make_agent(name, budget=_BUDGET)
        if isinstance(agent, AnyModelAgent):
            agent.model = model
        if isinstance(agent, SB3Agent):
            agent.steps, agent.mode = _RL_STEPS, "frozen"
            (seconds,) = _brief(partial(agent.fit, train, val), rounds=0)
            yield f"`{name}`, a step", "stock PPO", seconds / agent.history_[-1].steps, stock_seconds / _STOCK_STEPS
        elif isinstance(agent, StackedAgent):
            agent.training = Training(epochs=_EPOCHS)
            yield (
                f"`{name}`, {_EPOCHS} epochs",
                "a plain RHC",
                _brief(partial(agent.fit, train, val), rounds=0)[0],
                plain_seconds,
            )
        elif agent.takes_budget and not agent.is_bound:
            yield f"`{name}`, fit", "`threshold`", _brief(partial(agent.fit, data, data), rounds=0)[0], tuned_seconds


def _estimator(data: Dataset) -> Iterator[Line]:
    ours, theirs, baseline = EarlyClassifier(budget=_BUDGET), calls.forest_baseline(_BUDGET), "forest baseline"
    seconds, baseline_seconds = _brief(partial(ours.fit, data), partial(theirs.fit, data), rounds=0)
    yield "`EarlyClassifier.fit`", baseline, seconds, baseline_seconds
    seconds, baseline_seconds = _brief(partial(ours.decide, data), partial(theirs.decide, data), rounds=0)
    yield "`decide`", baseline, seconds, baseline_seconds
    for what, count in (("Stream step", None), (f"Stream of {_ENVS}", _ENVS)):
        yield _line(what, calls.live_step(ours, data, count), baseline, calls.live_step(theirs, data, count))


def _tables(data: Dataset) -> Iterator[Line]:
    X, Y = data.X.reshape(len(data), -1), data.Y.astype(int)
    ours, theirs = (
        chains.ClassifierChain(LogisticRegression(), inference="greedy"),
        multioutput.ClassifierChain(LogisticRegression()),
    )
    yield _line("Chain, fit", partial(ours.fit, X, Y), "scikit-learn's", partial(theirs.fit, X, Y))
    yield _line("Chain, predict", partial(ours.predict, X), "scikit-learn's", partial(theirs.predict, X))
    with TemporaryDirectory() as folder:
        readings, labels = Path(folder, "readings.csv"), Path(folder, "labels.csv")
        index = pd.MultiIndex.from_product(map(np.arange, data.X.shape[:2]), names=("id", "time"))
        pd.DataFrame(data.readings.round(4), index, data.feature_names).to_csv(readings)
        pd.DataFrame(Y, columns=data.label_names).rename_axis("id").to_csv(labels)
        yield _line(
            "`load`, CSV",
            partial(load, readings, labels=labels),
            "`read_csv`",
            lambda: [*map(pd.read_csv, (readings, labels))],
        )

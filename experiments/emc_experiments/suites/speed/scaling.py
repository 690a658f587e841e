"""Every interface at a small size, and with ten times the series, the steps or the labels."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium as gym
import pandas as pd
from sklearn import multioutput
from sklearn.linear_model import LogisticRegression
from stable_baselines3.common.vec_env import DummyVecEnv

from emc_agents import AGENTS, EarlyClassifier, EMCVecEnv, SB3Agent, Threshold, Training, make_agent
from emc_agents.recurrent.stacking import StackedAgent
from emc_experiments.suites.speed.calls import (
    CELL,
    bare_cell,
    forest_baseline,
    live_step,
    random_data,
    stepper,
    stock_ppo,
)
from emc_experiments.suites.speed.plain_rhc import fit_plain
from emc_experiments.suites.speed.workload import Workload
from emc_experiments.suites.timing import Comparison, Timer, duration
from emc_experiments.tables import to_markdown
from emc_gym import Dataset, chains, evaluate, load
from emc_gym.models import LSTM

_ENVS = 256
_BUDGET = 0.4
_TRAINING_SHARE = 0.9
_CSV_DECIMALS = 4
# There are many cells, so each is timed briefly.
_ROUNDS = 3
_ROUND_SECONDS = 0.03


def report(workload: Workload) -> str:
    timer = partial(workload.timer, rounds=_ROUNDS, seconds=_ROUND_SECONDS)
    lines: dict[str, dict[str, str]] = {}
    for title, shape in workload.scaling_shapes.items():
        data = random_data(shape)
        comparisons = [
            *_envs(data, timer),
            *_agents(data, timer, workload),
            *_estimator(data, timer),
            *_chains(data, timer),
            _loading(data, timer),
        ]
        for each in comparisons:
            line = lines.setdefault(each.what, {"What": each.what, "Baseline": each.baseline})
            line[title] = f"{duration(each.seconds)}, {each.speed:.3g}×"
    return to_markdown(pd.DataFrame(lines.values()), escape=False)


def _envs(data: Dataset, timer: Timer) -> Iterator[Comparison]:
    model = LSTM().initialise(data)
    live: dict[str, Any] = {"dataset": data, "model": model, "split": "all"}
    make_env = partial(gym.make, "EMC-v0", **live)
    yield Comparison("Env step", CELL, *timer(stepper(make_env()), bare_cell(model, 1)))

    ours = stepper(gym.make_vec("EMC-v0", _ENVS, **live))
    yield Comparison(f"VectorEnv of {_ENVS}", CELL, *timer(ours, bare_cell(model, _ENVS)))

    ours = stepper(EMCVecEnv("EMC-v0", _ENVS, **live))
    theirs = stepper(DummyVecEnv([make_env] * _ENVS))
    yield Comparison(f"VecEnv of {_ENVS}", "`DummyVecEnv`", *timer(ours, theirs))

    agent = Threshold(model=model, budget=_BUDGET).fit(data)
    (batched,) = timer(partial(evaluate, agent, make_env()))
    # A wrapper that `evaluate` does not know makes it play one episode at a time.
    (one_by_one,) = timer(partial(evaluate, agent, gym.Wrapper(make_env())), rounds=0)
    yield Comparison("`evaluate`", "an episode loop", batched, one_by_one)


def _agents(data: Dataset, timer: Timer, workload: Workload) -> Iterator[Comparison]:
    """A fixed amount of training each. Rules learn from all the series, over an untrained LSTM."""
    train, val = data.divide([_TRAINING_SHARE])
    model = LSTM().initialise(data)
    epochs = workload.scaling_epochs
    stock_seconds, plain_seconds, threshold_seconds = timer(
        stock_ppo(gym.make("EMC-v0", dataset=data, model=model), workload.scaling_stock_ppo_steps),
        partial(fit_plain, train, val, epochs, Training().batch_size),
        partial(Threshold(model=model, budget=_BUDGET).fit, data),
        rounds=1,
    )
    stock_step_seconds = stock_seconds / workload.scaling_stock_ppo_steps
    for name in AGENTS:
        if name == "threshold":  # It is the other rules' baseline.
            continue
        agent = make_agent(name, budget=_BUDGET)
        if agent.model is not None:
            agent.model = model
        if isinstance(agent, SB3Agent):
            agent.steps = workload.scaling_rl_steps
            agent.mode = "frozen"
            (seconds,) = timer(partial(agent.fit, train, val), rounds=0)
            yield Comparison(f"`{name}`, a step", "stock PPO", seconds / agent.history_[-1].steps, stock_step_seconds)
        elif isinstance(agent, StackedAgent):
            agent.training = Training(epochs=epochs)
            (seconds,) = timer(partial(agent.fit, train, val), rounds=0)
            yield Comparison(f"`{name}`, {epochs} epochs", "a plain RHC", seconds, plain_seconds)
        elif agent.takes_budget and not agent.is_bound:
            (seconds,) = timer(partial(agent.fit, data), rounds=0)
            yield Comparison(f"`{name}`, fit", "`threshold`", seconds, threshold_seconds)


def _estimator(data: Dataset, timer: Timer) -> Iterator[Comparison]:
    ours = EarlyClassifier(budget=_BUDGET)
    forest = forest_baseline(_BUDGET)
    baseline = "forest baseline"

    seconds = timer(partial(ours.fit, data), partial(forest.fit, data), rounds=0)
    yield Comparison("`EarlyClassifier.fit`", baseline, *seconds)

    seconds = timer(partial(ours.decide, data), partial(forest.decide, data), rounds=0)
    yield Comparison("`decide`", baseline, *seconds)

    seconds = timer(live_step(ours, data), live_step(forest, data))
    yield Comparison("Stream step", baseline, *seconds)

    seconds = timer(live_step(ours, data, _ENVS), live_step(forest, data, _ENVS))
    yield Comparison(f"Stream of {_ENVS}", baseline, *seconds)


def _chains(data: Dataset, timer: Timer) -> Iterator[Comparison]:
    X = data.X.reshape(len(data), -1)
    Y = data.Y.astype(int)
    ours = chains.ClassifierChain(LogisticRegression(), inference="greedy")
    theirs = multioutput.ClassifierChain(LogisticRegression())
    yield Comparison("Chain, fit", "scikit-learn's", *timer(partial(ours.fit, X, Y), partial(theirs.fit, X, Y)))
    yield Comparison("Chain, predict", "scikit-learn's", *timer(partial(ours.predict, X), partial(theirs.predict, X)))


def _loading(data: Dataset, timer: Timer) -> Comparison:
    index = pd.MultiIndex.from_product([range(len(data)), range(data.horizon)], names=("id", "time"))
    with TemporaryDirectory() as folder:
        readings = Path(folder, "readings.csv")
        labels = Path(folder, "labels.csv")
        pd.DataFrame(data.readings.round(_CSV_DECIMALS), index, data.feature_names).to_csv(readings)
        pd.DataFrame(data.Y.astype(int), columns=data.label_names).rename_axis("id").to_csv(labels)

        def read_both() -> None:
            pd.read_csv(readings)
            pd.read_csv(labels)

        return Comparison("`load`, CSV", "`read_csv`", *timer(partial(load, readings, labels=labels), read_both))

"""Does modelling label dependence buy earliness or subset accuracy? Pairs of models that differ in nothing else."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from emc_agents import Threshold
from emc_experiments.report import statistics
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, Model, evaluate, load
from emc_gym.envs import EMCEnv
from emc_gym.models.chain import ChainModel, logistic_chain
from emc_gym.models.deep import DeepLSTM
from emc_gym.models.summary import Summary
from emc_gym.models.supervised import pretrained_lstm

_DATA: dict[str, dict[str, int]] = {"cascade": {"n_series": 3000}, "har": {}, "extrasensory": {}}
_PAIRS: dict[str, Sequence[Callable[[Dataset, Dataset, int], Model]]] = {
    "none → full chain": (partial(ChainModel, structure="none"), partial(ChainModel, structure="full")),
    "plain → deep head": (pretrained_lstm, partial(pretrained_lstm, kind=DeepLSTM)),
}
_BUDGET, _FRESH_SERIES = 0.3, 5000


def report(seeds: Sequence[int], workers: int) -> str:
    halting, fixed, notes = [], [], []
    for name, options in _DATA.items():
        try:
            data = load(name, **options)
        except OSError as error:
            notes.append(f"Left out: {name}. {error}")
            continue
        count = 2 if data.task else 4  # Real test splits are small, so each seed stands for more of them.
        splits = [count * seed + part for seed in seeds for part in range(count)]
        halted, stopped = zip(*Parallel(workers)(delayed(_measure)(data, seed) for seed in splits), strict=True)
        for pair, (without, with_dependence) in zip(_PAIRS, np.moveaxis(np.array(halted), 0, -1), strict=True):
            halting.append([name, pair, *map(_change, without, with_dependence)])
        independent, *others = np.transpose(stopped)
        fixed.append([name, *(_change(independent, other) for other in others)])
    at_budget = (f"{score} at {_BUDGET:.0%}" for score in ("Hamming loss", "Subset accuracy"))
    tables = [
        markdown_table(["Data", "Models", "Cost", "Earliness", *at_budget], halting),
        markdown_table([f"Subset accuracy at a fixed {_BUDGET:.0%}", "none → marginals", "none → joint mode"], fixed),
    ]
    return "\n\n".join(tables + notes)


def _measure(data: Dataset, seed: int) -> tuple[list[list[list[float]]], list[float]]:
    train, val, test = data.split(seed)
    if data.task:
        test = data.task.fresh(_FRESH_SERIES, seed)
    with threadpool_limits(1):
        halted = [[_halting(make(train, val, seed), train, val, test) for make in pair] for pair in _PAIRS.values()]
        return halted, _at_one_step(train, test)


def _halting(model: Model, train: Dataset, val: Dataset, test: Dataset) -> list[float]:
    """A threshold's cost and earliness where it minimises cost, and its accuracy where it keeps the budget."""
    env = EMCEnv(dataset=test, split="all", model=model)
    free, bound = (evaluate(Threshold(model=model, budget=budget).fit(train, val), env) for budget in (None, _BUDGET))
    return [free.cost, free.earliness, bound.metrics["hamming_loss"], bound.metrics["subset_accuracy"]]


def _at_one_step(train: Dataset, test: Dataset) -> list[float]:
    """The env decides labels one by one. If all are decided together, the joint mode can be used as well."""
    summary, step = Summary(train), np.array([round(_BUDGET * train.horizon)])
    X, X_test = (summary.at(part, step)[:, 0] for part in (train, test))
    alone, chain = (logistic_chain(structure).fit(X, train.Y) for structure in ("none", "full"))
    predictions = alone.predict(X_test), chain.predict_hamming(X_test), chain.predict(X_test)
    return [(predicted == test.Y).all(1).mean() for predicted in predictions]


def _change(before: np.ndarray, after: np.ndarray) -> str:
    """The first mean, and the paired difference with the half-width of its 95% interval."""
    change = statistics.mean(after - before)
    return f"{before.mean():.3f} {change.value:+.3f} ± {change.high - change.value:.3f}"

"""Does modelling label dependence buy earliness or subset accuracy? Pairs of models that differ in nothing else."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from emc_agents import Threshold
from emc_experiments.report import statistics
from emc_experiments.tables import to_markdown
from emc_gym import Dataset, Model, evaluate, load
from emc_gym.envs import EMCEnv
from emc_gym.models import LSTM, fitted_model
from emc_gym.models.summary.chain import ChainModel, logistic_chain
from emc_gym.models.summary.features import RunningFeatures

DATASETS: dict[str, Callable[[], Dataset]] = {
    "cascade": partial(load, "cascade", n_series=3000),
    "har": partial(load, "har"),
    "extrasensory": partial(load, "extrasensory"),
}
# A model without label dependence, and the same with it.
PAIRS: dict[str, tuple[Model, Model]] = {
    "none → full chain": (ChainModel("none"), ChainModel("full")),
    "plain → deep head": (LSTM(), LSTM(head_subsets=2)),
}
_BUDGET = 0.3
_FRESH_SERIES = 5000
_GENERATED_SPLITS_PER_SEED = 2
_REAL_SPLITS_PER_SEED = 4  # Real test splits are small, so it takes more of them.


def report(
    seeds: Sequence[int],
    workers: int,
    datasets: Mapping[str, Callable[[], Dataset]] = DATASETS,
    pairs: Mapping[str, tuple[Model, Model]] = PAIRS,
) -> str:
    halting = []
    fixed_step = []
    notes = []
    for name, load_data in datasets.items():
        try:
            data = load_data()
        except OSError as error:
            notes.append(f"Left out: {name}. {error}")
            continue
        count = _GENERATED_SPLITS_PER_SEED if data.task else _REAL_SPLITS_PER_SEED
        split_seeds = [count * seed + part for seed in seeds for part in range(count)]
        for title, pair in pairs.items():
            halting.append({"Data": name, "Models": title} | _compare_halting(pair, data, split_seeds, workers))
        changes = _compare_at_one_step(data, split_seeds, workers)
        fixed_step.append({f"Subset accuracy at a fixed {_BUDGET:.0%}": name} | changes)
    return "\n\n".join([to_markdown(pd.DataFrame(halting)), to_markdown(pd.DataFrame(fixed_step)), *notes])


def _compare_halting(pair: tuple[Model, Model], data: Dataset, seeds: Sequence[int], workers: int) -> dict[str, str]:
    def on_each_split(unfitted: Model) -> pd.DataFrame:
        return pd.DataFrame(Parallel(workers)(delayed(_halting_scores)(unfitted, data, seed) for seed in seeds))

    before, after = map(on_each_split, pair)
    return {score: _change(before[score], after[score]) for score in before}


def _compare_at_one_step(data: Dataset, seeds: Sequence[int], workers: int) -> dict[str, str]:
    accuracy = pd.DataFrame(Parallel(workers)(delayed(_accuracy_at_one_step)(data, seed) for seed in seeds))
    return {f"none → {way}": _change(accuracy["none"], accuracy[way]) for way in ("marginals", "joint mode")}


def _split(data: Dataset, seed: int) -> tuple[Dataset, Dataset, Dataset]:
    train, val, test = data.split(seed)
    if data.task:
        test = data.task.fresh(_FRESH_SERIES, seed)
    return train, val, test


def _halting_scores(unfitted: Model, data: Dataset, seed: int) -> dict[str, float]:
    """A threshold's cost and earliness where it minimises cost, and its accuracy where it keeps the budget."""
    train, val, test = _split(data, seed)
    with threadpool_limits(1):
        model = fitted_model(unfitted, train, val, seed)
        env = EMCEnv(dataset=test, split="all", model=model)
        cheapest = evaluate(Threshold(model=model).fit(train, val), env)
        budgeted = evaluate(Threshold(model=model, budget=_BUDGET).fit(train, val), env)
    return {
        "Cost": cheapest.cost,
        "Earliness": cheapest.earliness,
        f"Hamming loss at {_BUDGET:.0%}": budgeted.metrics["hamming_loss"],
        f"Subset accuracy at {_BUDGET:.0%}": budgeted.metrics["subset_accuracy"],
    }


def _accuracy_at_one_step(data: Dataset, seed: int) -> dict[str, float]:
    """The env decides labels one by one. If all are decided together, the joint mode can be used as well."""
    train, _, test = _split(data, seed)
    steps = np.array([round(_BUDGET * train.horizon)])
    with threadpool_limits(1):
        features = RunningFeatures.fit(train)
        X = features.at(train, steps)[:, 0]
        X_test = features.at(test, steps)[:, 0]
        independent = logistic_chain("none").fit(X, train.Y)
        chain = logistic_chain("full").fit(X, train.Y)
        predictions = {
            "none": independent.predict(X_test),
            "marginals": chain.predict_hamming(X_test),
            "joint mode": chain.predict(X_test),
        }
    return {way: (predicted == test.Y).all(axis=1).mean() for way, predicted in predictions.items()}


def _change(before: pd.Series, after: pd.Series) -> str:
    """The first mean, and the paired difference with the half-width of its 95% interval."""
    return f"{before.mean():.3f} {statistics.mean((after - before).to_numpy()).change_text()}"

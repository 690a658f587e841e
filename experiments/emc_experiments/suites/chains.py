"""Chains beside scikit-learn's on tables, their speed, and what label dependence buys in the env."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice, permutations
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import multioutput
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold, cross_val_predict
from threadpoolctl import threadpool_limits

from emc_experiments.report import plots
from emc_experiments.suites import chains_env, chains_speed
from emc_experiments.suites.chains_data import LINK, TrainTest, generated, missing_note, mulan_arrays, mulan_table
from emc_experiments.tables import to_markdown
from emc_gym.chains import (
    ClassifierChain,
    DependencyNetwork,
    EnsembleOfChains,
    LabelStacking,
    ProbabilisticRegressorChain,
    RegressorChain,
)
from emc_gym.metrics import METRIC_TITLES, score

_MULTI_LABEL = ("emotions", "scene")
_MULTI_TARGET = ("enb", "jura", "slump")
_SCORES = ["subset_accuracy", "jaccard", "hamming_loss"]
_PLOTTED_ORDERS = 45
_FOLDS = KFold(5, shuffle=True, random_state=0)


def run(
    seeds: Sequence[int],
    workers: int,
    out: Path,
    n_labels: int = 14,
    n_samples: int = 1000,
    n_orders: int = 10,
    speed_report: Callable[[dict[str, TrainTest]], str] = chains_speed.report,
    env_report: Callable[[Sequence[int], int], str] = chains_env.report,
) -> str:
    """`seeds` and `workers` apply to the env's part. The tables have fixed splits and `n_orders` random orders.

    `n_labels` and `n_samples` give the size of the generated table.
    """
    data = {name: mulan_table(arrays) for name, arrays in mulan_arrays(_MULTI_LABEL).items()}
    data[f"generated, L={n_labels}"] = generated(n_labels, n_samples)
    first = next(iter(data))
    with threadpool_limits(1):
        _plot_orders(first, data[first], out / "chain-orders.png")
        sections = {
            "Accuracy": _accuracy(data, n_orders),
            "Regression": _regression(mulan_arrays(_MULTI_TARGET)),
            "Speed": speed_report(data),
        }
    sections["In the env"] = env_report(seeds, workers)
    parts = [missing_note(_MULTI_LABEL + _MULTI_TARGET)]
    parts += [f"### {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(part for part in parts if part)


def _accuracy(data: dict[str, TrainTest], n_orders: int) -> str:
    columns = {}
    for name, split in data.items():
        runs = pd.DataFrame(
            {"method": method} | _scores(split, predicted) for method, predicted in _predictions(split, n_orders)
        )
        means = runs.groupby("method", sort=False)[_SCORES].mean()
        columns[name] = means.map("{:.3f}".format).apply(" / ".join, axis=1)
    corner = " / ".join(METRIC_TITLES[name] for name in _SCORES)
    return to_markdown(pd.DataFrame(columns).reset_index(names=corner), escape=False)


def _predictions(data: TrainTest, n_orders: int) -> Iterator[tuple[str, np.ndarray]]:
    """Each method's name, in Markdown, and its labels. One that depends on a random order comes `n_orders` times."""
    X, Y, X_test, _ = data
    yield "Binary relevance", ClassifierChain(LINK, structure="none").fit(X, Y).predict(X_test)
    for seed in range(n_orders):
        theirs = multioutput.ClassifierChain(LINK, order="random", random_state=seed).fit(X, Y)
        yield "scikit-learn's chain", theirs.predict(X_test)
        chain = ClassifierChain(LINK, order="random", random_state=seed).fit(X, Y)
        for inference in ("greedy", "beam", "monte-carlo", "exact"):
            yield f'`inference="{inference}"`', chain.set_params(inference=inference).predict(X_test)
        yield "`predict_hamming`", chain.predict_hamming(X_test)
    others = {
        '`structure="tree"`': ClassifierChain(LINK, structure="tree"),
        '`order="dependence"`': ClassifierChain(LINK, order="dependence"),
        '`order="predictability"`': ClassifierChain(LINK, order="predictability"),
        '`order="search"`': ClassifierChain(LINK, order="search"),
        "`dynamic=True`": ClassifierChain(LINK, order="search", dynamic=True),
        "`EnsembleOfChains`": EnsembleOfChains(LINK),
        "`LabelStacking`": LabelStacking(LINK),
        "`DependencyNetwork`": DependencyNetwork(LINK),
    }
    for method, model in others.items():
        yield method, model.set_params(random_state=0).fit(X, Y).predict(X_test)


def _scores(data: TrainTest, predicted: np.ndarray) -> dict[str, float]:
    return score(data.Y_test.astype(float), predicted, predicted)


def _regression(data: dict[str, dict[str, np.ndarray]]) -> str:
    kinds = {
        "R², independent": multioutput.MultiOutputRegressor,
        "Plain chain": RegressorChain,
        "Probabilistic chain": ProbabilisticRegressorChain,
    }
    lines = []
    for name, arrays in data.items():
        X = arrays["X"].astype(float)
        Y = arrays["Y"].astype(float)
        line = {"Data": name}
        for title, kind in kinds.items():
            predicted = cross_val_predict(kind(LinearRegression()), X, Y, cv=_FOLDS)
            line[title] = f"{r2_score(Y, predicted):.3f}"
        line["Inside its 90% intervals"] = f"{_coverage(X, Y):.1%}"
        lines.append(line)
    return to_markdown(pd.DataFrame(lines)) if lines else ""


def _coverage(X: np.ndarray, Y: np.ndarray) -> float:
    inside = np.zeros(Y.shape, dtype=bool)
    for train, test in _FOLDS.split(X):
        chain = ProbabilisticRegressorChain(LinearRegression()).fit(X[train], Y[train])
        lower, upper = chain.predict_interval(X[test])
        inside[test] = (lower <= Y[test]) & (Y[test] <= upper)
    return float(inside.mean())


def _plot_orders(name: str, data: TrainTest, path: Path) -> None:
    """How much the order matters, to greedy and to exact inference. The orders are the first in lexical order."""
    orders = list(islice(permutations(range(data.Y.shape[1])), _PLOTTED_ORDERS))
    chains = [ClassifierChain(LINK, order=order).fit(data.X, data.Y) for order in orders]
    with plots.figure(path, size=(9, 4.2)) as (axes,):
        for inference in ("greedy", "exact"):
            predictions = (chain.set_params(inference=inference).predict(data.X_test) for chain in chains)
            axes.plot([_scores(data, predicted)["jaccard"] for predicted in predictions], marker="o", label=inference)
        axes.set_xticks(range(len(orders)), [" ".join(map(str, order)) for order in orders], rotation=90, size=8)
        axes.set(title=f"{name}: the first {len(orders)} chain orders", xlabel="Order", ylabel="Jaccard score")
        plots.side_legend(axes)

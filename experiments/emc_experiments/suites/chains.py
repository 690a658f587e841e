"""Chains beside scikit-learn's on tables, their speed, and what label dependence buys in the env."""

from collections.abc import Iterator, Sequence
from itertools import islice, permutations
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import multioutput
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from emc_experiments.report import plots
from emc_experiments.suites import chains_env, chains_speed
from emc_experiments.suites.chains_data import LINK, Table, generated, missing_note, mulan_arrays, mulan_table
from emc_experiments.tables import markdown_table
from emc_gym.chains import (
    ClassifierChain,
    DependencyNetwork,
    EnsembleOfChains,
    LabelStacking,
    ProbabilisticRegressorChain,
    RegressorChain,
)
from emc_gym.metrics import METRIC_TITLES, score

_MULTI_LABEL, _MULTI_TARGET = ("emotions", "scene"), ("enb", "jura", "slump")
_ORDERS, _PLOTTED_ORDERS = 10, 45
_SCORES = ("subset_accuracy", "jaccard", "hamming_loss")


def run(seeds: Sequence[int], workers: int, out: Path) -> str:
    """`seeds` and `workers` apply to the env's part. The tables have fixed splits and ten orders."""
    out.mkdir(parents=True, exist_ok=True)
    real = {name: mulan_table(arrays) for name, arrays in mulan_arrays(_MULTI_LABEL).items()}
    tables = real | {"generated, L=14": generated(14)}
    with threadpool_limits(1):
        name, first = next(iter(tables.items()))
        plot_orders(name, first, out / "chain-orders.png")
        sections = {
            "Accuracy": accuracy(tables),
            "Regression": regression(mulan_arrays(_MULTI_TARGET)),
            "Speed": chains_speed.report(tables),
        }
    sections["In the env"] = chains_env.report(seeds, workers)
    parts = [f"### {title}\n\n{text}" for title, text in sections.items() if text]
    return "\n\n".join(filter(None, [missing_note(_MULTI_LABEL + _MULTI_TARGET), *parts]))


def accuracy(tables: dict[str, Table]) -> str:
    body: dict[str, list[str]] = {}
    for table in tables.values():
        scores: dict[str, list[list[float]]] = {}
        for method, predicted in _predictions(table):
            scores.setdefault(method, []).append([_scores(table, predicted)[name] for name in _SCORES])
        for method, runs in scores.items():
            body.setdefault(method, [method]).append(" / ".join(f"{mean:.3f}" for mean in np.mean(runs, axis=0)))
    return markdown_table([" / ".join(METRIC_TITLES[name] for name in _SCORES), *tables], body.values())


def _predictions(table: Table) -> Iterator[tuple[str, np.ndarray]]:
    """A method that depends on a random order comes once for each of ten."""

    def fitted(model: Any) -> Any:
        return model.fit(table.X, table.Y)

    yield "Binary relevance", fitted(ClassifierChain(LINK, structure="none")).predict(table.X_test)
    for seed in range(_ORDERS):
        theirs = fitted(multioutput.ClassifierChain(LINK, order="random", random_state=seed))
        yield "scikit-learn's chain", theirs.predict(table.X_test)
        chain = fitted(ClassifierChain(LINK, order="random", random_state=seed))
        for inference in ("greedy", "beam", "monte-carlo", "exact"):
            yield f'`inference="{inference}"`', chain.set_params(inference=inference).predict(table.X_test)
        yield "`predict_hamming`", chain.predict_hamming(table.X_test)
    others = {
        '`structure="tree"`': ClassifierChain(LINK, structure="tree"),
        **{f'`order="{by}"`': ClassifierChain(LINK, order=by) for by in ("dependence", "predictability", "search")},
        "`dynamic=True`": ClassifierChain(LINK, order="search", dynamic=True),
        **{f"`{kind.__name__}`": kind(LINK) for kind in (EnsembleOfChains, LabelStacking, DependencyNetwork)},
    }
    for method, model in others.items():
        yield method, fitted(model.set_params(random_state=0)).predict(table.X_test)


def _scores(table: Table, predicted: np.ndarray) -> dict[str, float]:
    return score(table.Y_test.astype(float), predicted, predicted)


def regression(data: dict[str, dict[str, np.ndarray]]) -> str:
    body = []
    for name, arrays in data.items():
        X, Y = arrays["X"].astype(float), arrays["Y"].astype(float)
        alone, plain, mean, lower, upper = found = np.zeros((5, *Y.shape))
        for train, test in KFold(5, shuffle=True, random_state=0).split(X):
            kinds = multioutput.MultiOutputRegressor, RegressorChain, ProbabilisticRegressorChain
            models = [kind(LinearRegression()).fit(X[train], Y[train]) for kind in kinds]
            found[:, test] = [*(model.predict(X[test]) for model in models), *models[-1].predict_interval(X[test])]
        covered = ((lower <= Y) & (upper >= Y)).mean()
        body.append([name, *(f"{r2_score(Y, each):.3f}" for each in (alone, plain, mean)), f"{covered:.1%}"])
    header = ["Data", "R², independent", "Plain chain", "Probabilistic chain", "Inside its 90% intervals"]
    return markdown_table(header, body) if body else ""


def plot_orders(name: str, table: Table, path: Path) -> None:
    """The slides' figure: the first permutations in lexical order, here with exact inference beside greedy."""
    orders = list(islice(permutations(range(table.Y.shape[1])), _PLOTTED_ORDERS))
    chains = [ClassifierChain(LINK, order=order).fit(table.X, table.Y) for order in orders]
    with plots.figure(path, size=(9, 4.2)) as (axes,):
        for inference in ("greedy", "exact"):
            found = (chain.set_params(inference=inference).predict(table.X_test) for chain in chains)
            axes.plot([_scores(table, predicted)["jaccard"] for predicted in found], marker="o", label=inference)
        axes.set_xticks(range(len(orders)), [" ".join(map(str, order)) for order in orders], rotation=90, size=8)
        axes.set(title=f"{name}: the first {len(orders)} chain orders", xlabel="Order", ylabel="Jaccard score")
        axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)

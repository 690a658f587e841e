"""The search for a chain's order: hill-climbing on a validation score."""

import warnings
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
from sklearn import config_context
from sklearn.metrics import check_scoring

from emc_gym.chains.fitting import Folds, Graph, LinkFitter
from emc_gym.chains.links import Chain
from emc_gym.chains.structure import Order

_MIN_COMPLETE_ROWS = 10  # In each test fold. On fewer, a score is mostly chance, or undefined.
_SCORE_DIGITS = 10  # Rounding errors must not decide between equal orders.


class CrossValidation:
    """Scores graphs on their known labels. Each fold keeps its links, so a graph fits only those that are new.

    Args:
        as_estimator: Wraps fitted links in an estimator, for the scorer.
    """

    def __init__(self, fitter: LinkFitter, folds: Folds, scoring: Any, as_estimator: Callable[[Chain], Any]) -> None:
        if scoring is not None and np.isnan(fitter.Y).any():
            folds, scoring = _on_complete_rows(fitter, folds, scoring)
        self._scoring = scoring
        self._as_estimator = as_estimator
        self._folds = [(fitter.subset(train), fitter.subset(test)) for train, test in folds if fitter.known[test].any()]
        if not self._folds:
            raise ValueError('order="search" needs a known label in some test fold of cv.')

    def score(self, graph: Graph) -> float:
        mean = np.mean([self._score_fold(graph, train, test) for train, test in self._folds])
        return float(f"{mean:.{_SCORE_DIGITS}g}")

    def _score_fold(self, graph: Graph, train: LinkFitter, test: LinkFitter) -> float:
        estimator = self._as_estimator(train.fit_links(graph))
        scorer = check_scoring(estimator, self._scoring)
        weights = {"sample_weight": test.weights} if "sample_weight" in test.metadata else {}
        with config_context(enable_metadata_routing=False):  # The scorer gets the weights without requesting them.
            return scorer(estimator, test.X, test.Y, **weights)


def _on_complete_rows(fitter: LinkFitter, folds: Folds, scoring: Any) -> tuple[Folds, Any]:
    """The folds and the scoring to use if some labels are unknown, which scikit-learn's scorers refuse."""
    complete: np.ndarray = np.all(fitter.known, axis=1)
    complete_folds = [(train, test[complete[test]]) for train, test in folds]
    if all(len(test) >= _MIN_COMPLETE_ROWS for _, test in complete_folds):
        return complete_folds, scoring
    warnings.warn(
        f"scoring={scoring!r} needs {_MIN_COMPLETE_ROWS} rows without unknown labels in each test fold. "
        "The search uses the chain's own score instead, which takes every known label.",
        stacklevel=2,
    )
    return folds, None


def hill_climb(score: Callable[[Order], float], n_labels: int, n_orders: int, seed: int) -> dict[Order, float]:
    """Swap two labels of the best order so far, until `n_orders` or all swaps are tried. Returns them best first."""
    rng = np.random.default_rng(seed)
    swaps = np.array(list(combinations(range(n_labels), 2)))
    best = tuple(range(n_labels))
    scores = {best: score(best)}
    while len(scores) < n_orders:
        neighbours = (_swapped(best, first, second) for first, second in rng.permutation(swaps))
        untried = next((order for order in neighbours if order not in scores), None)
        if untried is None:
            break
        scores[untried] = score(untried)
        if scores[untried] >= scores[best]:
            best = untried
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def _swapped(order: Order, first: int, second: int) -> Order:
    labels = list(order)
    labels[first], labels[second] = labels[second], labels[first]
    return tuple(labels)

"""Which label comes when, and which labels it reads."""

from collections.abc import Sequence

import numpy as np
from scipy.special import rel_entr

from emc_gym.chains.fitting import Folds, Graph, LinkFitter

Order = tuple[int, ...]


def pairwise_dependence(fitter: LinkFitter) -> np.ndarray:
    """`[L, L]`: the mutual information of each pair of labels, or the squared correlation of real targets."""
    if fitter.binary:
        dependence = _mutual_information(fitter.imputed, fitter.weights)
    else:
        dependence = _correlation(fitter.imputed, fitter.weights) ** 2
    np.fill_diagonal(dependence, 0)
    return dependence


def order_by_dependence(dependence: np.ndarray) -> Order:
    """Prim's order from the best-connected label. With one parent each, it gives the Chow-Liu tree."""
    order = [int(dependence.sum(axis=1).argmax())]
    strongest_edge = np.zeros(len(dependence))  # From each label to those already placed.
    while len(order) < len(dependence):
        strongest_edge = np.maximum(strongest_edge, dependence[order[-1]])
        strongest_edge[order] = -np.inf
        order.append(int(strongest_edge.argmax()))
    return tuple(order)


def order_by_predictability(fitter: LinkFitter, folds: Folds) -> Order:
    """First the label whose out-of-fold predictions from the features alone correlate best with it."""
    correlations = []
    for label, y in enumerate(fitter.imputed):
        predicted = fitter.out_of_fold(label, fitter.X, folds)
        weights = fitter.weights * fitter.known[:, label]
        correlations.append(_correlation(np.array([y, predicted]), weights)[0, 1])
    return tuple(np.argsort(-np.array(correlations), kind="stable").tolist())


def graph(order: Order, max_parents: int, dependence: np.ndarray | None) -> Graph:
    """Each label reads the labels before it or, if they are too many, those that it depends on most."""
    return {label: choose_parents(label, order[:place], max_parents, dependence) for place, label in enumerate(order)}


def choose_parents(
    label: int, candidates: Sequence[int], max_parents: int, dependence: np.ndarray | None
) -> np.ndarray:
    """The candidates that `label` depends on most, in their given order. Without `dependence`, the first ones."""
    parents = np.array(candidates, int)
    if dependence is None:
        return parents[:max_parents]
    strongest = np.argsort(-dependence[label, parents], kind="stable")[:max_parents]
    return parents[np.sort(strongest)]


def _mutual_information(labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n_labels = len(labels)
    events = np.vstack((labels == 0, labels == 1)).astype(float)  # [2L, N]: each label being 0, then each being 1.
    joint = events * (weights / weights.sum()) @ events.T
    independent = np.outer(joint.diagonal(), joint.diagonal())
    return rel_entr(joint, independent).reshape(2, n_labels, 2, n_labels).sum(axis=(0, 2))


def _correlation(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """0 for a constant row, which the shift by its first value makes exactly zero."""
    covariance = np.atleast_2d(np.cov(rows - rows[:, :1], aweights=weights, bias=True))
    spread = np.sqrt(covariance.diagonal())
    return covariance / np.maximum(np.outer(spread, spread), np.finfo(float).tiny)

"""Which label comes when, and which labels it reads."""

from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np
from scipy.special import rel_entr

from emc_gym.chains.training import Folds, Graph, Trainer

Order = tuple[int, ...]


def dependence(trainer: Trainer) -> np.ndarray:
    """`[L, L]`: the mutual information of each pair of labels, or the squared correlation of real targets."""
    if trainer.binary:
        sides = np.vstack((trainer.labels == 0, trainer.labels == 1)).astype(float)
        joint = sides * (trainer.weights / trainer.weights.sum()) @ sides.T
        terms = rel_entr(joint, np.outer(joint.diagonal(), joint.diagonal()))
        strength = terms.reshape(2, len(trainer.labels), 2, -1).sum((0, 2))
    else:
        strength = _correlation(trainer.labels, trainer.weights) ** 2
    np.fill_diagonal(strength, 0)
    return strength


def by_dependence(strength: np.ndarray) -> Order:
    """Prim's order from the best-connected label. With one parent each, it gives the Chow-Liu tree."""
    order, pull = [int(strength.sum(1).argmax())], np.zeros(len(strength))
    while len(order) < len(strength):
        pull = np.maximum(pull, strength[order[-1]])
        pull[order] = -np.inf
        order.append(int(pull.argmax()))
    return tuple(order)


def by_predictability(trainer: Trainer, folds: Folds) -> Order:
    """First the label whose out-of-fold predictions from the features alone correlate best with it."""
    skill = []
    for label, y in enumerate(trainer.labels):
        pair = np.array([y, trainer.out_of_fold(label, trainer.X, folds)])
        skill.append(_correlation(pair, trainer.weights * ~np.isnan(trainer.Y[:, label]))[0, 1])
    return tuple(np.argsort(-np.array(skill), kind="stable").tolist())


def climb(score: Callable[[Order], float], n_labels: int, n_orders: int, seed: int) -> dict[Order, float]:
    """Swap two labels of the best order so far, until `n_orders` or all swaps are tried. Returns them best first."""
    rng, swaps = np.random.default_rng(seed), np.array(list(combinations(range(n_labels), 2)))
    best = tuple(range(n_labels))
    scores = {best: score(best)}
    while len(scores) < n_orders:
        neighbours = (_swapped(best, *pair) for pair in rng.permutation(swaps))
        if (order := next((order for order in neighbours if order not in scores), None)) is None:
            break
        scores[order] = score(order)
        best = order if scores[order] >= scores[best] else best
    return dict(sorted(scores.items(), key=lambda item: -item[1]))


def graph(order: Order, most: int, strength: np.ndarray | None) -> Graph:
    """Each label reads the labels before it or, if they are more than `most`, those that it depends on most."""
    return {label: strongest(label, order[:place], most, strength) for place, label in enumerate(order)}


def strongest(label: int, candidates: Sequence[int], most: int, strength: np.ndarray | None) -> np.ndarray:
    parents = np.array(candidates, int)
    if strength is None:
        return parents[:most]
    return parents[np.sort(np.argsort(-strength[label, parents], kind="stable")[:most])]


def _swapped(order: Order, first: int, second: int) -> Order:
    labels = list(order)
    labels[first], labels[second] = order[second], order[first]
    return tuple(labels)


def _correlation(rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """0 for a constant row."""
    covariance = np.atleast_2d(np.cov(rows - rows[:, :1], aweights=weights, bias=True))
    spread = np.sqrt(covariance.diagonal())
    return covariance / np.maximum(np.outer(spread, spread), np.finfo(float).tiny)

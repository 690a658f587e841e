"""The look-ahead rule's network, which says what a set of labels gains by waiting, and the choice of the best set."""

from typing import Any, NamedTuple

import numpy as np

from emc_agents.policy import Observation
from emc_gym.envs.label_features import N_LABEL_FEATURES, N_OTHER_FEATURES, RISK, label_features, other_labels

N_INPUTS = N_LABEL_FEATURES + 2 * N_OTHER_FEATURES
_OTHERS_SCALE = 3.0  # Gives those inputs the range of a label's own.
_GAIN_SCALE = 0.1
_RISK_PRIOR = 0.02


class Choice(NamedTuple):
    """The labels that are to wait, and what each is expected to gain by that. Both are `[B, L]`."""

    waiting: np.ndarray
    gains: np.ndarray


def choose(weights: Any, seen: Observation, fee: float = 0.0) -> Choice:
    """The set that gains most, less a `fee` for each label in it."""
    is_open = seen.halted == 0
    gains = _gains(weights, seen, is_open)
    worthwhile = is_open & (gains > fee)
    if not seen.cost.couples_labels:
        return Choice(worthwhile, gains * worthwhile)

    # There are too many sets to try them all. These drop the labels that gain least while all wait.
    rank = np.where(is_open, -gains, np.inf).argsort(1).argsort(1)
    n_open = is_open.sum(1)
    sizes = np.sort([np.minimum(n_open, 1), worthwhile.sum(1), n_open - 2, n_open - 1], axis=0)
    best = Choice(is_open.copy(), gains * is_open)
    tried = np.zeros_like(n_open)
    for size in sizes:
        rows = np.flatnonzero((size > tried) & (size < n_open))
        waiting = rank[rows] < size[rows, None]
        gains = _gains(weights, seen.rows(rows), waiting) * waiting
        better = (gains - fee * waiting).sum(1) > (best.gains - fee * best.waiting)[rows].sum(1)
        best.waiting[rows[better]] = waiting[better]
        best.gains[rows[better]] = gains[better]
        tried = np.maximum(tried, size)
    pays = (best.gains - fee * best.waiting).sum(1, keepdims=True) > 0
    return Choice(best.waiting & pays, best.gains * pays)


def _gains(weights: Any, seen: Observation, waiting: np.ndarray) -> np.ndarray:
    return network_gains(weights, network_inputs(seen, waiting), seen.features)


def network_inputs(seen: Observation, waiting: np.ndarray) -> np.ndarray:
    """`[B, L, N_INPUTS]`: a label's own features, and those of the others before and after this choice."""
    inputs = np.zeros((*waiting.shape, N_INPUTS), np.float32)
    inputs[:, :, :N_LABEL_FEATURES] = label_features(seen.array, seen.layout, seen.cost.thresholds(waiting.shape[1]))
    if seen.cost.couples_labels:
        is_open = seen.halted == 0
        once_locked = np.where(is_open & ~waiting, np.maximum(seen.proba, 1 - seen.proba), seen.proba)
        others = other_labels(seen.proba, is_open, seen.cost), other_labels(once_locked, waiting, seen.cost)
        inputs[:, :, N_LABEL_FEATURES:] = _OTHERS_SCALE * np.concatenate(others, axis=2)
    return inputs


def network_gains(weights: Any, inputs: Any, state: Any) -> Any:
    """`[B, L]`, for arrays and tensors alike. Only the bias and the weights of the state differ between labels."""
    n_labels, width = weights["bias"].shape
    hidden = inputs.reshape(-1, N_INPUTS) @ weights["first"]
    hidden = hidden.reshape(-1, n_labels, width) + (state @ weights["state"]).reshape(-1, n_labels, width)
    hidden = (hidden + weights["bias"]).clip(min=0).reshape(-1, width)
    hidden = (hidden @ weights["second"] + weights["second_bias"]).clip(min=0)
    # Where series are too few to learn from, the rule stays a threshold on the risk.
    return _GAIN_SCALE * (hidden @ weights["last"]).reshape(-1, n_labels) + _RISK_PRIOR * inputs[:, :, RISK]

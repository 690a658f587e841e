"""Turns one or more scores for each label into a calibrated probability."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.saving.fields import Floats, Positive, require_shape

TIME_POWER = 0.5
MIDDLE_TIME = 0.5 ** (1 / TIME_POWER)
"""A blend that is fitted at this share of the horizon alone has the same weights at every step."""


class Prior(NamedTuple):
    """The `weights [S]` of the scores that are expected, and their standard deviation."""

    weights: np.ndarray
    spread: float


@dataclass(frozen=True, eq=False)
class Blend:
    """A logistic regression on the scores, with weights that move in time (Platt scaling, stacked).

    Attributes:
        constants: `[L, 2]`, each label's base log-odds and a 1, which join the S scores as inputs.
        weights: `[L, 2 · (S + 2)]`, of those inputs and of their products with `time ** time_power − ½`.
        exclusive: The labels are classes, whose probabilities sum to 1.
    """

    constants: Floats
    weights: Floats
    exclusive: bool = False
    time_power: Positive = TIME_POWER

    def check_shape(self, n_labels: int, n_scores: int) -> None:
        require_shape(self.constants, n_labels, 2)
        require_shape(self.weights, n_labels, 2 * (n_scores + 2))

    def __call__(self, scores: np.ndarray, steps: np.ndarray, horizon: int) -> np.ndarray:
        """Probabilities `[R, L]` from `scores [S, R, L]` after `steps [R]`, both in float64."""
        return _blend(scores, steps, horizon, *self._arguments)

    @cached_property
    def _arguments(self) -> tuple[object, ...]:
        """In the types that the kernel is compiled for."""
        arrays = (np.ascontiguousarray(array, float) for array in (self.constants, self.weights))
        return *arrays, self.exclusive, float(self.time_power)


@kernel
def _blend(
    scores: np.ndarray,
    steps: np.ndarray,
    horizon: int,
    constants: np.ndarray,
    weights: np.ndarray,
    exclusive: bool,
    time_power: float,
) -> np.ndarray:
    n_scores, n_rows, n_labels = scores.shape
    n_inputs = n_scores + 2
    proba = np.empty((n_rows, n_labels), np.float32)
    logits = np.empty(n_labels)
    for r in range(n_rows):
        time = min(steps[r] / horizon, 1.0) ** time_power - 0.5
        largest = -np.inf
        for label in range(n_labels):
            logit = 0.0
            for i in range(n_inputs):
                value = scores[i, r, label] if i < n_scores else constants[label, i - n_scores]
                logit += value * (weights[label, i] + time * weights[label, n_inputs + i])
            logits[label] = logit
            largest = max(largest, logit)
        if not exclusive:
            for label in range(n_labels):
                proba[r, label] = 1 / (1 + math.exp(-logits[label]))
            continue
        total = 0.0
        for label in range(n_labels):
            logits[label] = math.exp(logits[label] - largest)
            total += logits[label]
        for label in range(n_labels):
            proba[r, label] = logits[label] / total
    return proba

"""What a model keeps of its fit, so that it can learn its dependence if that is ever needed."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MAX_VALUES = 400_000


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Marginals `proba [rows, L]` at some steps of series that the model did not train on, and their labels `Y`."""

    proba: np.ndarray
    Y: np.ndarray
    n_series: int

    @classmethod
    def sample(cls, proba: np.ndarray, Y: np.ndarray, series: np.ndarray) -> Self:
        """Row i of `proba` is a step of the series with the labels `Y[series[i]]`."""
        rows = np.random.default_rng(0).permutation(len(proba))[: _MAX_VALUES // Y.shape[1] + 1]
        return cls(proba[rows].astype(np.float32), Y[series[rows]], len(np.unique(series[rows])))

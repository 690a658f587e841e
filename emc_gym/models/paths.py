"""A model's output at every step of every series."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_gym.data import Dataset, Series

_DENSE_CHECKPOINTS = 48
_EVEN_CHECKPOINTS = 16
_ROUNDING = 1e-9
_TUNING_VALUES = 3_000_000
MIN_SERIES = 500


@dataclass(frozen=True, eq=False)
class Paths:
    """Series whose readings are a model's `outputs`: V state features, then L probabilities."""

    outputs: Series
    state_size: int

    @classmethod
    def empty(cls, lengths: np.ndarray, state_size: int, n_labels: int) -> "Paths":
        rows = np.empty((lengths.sum(), state_size + n_labels), np.float32)
        return cls(Series.from_rows(rows, lengths), state_size)

    @property
    def proba(self) -> np.ndarray:
        """`[steps of all series, L]`."""
        return self.outputs.readings[:, self.state_size :]

    def write(self, index: Any, step: Any, outputs: np.ndarray) -> None:
        self.outputs.readings[self.outputs.row(index, step)] = outputs

    def at(self, index: Any, step: Any) -> np.ndarray:
        """The probabilities `[..., L]` of series `index` after `step`. The two broadcast."""
        return self.proba[self.outputs.row(index, step)]


def series_for(data: Dataset, horizon: int | None, values: int = _TUNING_VALUES) -> int:
    """How many such series give that many probabilities, by default enough to tune on. At least 500."""
    return max(int(values / (data.last_steps(horizon).mean() * data.n_labels)), MIN_SERIES)


def checkpoints(series: Series, horizon: int) -> np.ndarray:
    """At most 65 rising steps from 1 to the horizon: all of them if they are few, and densest where most series run."""
    if horizon <= _DENSE_CHECKPOINTS + _EVEN_CHECKPOINTS:
        return np.arange(1, horizon + 1)
    lengths = series.last_steps(horizon)
    # Each series spreads a weight of 1 over its own steps, so one long series cannot thin out the others.
    ending_here = np.bincount(lengths, 1 / lengths, horizon + 1)[1:]
    weight = ending_here[::-1].cumsum()[::-1]
    shares = np.arange(1, _DENSE_CHECKPOINTS + 1) / _DENSE_CHECKPOINTS
    dense = np.searchsorted(weight.cumsum() / len(series), shares - _ROUNDING) + 1
    even = np.ceil(np.arange(1, _EVEN_CHECKPOINTS + 1) * horizon / _EVEN_CHECKPOINTS).astype(int)
    return np.unique([1, *dense.clip(max=horizon), *even])

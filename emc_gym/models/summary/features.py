"""Statistics of a series so far, updated one reading at a time in constant memory."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emc_gym.data import Dataset, Series
from emc_gym.models.summary.filters import FilterBank
from emc_gym.models.summary.scaling import RobustScaler
from emc_gym.saving.fields import Count

_STATISTICS = 6


@dataclass(frozen=True, eq=False)
class RunningFeatures:
    """The mean, standard deviation, minimum, maximum, first and last value of each scaled variable.

    If the training series have gaps, it adds the share of steps measured and the time since the last reading.
    A variable not yet measured counts as its median. An outlier reaches the minimum and maximum only.
    With `filters`, their channels are summarised too.
    """

    scaler: RobustScaler
    filters: FilterBank | None
    horizon: Count

    @classmethod
    def fit(cls, train: Dataset, filtered: bool = False) -> "RunningFeatures":
        return cls(RobustScaler.fit(train), FilterBank.fit(train) if filtered else None, train.horizon)

    @cached_property
    def n_variables(self) -> int:
        return len(self.scaler.centre)

    @cached_property
    def channels(self) -> int:
        """For each variable: itself, and those of the filters."""
        return 1 if self.filters is None else 1 + 2 * len(self.filters.scales)

    @cached_property
    def memory_size(self) -> int:
        return ((_STATISTICS + 1) * self.channels + 1) * self.n_variables

    @cached_property
    def size(self) -> int:
        """F."""
        return self(np.zeros((1, self.memory_size)), np.ones(1)).shape[1]

    @cached_property
    def recent(self) -> slice:
        """The features that describe the latest reading, not the whole series."""
        return slice((_STATISTICS - 1) * self.channels * self.n_variables, self.size)

    def update(self, x: np.ndarray, memory: np.ndarray) -> None:
        """Add readings `[B, M]` to `memory [B, memory_size]`, in place. It starts as zeros."""
        count, age, filter_memory, (mean, squares, low, high, first, last) = self._parts(memory)
        value, measured = self.scaler(x[:, None])
        count += measured
        age += 1
        age *= ~measured
        weight = measured / np.maximum(count, 1)
        np.copyto(last[:, :1], value, where=measured)
        if self.filters is not None:
            last[:, 1:] = self.filters.update(last[:, :1], weight, filter_memory)
        starting = weight == 1
        if starting.any():
            np.copyto(first, last, where=starting)
            for extreme in (low, high):  # 0 unless an outlier came first.
                np.copyto(extreme, last, where=starting & (extreme == 0))
        np.minimum(low, last, out=low)
        np.maximum(high, last, out=high)
        np.fmin(low[:, :1], value, out=low[:, :1])
        np.fmax(high[:, :1], value, out=high[:, :1])
        # Welford's update, which loses no precision on a long series.
        deviation = last - mean
        mean += deviation * weight
        squares += deviation * deviation * (measured - weight)

    def __call__(self, memory: np.ndarray, t: np.ndarray) -> np.ndarray:
        """`[B, F]` after `t [B]` steps. The last feature is the time."""
        count, age, _, (mean, squares, *rest) = self._parts(memory)
        columns = [mean, np.sqrt(squares / np.maximum(count, 1)), *rest]
        if self.scaler.has_gaps:
            columns += [count / t[:, None, None], np.log1p(np.where(count > 0, age, self.horizon))]
        flat = np.concatenate(columns, axis=1, dtype=np.float32).reshape(len(t), -1)
        return np.concatenate((flat, t[:, None] / self.horizon), axis=1, dtype=np.float32)

    def at(self, series: Series, steps: np.ndarray) -> np.ndarray:
        """The features `[N, K, F]` of each series after `steps`, `[K]` or `[N, K]`, or at its end if that is sooner."""
        steps = np.minimum(steps, series.last_steps(self.horizon)[:, None])
        memory = np.zeros((len(series), self.memory_size))
        table = np.zeros((*steps.shape, self.size), np.float32)
        for t, running, x in series.walk(int(steps.max())):
            self.update(x, memory[: len(running)])
            rows, slots = np.nonzero(steps[running] == t)
            if len(rows):
                table[running[rows], slots] = self(memory[rows], np.full(len(rows), t))
        return table

    def _parts(self, memory: np.ndarray) -> tuple[np.ndarray, ...]:
        """Views: the count and the age `[B, 1, M]`, the filters' memory, and the statistics `[6, B, channels, M]`."""
        rows = memory.reshape(len(memory), -1, self.n_variables)
        statistics = rows[:, self.channels + 1 :].reshape(len(memory), _STATISTICS, self.channels, -1)
        return rows[:, :1], rows[:, 1:2], rows[:, 2 : self.channels + 1], statistics.swapaxes(0, 1)

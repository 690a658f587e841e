"""Statistics of a series so far, updated one reading at a time in constant memory."""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.filters import FilterBank
from emc_gym.models.paths import walk
from emc_gym.models.robust_scaling import RobustScaler
from emc_gym.storage import storable

_STATISTICS = 6


@storable("summary")
class Summary:
    """The mean, standard deviation, minimum, maximum, first and last value of each scaled variable.

    If the training series have gaps, it adds the share of steps measured and the time since the last reading.
    A variable not yet measured counts as its median. A wild reading reaches the minimum and maximum only.

    Args:
        filtered: Summarise the channels of a `FilterBank` too.

    Attributes:
        recent: The features that describe the latest reading, not the whole series.
    """

    def __init__(self, train: Dataset, filtered: bool = False) -> None:
        self.scaler, self.n_features, self.horizon = RobustScaler(train), train.n_features, train.horizon
        bank = FilterBank(train)
        self.bank = bank if filtered and len(bank.scales) else None
        self.channels = 1 + (2 * len(bank.scales) if self.bank else 0)
        self.memory_size = ((_STATISTICS + 1) * self.channels + 1) * self.n_features
        self.recent = slice((_STATISTICS - 1) * self.channels * self.n_features, None)

    def update(self, x: np.ndarray, memory: np.ndarray) -> None:
        """Add readings `[B, M]` to `memory [B, memory_size]`, in place. It starts as zeros."""
        count, age, filters, (mean, squares, low, high, first, last) = self._parts(memory)
        value, measured = self.scaler(x[:, None])
        count += measured
        age += 1
        age *= ~measured
        weight = measured / np.maximum(count, 1)
        np.copyto(last[:, :1], value, where=measured)
        if self.bank:
            last[:, 1:] = self.bank.update(last[:, :1], weight, filters)
        if (starting := weight == 1).any():
            np.copyto(first, last, where=starting)
            for extreme in (low, high):  # 0 unless a wild reading came first.
                np.copyto(extreme, last, where=starting & (extreme == 0))
        np.minimum(low, last, out=low)
        np.maximum(high, last, out=high)
        np.fmin(low[:, :1], value, out=low[:, :1])
        np.fmax(high[:, :1], value, out=high[:, :1])
        # Welford's update, which loses no precision on a long series.
        surprise = last - mean
        mean += surprise * weight
        squares += surprise * surprise * (measured - weight)

    def features(self, memory: np.ndarray, t: np.ndarray) -> np.ndarray:
        """`[B, F]` after `t [B]` steps. The last feature is the time."""
        count, age, _, (mean, squares, *rest) = self._parts(memory)
        columns = [mean, np.sqrt(squares / np.maximum(count, 1)), *rest]
        if self.scaler.has_gaps:
            columns += [count / t[:, None, None], np.log1p(np.where(count > 0, age, self.horizon))]
        flat = np.concatenate(columns, axis=1, dtype=np.float32).reshape(len(t), -1)
        return np.concatenate((flat, t[:, None] / self.horizon), axis=1, dtype=np.float32)

    def at(self, data: Dataset, steps: np.ndarray) -> np.ndarray:
        """The features `[N, K, F]` of each series after `steps`, `[K]` or `[N, K]`, or at its end if that is sooner."""
        steps = np.minimum(steps, data.last_steps(self.horizon)[:, None])
        memory = np.zeros((len(data), self.memory_size))
        table = np.zeros((*steps.shape, self.features(memory[:1], steps[0, :1]).shape[1]), np.float32)
        for t, running, x in walk(data, int(steps.max())):
            self.update(x, memory[: len(running)])
            rows, slots = np.nonzero(steps[running] == t)
            if len(rows):
                table[running[rows], slots] = self.features(memory[rows], np.full(len(rows), t))
        return table

    def _parts(self, memory: np.ndarray) -> tuple[np.ndarray, ...]:
        """Views: two `[B, 1, M]`, the filters' memory, and the statistics `[6, B, channels, M]`."""
        rows = memory.reshape(len(memory), -1, self.n_features)
        statistics = rows[:, self.channels + 1 :].reshape(len(memory), _STATISTICS, self.channels, -1)
        return rows[:, :1], rows[:, 1:2], rows[:, 2 : self.channels + 1], statistics.swapaxes(0, 1)

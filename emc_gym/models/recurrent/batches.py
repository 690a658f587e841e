"""Scaled minibatches for the members of a network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from math import ceil

import numpy as np
import torch
from torch import Tensor

from emc_gym.data import Dataset, Series
from emc_gym.models.recurrent.network import Network

# A batch runs to its longest series. One that is this many times the median, or this length, is run apart.
_FAR_LONGER = 8
_SHORT = 16


@dataclass(frozen=True)
class Batch:
    """B series for each of K members.

    Attributes:
        inputs: `[T, K, B, inputs]`, the scaled readings. A finished series repeats its last.
        Y: `[K, B, L]`, NaN where unknown.
        last_step: `[K, B]`.
        halting_steps: `[K, B, L]`, if a policy has played these series already.
    """

    inputs: Tensor
    Y: np.ndarray
    last_step: np.ndarray
    halting_steps: np.ndarray | None = None

    def __len__(self) -> int:
        return self.Y.shape[1]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(np.float32, order="C")).to(self.inputs.device)


class Loader:
    """Each member's series, scaled once by its own scaler. All members hold equally many."""

    def __init__(self, network: Network, datasets: Sequence[Dataset], device: str = "cpu") -> None:
        scaled: list[np.ndarray] = []
        lengths: list[np.ndarray] = []
        table_of: dict[object, int] = {}
        tables = []
        for scaler, data in zip(network.scalers, datasets, strict=True):
            # Members that differ only in their labels or settings share one table.
            key = id(data.readings), data.starts.tobytes(), scaler.centre.tobytes(), scaler.gain.tobytes()
            if key not in table_of:
                table_of[key] = len(scaled)
                scaled.append(scaler(data.readings[data.rows(network.horizon)].T).T)
                lengths.append(data.last_steps(network.horizon))
            tables.append(table_of[key])
        self._series = Series.from_rows(np.ascontiguousarray(np.concatenate(scaled)), np.concatenate(lengths))
        self._readings = torch.from_numpy(self._series.readings).to(device)
        self._Y = np.array([data.Y for data in datasets])
        self._first_series = len(self) * np.array(tables)[:, None]

    def __len__(self) -> int:
        return self._Y.shape[1]

    def batch(self, index: np.ndarray, halting_steps: np.ndarray | None = None) -> Batch:
        """The series `index`: `[K, B]`, or `[B]` for the same in every member."""
        series = self._first_series + index
        last_step = self._series.lengths[series]
        steps = np.minimum(np.arange(1, last_step.max() + 1)[:, None, None], last_step)
        rows = torch.from_numpy(self._series.row(series, steps)).to(self._readings.device)
        member = np.arange(len(self._Y))[:, None]
        inputs = torch.nn.functional.embedding(rows, self._readings)
        return Batch(inputs, self._Y[member, index], last_step, halting_steps)

    def parts(self, index: np.ndarray) -> list[Batch]:
        """One batch; or two, if some of the series are far longer than most."""
        lengths = self._series.lengths[self._first_series + index]
        if lengths.max() <= _FAR_LONGER * _SHORT:
            return [self.batch(index)]
        usual = np.maximum(np.median(lengths, axis=1, keepdims=True), _SHORT)
        n_longer = (lengths > _FAR_LONGER * usual).sum(1).max()
        if n_longer == 0:
            return [self.batch(index)]
        by_length = np.take_along_axis(np.broadcast_to(index, lengths.shape), lengths.argsort(kind="stable"), axis=1)
        return [self.batch(by_length[:, :-n_longer]), self.batch(by_length[:, -n_longer:])]

    def batches(self, order: np.ndarray, size: int) -> Iterator[list[Batch]]:
        """`order` cut into near-equal batches of at most `size`, each as its `parts`."""
        for index in np.array_split(order, ceil(order.shape[-1] / size), axis=-1):
            yield self.parts(index)

"""Scaled minibatches for a stack of models."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from emc_gym.data import Dataset
from emc_gym.models.lstm import LSTM

_LOPSIDED = 8


@dataclass(frozen=True)
class Batch:
    """B series for each of K members.

    Attributes:
        Y: `[K, B, L]`, NaN where unknown.
        last_step: `[K, B]`.
    """

    table: torch.Tensor
    rows: tuple[torch.Tensor, ...]
    Y: np.ndarray
    last_step: np.ndarray

    def inputs(self, t: int) -> torch.Tensor:
        """The scaled readings of step `t` (from 1), `[K, B, inputs]`. A finished series repeats its last."""
        return torch.embedding(self.table, self.rows[t - 1])

    def tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array.astype(np.float32, order="C", copy=False)).to(self.table.device)


class Feed:
    """Each member's series, scaled once by its own model. All members hold equally many."""

    def __init__(self, models: Sequence[LSTM], datasets: Sequence[Dataset], device: str = "cpu") -> None:
        tables: list[np.ndarray] = []
        offsets: dict[object, int] = {}
        starts = []
        self._last_steps = np.array(
            [data.last_steps(model.horizon) for model, data in zip(models, datasets, strict=True)]
        )
        for model, data, steps in zip(models, datasets, self._last_steps, strict=True):
            # Members that differ only in their labels or settings share one table.
            key = id(data.readings), data.starts.tobytes(), model.horizon, model.scaler.fingerprint
            if key not in offsets:
                offsets[key] = sum(map(len, tables))
                tables.append(model.scaler(data.readings[data.rows(model.horizon)].T).T)
            starts.append(offsets[key] + steps.cumsum() - steps)
        self._table = torch.from_numpy(np.ascontiguousarray(np.concatenate(tables))).to(device)
        self._starts = np.array(starts)
        self._Y = np.array([data.Y for data in datasets])

    def __len__(self) -> int:
        return self._Y.shape[1]

    def batch(self, index: np.ndarray) -> Batch:
        """The series `index`: `[K, B]`, or `[B]` for the same in every member."""
        member = np.arange(len(self._Y))[:, None]
        last_step = self._last_steps[member, index]
        rows = self._starts[member, index] + np.minimum(np.arange(last_step.max())[:, None, None], last_step - 1)
        by_step = torch.from_numpy(rows).to(self._table.device).unbind()
        return Batch(self._table, by_step, self._Y[member, index], last_step)

    def batches(self, order: np.ndarray, size: int) -> Iterator[list[Batch]]:
        """`order` cut into near-equal batches of at most `size`, each as its `parts`."""
        return map(self.parts, np.array_split(order, -(-order.shape[-1] // size), axis=-1))

    def parts(self, index: np.ndarray) -> list[Batch]:
        """One batch; or, since a batch runs to its longest series, a second for any that are far longer than most."""
        steps = self._last_steps[np.arange(len(self._Y))[:, None], index]
        far_longer = (steps > _LOPSIDED * np.maximum(np.median(steps, axis=1, keepdims=True), 16)).sum(1).max()
        if not far_longer:
            return [self.batch(index)]
        by_length = np.take_along_axis(np.broadcast_to(index, steps.shape), steps.argsort(kind="stable"), axis=1)
        return list(map(self.batch, np.split(by_length, [-far_longer], axis=1)))

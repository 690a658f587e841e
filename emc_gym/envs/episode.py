"""The halting rules, written once."""

from typing import Any

import numpy as np


class Episode:
    """Time, the halted mask and the locked predictions of a batch of series. It holds no model.

    The label axis comes first and the batch axes last. NumPy is fastest that way round, and
    a single series is simply a batch with no axes.

    Args:
        n_labels: L.
        last_step: `[...]`, the step at which each series' open labels are halted.

    Attributes:
        t: `[...]`, the steps read so far, from 1. It stops when the series is done.
        open: `[L, ...]`, True until the label halts.
        steps: `[L, ...]`, the step τ at which each label halted, 0 while it is open.
        proba: `[L, ...]`, the probability locked at that step.
        done: `[...]`, True once every label has halted.
    """

    def __init__(self, n_labels: int, last_step: Any) -> None:
        shape = (n_labels, *last_step.shape)
        self.last_step = last_step
        self.t = last_step * 0 + 1
        self.done = self.t < 0
        self.steps = np.zeros(shape, np.int64)
        self.proba = np.zeros(shape, np.float32)
        self.open = self.steps == 0

    def advance(self, halt: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """Halt the open labels in `halt` on `proba`, and move on. Returns the labels that halted now."""
        halting = self.open & (halt | (self.t == self.last_step))
        if np.count_nonzero(halting):
            np.copyto(self.proba, proba, where=halting)
            np.copyto(self.steps, self.t, where=halting)
            self.open = self.open ^ halting
            self.done = ~np.logical_or.reduce(self.open)
        self.t = self.t + ~self.done
        return halting

    def restart(self, rows: np.ndarray, last_step: np.ndarray) -> None:
        """Begin new series in `rows` of a batch."""
        for name, fresh in vars(Episode(len(self.open), last_step)).items():
            getattr(self, name)[..., rows] = fresh

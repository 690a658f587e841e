"""The halting rules, written once."""

import copy
from typing import Any, Self

import numpy as np

_ONE = np.int32(1)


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
        self.t = np.zeros(last_step.shape, np.int32) + _ONE
        self.done = self.t < _ONE
        self.steps = np.zeros(shape, np.int32)
        self.proba = np.zeros(shape, np.float32)
        self.open = ~np.zeros(shape, bool)

    def advance(self, halt: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """Halt the open labels in `halt` on `proba`, and move on. Returns the labels that halted now."""
        at_end = self.t == self.last_step
        # A single series' flag is a scalar, which Python tests faster than NumPy broadcasts it.
        halting = self.open & (halt | at_end if at_end.ndim or at_end else halt)
        if np.count_nonzero(halting):
            # Sums, because a masked copy is several times slower on a mask without a pattern.
            self.proba += proba * halting
            self.steps += self.t * halting
            self.open = self.open ^ halting
            self.done = ~np.logical_or.reduce(self.open)
        self.t = self.t + ~self.done
        return halting

    def restart(self, rows: np.ndarray, last_step: np.ndarray) -> None:
        """Begin new series in `rows` of a batch."""
        running = np.ones_like(self.done)
        running[rows] = False
        self.steps *= running
        self.proba *= running
        self.open |= ~running
        self.t[rows], self.done[rows], self.last_step[rows] = 1, False, last_step

    def take(self, rows: np.ndarray) -> Self:
        """A copy of `rows` of a batch, which can advance by themselves and be `put` back."""
        part = copy.copy(self)
        vars(part).update((name, array.take(rows, axis=-1)) for name, array in vars(self).items())
        return part

    def put(self, rows: np.ndarray, part: "Episode") -> None:
        for name, array in vars(self).items():
            array[..., rows] = getattr(part, name)

"""The halting rules, written once."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

ENDLESS = np.iinfo(np.int64).max
"""The last step of a series that may go on for ever."""


@dataclass(eq=False)
class Episode:
    """Time, the halted mask and the locked decisions of a batch of series. It holds no model.

    The label axis comes first and the batch axes last. NumPy is fastest that way round, and
    a single series is simply a batch with no axes.

    Attributes:
        last_step: `[...]`, the step at which each series' open labels are halted.
        t: `[...]`, the steps read so far. It stops when the series is done.
        done: `[...]`, True once every label has halted.
        open: `[L, ...]`, True until the label halts.
        steps: `[L, ...]`, the step τ at which each label halted, 0 while it is open.
        labels: `[L, ...]`, the decision locked at that step.
        proba: `[L, ...]`, the probability locked with it.
        forced: `[L, ...]`, True where the last step halted a label that the policy would have left open.
    """

    last_step: Any
    t: Any
    done: Any
    open: np.ndarray
    steps: np.ndarray
    labels: np.ndarray
    proba: np.ndarray
    forced: np.ndarray

    @classmethod
    def begin(cls, n_labels: int, last_step: Any) -> "Episode":
        """Before the first reading."""
        shape = (n_labels, *last_step.shape)
        nothing = np.zeros(shape, bool)
        return cls(
            last_step=last_step,
            t=last_step * 0,
            done=last_step < 0,
            open=~nothing,
            steps=np.zeros(shape, last_step.dtype),
            labels=nothing,
            proba=np.zeros(shape, np.float32),
            forced=nothing.copy(),
        )

    def next_step(self) -> None:
        if self.done.ndim:
            self.t = self.t + ~self.done
        elif not self.done:  # The same, without NumPy's slow arithmetic on scalars of two types.
            self.t += 1

    def halt(self, wanted: np.ndarray, proba: np.ndarray, decide: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Lock the open labels that are `wanted`, and at the last step all of them. Returns those locked now."""
        halting = self.due(wanted)
        if np.count_nonzero(halting):
            self.lock(halting, proba, decide(proba))
        return halting

    def alarm(self, wanted: np.ndarray, proba: np.ndarray) -> np.ndarray:
        """`halt` where a label is an alarm: one that is `wanted` is a yes, and only the last step says no."""
        return self.halt(wanted, proba, lambda _: wanted)

    def due(self, wanted: np.ndarray) -> np.ndarray:
        """The labels that `halt` is to lock. Those that only the last step halts are marked as `forced`."""
        halting = self.open & wanted
        at_end = self.t == self.last_step
        if np.count_nonzero(at_end) if at_end.ndim else at_end:  # A scalar's own truth is far quicker.
            forced = (self.open ^ halting) & at_end
            self.forced |= forced
            halting |= forced
        return halting

    def lock(self, halting: np.ndarray, proba: np.ndarray, labels: np.ndarray) -> None:
        # Sums, because a masked copy is several times slower on a mask without a pattern.
        self.proba += proba * halting
        self.steps += halting * self.t
        self.labels |= labels & halting
        self.open = self.open ^ halting
        self.done = ~np.logical_or.reduce(self.open)

    def restart(self, rows: np.ndarray, last_step: Any) -> None:
        """Begin new series in `rows` of a batch."""
        restarting = np.zeros(len(self.done), bool)
        restarting[rows] = True
        running = ~restarting
        self.open |= restarting
        self.steps *= running
        self.labels &= running
        self.proba *= running
        self.forced &= running
        self.last_step[rows] = last_step
        self.t[rows] = 0
        self.done[rows] = False

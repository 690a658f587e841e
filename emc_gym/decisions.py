"""What was decided of each label, and when."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

OPEN = np.int8(-1)


@dataclass(frozen=True, repr=False)
class Decisions:
    """The hard `labels`, the locked `proba` and the halting `steps` (from 1), each `[N, L]`.

    In a series that is still going, an open label has the label −1, the step 0 and its latest probability.

    Attributes:
        forced: True where the series' end or the horizon halted a label, not the policy.
        ids: `[N]`, which series each row is, if they came from a table.
        set_proba: `[N]`, under subset loss: the probability that all of a series' locked decisions are right.
        lengths: `[N]`, the steps that could have been read of each series. None stands for the horizon.
    """

    labels: np.ndarray
    proba: np.ndarray
    steps: np.ndarray
    horizon: int
    forced: np.ndarray | None = None
    ids: np.ndarray | None = None
    set_proba: np.ndarray | None = None
    lengths: np.ndarray | None = None

    @classmethod
    def at_steps(cls, steps: np.ndarray, horizon: int, lengths: np.ndarray | None = None) -> "Decisions":
        """For where only the halting `steps` matter, as in meeting a budget."""
        return cls(np.zeros(steps.shape, np.int8), np.zeros(steps.shape, np.float32), steps, horizon, lengths=lengths)

    @classmethod
    def stacked(
        cls, parts: Sequence["Decisions"], ids: np.ndarray | None, order: np.ndarray | slice = slice(None)
    ) -> "Decisions":
        """The rows of all `parts`, put in that `order`."""
        names = "labels", "proba", "steps", "forced"
        arrays = {name: np.vstack([getattr(part, name) for part in parts])[order] for name in names}
        for name in ("set_proba", "lengths"):
            if getattr(parts[0], name) is not None:
                arrays[name] = np.hstack([getattr(part, name) for part in parts])[order]
        return cls(horizon=parts[0].horizon, ids=ids, **arrays)

    @property
    def halted(self) -> np.ndarray:
        return self.steps > 0

    @property
    def mean_length(self) -> float:
        """The steps that a halted label could have read, on average."""
        halted = np.count_nonzero(self.steps)
        if self.lengths is None or not halted:
            return self.horizon
        return float((self.halted.T * self.lengths).sum() / halted)

    @property
    def earliness(self) -> float:
        """The share of their readings that the halted labels read; lower is earlier."""
        halted = np.count_nonzero(self.steps)
        return float(self.steps.sum() / halted / self.mean_length) if halted else np.nan

    def __repr__(self) -> str:
        return f"Decisions(shape={self.steps.shape}, earliness={self.earliness:.3f})"

"""What the ensemble asks of its members, and what it gives them to learn from."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.data import Dataset
from emc_gym.metrics import base_rates
from emc_gym.models.summary.features import RunningFeatures


class Rows(NamedTuple):
    """R readings, as a `Reader` takes them, with their running `features [R, F]` and their `steps [R]`."""

    x: np.ndarray
    owner: np.ndarray
    memory: np.ndarray
    features: np.ndarray
    steps: np.ndarray


class Member(ABC):
    """Scores readings. A score is on the scale of log-odds, and is 0 for a label that is as likely as ever."""

    n_scores = 1

    @property
    def memory_size(self) -> int:
        return 0

    @abstractmethod
    def score(self, rows: Rows, start: int, out: np.ndarray) -> None:
        """Add its scores to `out [n_scores, R, L]`, which holds zeros. Its own memory begins at column `start`."""

    @abstractmethod
    def check_fits(self, features: RunningFeatures, n_labels: int) -> None:
        """Raise a `ValueError` unless it reads only what there is. Compiled code would not notice."""

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # It never changes.


@dataclass(frozen=True, eq=False)
class Pooled(Member):
    """Another `member`'s score; and its mean, its sum over the root of their number, and its peak so far."""

    member: Member
    n_labels: int

    n_scores = 4

    @property
    def memory_size(self) -> int:
        return 1 + 2 * self.n_labels + self.member.memory_size

    def score(self, rows: Rows, start: int, out: np.ndarray) -> None:
        self.member.score(rows, start + 1 + 2 * self.n_labels, out[:1])
        _pool(rows.owner, rows.memory, start, out)

    def check_fits(self, features: RunningFeatures, n_labels: int) -> None:
        if self.n_labels != n_labels or self.member.n_scores != 1:
            raise ValueError("a pooled member does not fit the labels")
        self.member.check_fits(features, n_labels)


@kernel
def _pool(owner: np.ndarray, memory: np.ndarray, start: int, scores: np.ndarray) -> None:
    n_labels = scores.shape[2]
    for r in range(len(owner)):
        own = memory[owner[r]]
        own[start] += 1
        count = own[start]
        for label in range(n_labels):
            total = start + 1 + label
            peak = total + n_labels
            latest = scores[0, r, label]
            own[total] += latest
            own[peak] = latest if count == 1 else max(own[peak], latest)
            scores[1, r, label] = own[total] / count
            scores[2, r, label] = own[total] / np.sqrt(count)
            scores[3, r, label] = own[peak]


class CrossFitted(NamedTuple):
    """A member as it is `deployed`, and for each fold a form of it that never saw that fold's labels."""

    deployed: Member
    by_fold: list[Member]


@dataclass(frozen=True, eq=False)
class Examples:
    """Training series, with each one's `fold [N]` and the `features` that members read."""

    data: Dataset
    fold: np.ndarray
    n_folds: int
    features: RunningFeatures

    @property
    def lengths(self) -> np.ndarray:
        return self.data.last_steps(self.data.horizon)

    def subset(self, series: Any) -> Self:
        return replace(self, data=self.data.subset(series), fold=self.fold[series])

    def first(self, count: int) -> Self:
        """The series are in random order, so these are a sample."""
        return self.subset(slice(count))

    def base_rates(self, without: np.ndarray) -> np.ndarray:
        """Those of the series that are not in the mask.

        A member scores from the base rates of its own training series. Holding a fold out moves those
        against that fold's labels, which would pass for evidence that points the wrong way.
        """
        return base_rates(self.data.Y[~without])

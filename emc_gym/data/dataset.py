"""Labelled series, and their split into training, validation and test parts."""

import copy
import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from emc_gym.data import checks
from emc_gym.data.schema import Schema

if TYPE_CHECKING:
    from emc_gym.data.tasks import Task


class Split(NamedTuple):
    train: "Dataset"
    val: "Dataset"
    test: "Dataset"


class Dataset:
    """N series of M variables, each with L binary labels. Its arrays are read-only copies.

    Args:
        X: `[N, T, M]`, or a list of N arrays `[T_i, M]`. NaN means not measured.
        Y: `[N, L]` of 0 and 1. NaN means unknown.
        lengths: `[N]`, the steps of each series in a padded `X`. The padding is ignored.
        horizon: The step at which every open label halts. By default, the longest training series.
        groups: `[N]`, such as the subject of each series. `split` keeps a group on one side.
        label_names: L names.
        feature_names: M names.
        ids: `[N]`, the name of each series, as a table's id column gives it.

    Attributes:
        readings: `[steps of all series, M]`, shared with every subset, so that nothing is padded or copied.
        starts: `[N]`, the row of `readings` at which each series begins.
        task: The generator, if the series were generated.
        schema: How the series were read, if they came from a user's file or DataFrame.
    """

    def __init__(
        self,
        X: Any,
        Y: Any,
        *,
        lengths: Any = None,
        horizon: int | None = None,
        groups: Any = None,
        label_names: Iterable[str] | None = None,
        feature_names: Iterable[str] | None = None,
        ids: Any = None,
    ) -> None:
        self.readings, self.lengths = checks.flat_readings(X, lengths)
        self.starts = self.lengths.cumsum() - self.lengths
        self.Y = checks.label_matrix(Y, len(self))
        self.groups = None if groups is None else checks.group_ids(groups, len(self))
        self.label_names = checks.column_names(label_names, self.n_labels, "label")
        self.feature_names = checks.column_names(feature_names, self.n_features, "feature")
        self.ids = None if ids is None else checks.one_per_series(ids, "ids", len(self)).astype(str)
        self.task: Task | None = None
        self.schema: Schema | None = None
        self._horizon = None if horizon is None else checks.whole_number(horizon, "horizon")
        self._freeze()

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return (
            f"Dataset({len(self)} series, {self.n_features} variables, {self.n_labels} labels, horizon {self.horizon})"
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Gymnasium deep-copies an env's arguments freely, and nothing here can change.
        return self

    @property
    def n_features(self) -> int:
        return self.readings.shape[1]

    @property
    def n_labels(self) -> int:
        return self.Y.shape[1]

    @property
    def horizon(self) -> int:
        return self._horizon or int(self.lengths.max())

    @cached_property
    def X(self) -> np.ndarray:
        """`[N, T, M]`, with NaN after the end of a shorter series."""
        shape = len(self), int(self.lengths.max()), self.n_features
        if np.array_equal(self.starts, np.arange(0, len(self.readings), shape[1])) and (
            self.lengths.sum() == len(self.readings) == shape[0] * shape[1]
        ):
            return self.readings.reshape(shape)
        padded = np.full(shape, np.nan, np.float32)
        padded[np.arange(shape[1]) < self.lengths[:, None]] = self.readings[self.rows()]
        padded.flags.writeable = False
        return padded

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that a model can learn from these series."""
        digest = hashlib.sha256(repr((self, self.task)).encode())
        for array in (self.lengths, self.readings[self.rows()], self.Y):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def series(self, index: int) -> np.ndarray:
        """One series, `[T_i, M]`."""
        return self.readings[self.starts[index] :][: self.lengths[index]]

    def last_steps(self, horizon: int) -> np.ndarray:
        """The last step that each series can reach, `[N]`."""
        return np.minimum(self.lengths, horizon)

    def rows(self, horizon: int | None = None) -> np.ndarray:
        """The rows of `readings` that these series hold, in order and up to `horizon` steps of each."""
        steps = self.lengths if horizon is None else self.last_steps(horizon)
        return np.repeat(self.starts - (steps.cumsum() - steps), steps) + np.arange(steps.sum())

    def subset(self, series: Any = slice(None), labels: Any = slice(None)) -> Self:
        """The chosen series and labels, each given as indices, a mask or a slice."""
        part = copy.copy(self)
        for cached in ("X", "fingerprint"):
            vars(part).pop(cached, None)
        series = np.atleast_1d(np.arange(len(self))[series])
        labels = np.atleast_1d(np.arange(self.n_labels)[labels])
        if len(series) == 0 or len(labels) == 0:
            raise ValueError("A subset needs at least one series and one label.")
        part.starts, part.lengths = self.starts[series], self.lengths[series]
        part.Y = self.Y[np.ix_(series, labels)]
        part.groups = None if self.groups is None else self.groups[series]
        part.ids = None if self.ids is None else self.ids[series]
        part.label_names = tuple(self.label_names[label] for label in labels)
        part.task = self.task if part.label_names == self.label_names else None
        part._freeze()
        return part

    def split(self, seed: int = 0, *, grouped: bool = True) -> Split:
        """Shuffle and cut 80/10/10. All three parts get the training part's horizon.

        Whole groups go to one side unless `grouped=False`. No part is ever empty.
        """
        parts = Split(*self.divide([0.8, 0.9], seed, grouped=grouped, keep_horizon=False))
        for part in parts:
            part._horizon = parts.train.horizon
        return parts

    def divide(
        self, cuts: Sequence[float], seed: int = 0, *, grouped: bool = True, keep_horizon: bool = True
    ) -> list[Self]:
        """Shuffle the series or groups, and cut as near as they allow to the rising shares `cuts`."""
        groups = self.groups if grouped else None
        _, unit, sizes = np.unique(
            np.arange(len(self)) if groups is None else groups, return_inverse=True, return_counts=True
        )
        if len(sizes) <= len(cuts):
            units = "series" if groups is None else "groups (or grouped=False)"
            raise ValueError(f"A split needs at least {len(cuts) + 1} {units}, got {len(sizes)}.")
        order = np.random.default_rng(checks.whole_number(seed, "seed", 0)).permutation(len(sizes))
        ends, last_units = sizes[order].cumsum(), [-1]
        for i, cut in enumerate(cuts):
            nearest = np.abs(ends - int(cut * len(self))).argmin()
            last_units.append(np.clip(nearest, last_units[-1] + 1, len(sizes) - len(cuts) + i - 1))
        shuffled = np.argsort(np.argsort(order)[unit], kind="stable")
        parts = [self.subset(series) for series in np.split(shuffled, ends[last_units[1:]])]
        for part in parts:
            part._horizon = self.horizon if keep_horizon else self._horizon
        return parts

    def _freeze(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False

"""Labelled series, and their split into training, validation and test parts."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from emc_gym.cost import Cost
from emc_gym.data import checks
from emc_gym.data.frames import as_pandas, is_pandas, names_of
from emc_gym.data.matching import need_matching, positions
from emc_gym.data.series import Series
from emc_gym.data.splitting import partition

_SPLIT_CUTS = 0.8, 0.9


class Split(NamedTuple):
    train: "Dataset"
    val: "Dataset"
    test: "Dataset"


class Dataset(Series):
    """N series of M variables, each with L binary labels. Its arrays are read-only copies.

    Args:
        X, lengths, feature_names, ids: As in `Series`.
        Y: `[N, L]` of 0 and 1. NaN means unknown.
        horizon: The step at which every open label halts. By default, the longest training series.
        groups: `[N]`, such as the subject of each series. Every split keeps a group on one side.
        label_names: L names. By default the columns of `Y`, if it is a table.

    Attributes:
        task: The `Task`, if the series were generated.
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
        super().__init__(X, lengths=lengths, feature_names=feature_names, ids=ids)
        Y = as_pandas(Y)
        if label_names is None and is_pandas(Y, "DataFrame"):
            label_names = names_of(Y)
        self.Y = checks.label_matrix(Y, len(self))
        self.label_names = checks.column_names(label_names, self.n_labels, "label")
        self.groups = None if groups is None else checks.group_ids(groups, len(self))
        self.task: Any = None
        self._horizon = None if horizon is None else checks.whole_number(horizon, "horizon")
        self._freeze()

    def __repr__(self) -> str:
        return (
            f"Dataset({len(self)} series, {self.n_features} variables, {self.n_labels} labels, horizon {self.horizon})"
        )

    @property
    def n_labels(self) -> int:
        return self.Y.shape[1]

    @property
    def horizon(self) -> int:
        return self._horizon or int(self.lengths.max())

    @property
    def default_cost(self) -> Cost:
        """What an env and the benchmark use unless they are given a cost: a generated task's own, or `Cost()`."""
        return Cost() if self.task is None else self.task.cost

    @cached_property
    def fingerprint(self) -> str:
        """A hash of these series in this order, by which caches know them."""
        digest = hashlib.sha256(repr((self, self.task)).encode())
        for array in (self.lengths, self.readings[self.rows()], self.Y):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()

    def subset(self, series: Any = slice(None), labels: Any = slice(None)) -> Self:
        """The chosen series and labels, each given as indices, a mask or a slice."""
        part = super().subset(series)
        chosen = np.atleast_1d(np.arange(self.n_labels)[labels])
        if len(chosen) == 0:
            raise ValueError("A subset needs at least one label.")
        names = tuple(self.label_names[label] for label in chosen)
        if names == self.label_names:
            return part
        return part._replaced(Y=part.Y.take(chosen, axis=1), label_names=names, task=None)

    def with_labels(self, names: Sequence[str]) -> Self:
        """With these labels in this order."""
        if not need_matching(names, self.label_names, "label"):
            return self
        return self.subset(labels=positions(names, self.label_names))

    def with_groups(self, groups: Any) -> Self:
        """With these groups `[N]`, or with none."""
        return self._replaced(groups=None if groups is None else checks.group_ids(groups, len(self)))

    def with_horizon(self, horizon: int) -> Self:
        return self._replaced(_horizon=checks.whole_number(horizon, "horizon"))

    def joined(self, other: "Dataset") -> "Dataset":
        """These series and then the `other` ones, for tuning: without names, and only as far as this horizon."""
        parts = self, other
        readings = np.concatenate([part.readings[part.rows(self.horizon)] for part in parts])
        lengths = np.concatenate([part.last_steps(self.horizon) for part in parts])
        groups = None
        if self.groups is not None:
            # A series without a group is a group of its own.
            theirs = [f"series {i}" for i in range(len(other))] if other.groups is None else other.groups
            groups = np.concatenate((self.groups.astype(str), np.asarray(theirs, str)))
        Y = np.concatenate((self.Y, other.Y))
        return Dataset(Series.from_rows(readings, lengths), Y, horizon=self.horizon, groups=groups)

    def split(self, seed: int = 0, *, grouped: bool = True) -> Split:
        """Shuffle and cut 80/10/10. All three parts get the training part's horizon, and none is empty.

        With `grouped=False` the groups are dropped first, so no later split keeps them whole either.
        """
        data = self if grouped else self.with_groups(None)
        train, val, test = data.divide(_SPLIT_CUTS, seed, keep_horizon=False)
        return Split(*(part.with_horizon(train.horizon) for part in (train, val, test)))

    def divide(self, cuts: Sequence[float], seed: int = 0, *, keep_horizon: bool = True) -> list[Self]:
        """Shuffle the series or groups, and cut as near as they allow to the rising shares `cuts`."""
        data = self.with_horizon(self.horizon) if keep_horizon else self
        return [data.subset(series) for series in partition(len(self), self.groups, cuts, seed)]

    def _rows_of_each(self, chosen: np.ndarray) -> dict[str, Any]:
        groups = None if self.groups is None else self.groups[chosen]
        return super()._rows_of_each(chosen) | {"Y": self.Y[chosen], "groups": groups}

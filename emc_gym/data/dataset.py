"""Labelled series, and their split into training, validation and test parts."""

import hashlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from emc_gym.cost import Cost
from emc_gym.data import checks
from emc_gym.data.classes import classes_of, is_flat, one_hot
from emc_gym.data.copies import copy_units
from emc_gym.data.frames import as_pandas, is_pandas, names_of
from emc_gym.data.matching import key, listing, need_matching, positions
from emc_gym.data.schema import IN_TIME
from emc_gym.data.series import Series
from emc_gym.data.splitting import partition, partition_in_time, units

_SPLIT_CUTS = 0.8, 0.9
_LEAD_SHARE = 0.25


class Split(NamedTuple):
    train: "Dataset"
    val: "Dataset"
    test: "Dataset"


class Dataset(Series):
    """N series of M variables, each with L binary labels. Its arrays are read-only copies.

    Args:
        X, lengths, feature_names, ids: As in `Series`.
        Y: `[N, L]` of 0 and 1, or `[N]` of mutually exclusive classes. NaN means unknown.
        onsets: `[N, L]`, the step (from 1) at which each positive label's event happens, which may lie past the
            series' end, and NaN for the other labels. With them a label is an alarm, which must come by that step.
        lead: With `onsets`, a model learns whether the event comes within this many steps. By default, a quarter
            of the median onset.
        horizon: The step at which every open label halts. By default, the longest training series. With `onsets`
            every series is read to its end, and the horizon is only the unit of time.
        groups: `[N]`, such as the subject of each series. Every split keeps a group on one side.
        label_names: L names. By default the columns of `Y`, if it is a table.
        classes: L values, to say that the columns of a `Y [N, L]` are those classes.

    Attributes:
        classes: If the labels are classes, the value that each stands for; otherwise None. A 1-D `Y` of
            0 and 1 is one label.
        task: The `Task`, if the series were generated.
    """

    def __init__(
        self,
        X: Any,
        Y: Any,
        *,
        onsets: Any = None,
        lead: int | None = None,
        lengths: Any = None,
        horizon: int | None = None,
        groups: Any = None,
        label_names: Iterable[str] | None = None,
        feature_names: Iterable[str] | None = None,
        ids: Any = None,
        classes: Any = None,
    ) -> None:
        super().__init__(X, lengths=lengths, feature_names=feature_names, ids=ids)
        Y = as_pandas(Y)
        if label_names is None and is_pandas(Y, "DataFrame"):
            label_names = names_of(Y)
        if is_flat(Y) and classes is None and (found := classes_of(Y)).tolist() != [0, 1]:
            classes = found
        if is_flat(Y) and classes is not None:
            Y = one_hot(Y, np.asarray(classes))
        self.Y = checks.label_matrix(Y, len(self))
        self.classes = None if classes is None else _checked_classes(classes, self.Y)
        self.onsets = None if onsets is None else self._checked_onsets(onsets)
        self._lead = None if lead is None else self._checked_lead(lead)
        if label_names is None:
            label_names = self.classes
        self.label_names = checks.column_names(label_names, self.n_labels, "label")
        self.groups = None if groups is None else checks.group_ids(groups, len(self))
        self.task: Any = None
        self._horizon = None if horizon is None else checks.horizon_for(horizon, self.lengths)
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
        if self._horizon and self.onsets is None:
            return self._horizon
        return max(self._horizon or 0, int(self.lengths.max()))

    @cached_property
    def lead(self) -> int | None:
        """How many steps ahead an event is foreseen; None without onsets."""
        if self.onsets is None:
            return None
        events = self.onsets[~np.isnan(self.onsets)]
        usual = np.median(events if len(events) else self.lengths)
        return self._lead or max(round(_LEAD_SHARE * usual), 1)

    @property
    def step_limit(self) -> int | None:
        """The last step that is ever read: the horizon, or None with onsets."""
        return self.horizon if self.onsets is None else None

    @property
    def exclusive(self) -> bool:
        """Whether the labels are classes, of which a series has one."""
        return self.classes is not None

    @cached_property
    def units(self) -> np.ndarray:
        """`[N]`, what no split parts, counted from 0: each series' group, or else itself and its copies."""
        return copy_units(self) if self.groups is None else units(len(self), self.groups)

    @property
    def default_cost(self) -> Cost:
        """What an env and the benchmark use unless they are given a cost: a generated task's own, or `Cost()`."""
        if self.task is not None:
            return self.task.cost
        return Cost(loss="class" if self.exclusive else "hamming")

    def check_loss(self, cost: Cost) -> None:
        if cost.loss == "class" and not self.exclusive:
            raise ValueError('loss="class" needs mutually exclusive classes: give the labels as a 1-D y.')
        if self.onsets is not None and cost.couples_labels:
            raise ValueError("With onsets each label is an alarm of its own, so no loss or delay can be shared.")

    @cached_property
    def fingerprint(self) -> str:
        """A hash of these series in this order, by which caches know them."""
        digest = hashlib.sha256(repr((self, self.task) + ("classes",) * self.exclusive).encode())
        for array in (self.lengths, self.readings[self.rows()], self.Y):
            digest.update(np.ascontiguousarray(array).data)
        if self.onsets is not None:
            digest.update(np.append(np.nan_to_num(self.onsets), self.lead or 0).tobytes())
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
        onsets = None if part.onsets is None else part.onsets.take(chosen, axis=1)
        return part._replaced(Y=part.Y.take(chosen, axis=1), onsets=onsets, label_names=names, classes=None, task=None)

    def with_labels(self, names: Sequence[str]) -> Self:
        """With these labels in this order."""
        if self.exclusive and tuple(names) != self.label_names:
            return self.with_classes(names)
        if not need_matching(names, self.label_names, "label"):
            return self
        return self.subset(labels=positions(names, self.label_names))

    def with_classes(self, classes: Any) -> Self:
        """With these classes in this order. A series of any other class is of none of them."""
        if self.onsets is not None:
            raise ValueError("These series have onsets, so their labels cannot be read as classes.")
        names = checks.column_names(classes, len(classes), "label")
        own = self.label_names if self.classes is None else checks.column_names(self.classes, self.n_labels, "label")
        same = np.array([[key(ours) == key(theirs) for theirs in names] for ours in own])
        if not (self.exclusive or same.any()):
            raise ValueError(f"The classes are {listing(names)}, but these series have the labels {listing(own)}.")
        Y = (self.Y @ same).astype(np.float32)
        return self._replaced(Y=Y, label_names=names, classes=_checked_classes(classes, Y))

    def with_groups(self, groups: Any) -> Self:
        """With these groups `[N]`, or with none."""
        return self._replaced(groups=None if groups is None else checks.group_ids(groups, len(self)))

    def with_onsets(self, onsets: Any) -> Self:
        """With these onsets `[N, L]`, or with none."""
        return self._replaced(onsets=None if onsets is None else self._checked_onsets(onsets))

    def with_lead(self, lead: int) -> Self:
        return self._replaced(_lead=self._checked_lead(lead))

    def before_onsets(self) -> Self:
        """Each series as far as it can still warn of some label: up to its last onset, if all labels have one."""
        assert self.onsets is not None
        last = np.where(self.Y == 0, np.inf, np.nan_to_num(self.onsets, nan=1)).max(1)
        return self._replaced(lengths=np.minimum(self.lengths, last).astype(np.int64))

    def comes_soon(self, index: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """`[R, L]`, whether the event comes within `lead` after `steps [R]` of series `index [R]`. NaN once past."""
        assert self.onsets is not None
        ahead = self.onsets[index] - steps[:, None]
        return np.where(np.isnan(self.Y[index]) | (ahead < 0), np.nan, ahead <= self.lead).astype(np.float32)

    def prefixes(self, index: np.ndarray, steps: np.ndarray) -> Self:
        """The series `index` cut after `steps`, with `comes_soon` as their labels: examples for any classifier."""
        return self.subset(index)._replaced(lengths=steps, Y=self.comes_soon(index, steps), onsets=None)

    def with_horizon(self, horizon: int) -> Self:
        return self._replaced(_horizon=checks.whole_number(horizon, "horizon"))

    def joined(self, other: "Dataset") -> "Dataset":
        """These series and then the `other` ones, for tuning: without names, and only as far as they are read."""
        if (self.onsets is None) != (other.onsets is None):
            raise ValueError("Some of these series have onsets and others have none. Give onsets for all of them.")
        parts = self, other
        readings = np.concatenate([part.readings[part.rows(self.step_limit)] for part in parts])
        lengths = np.concatenate([part.last_steps(self.step_limit) for part in parts])
        groups = None
        if self.groups is not None:
            # A series without a group is a group of its own.
            theirs = [f"series {i}" for i in range(len(other))] if other.groups is None else other.groups
            groups = np.concatenate((self.groups.astype(str), np.asarray(theirs, str)))
        Y = np.concatenate((self.Y, other.Y))
        onsets = None if self.onsets is None or other.onsets is None else np.concatenate((self.onsets, other.onsets))
        series = Series.from_rows(readings, lengths)
        return Dataset(
            series, Y, onsets=onsets, lead=self.lead, horizon=self.horizon, groups=groups, classes=self.classes
        )

    def split(self, seed: int = 0, *, grouped: bool = True, in_time: bool | None = None) -> Split:
        """Shuffle and cut 80/10/10. All three parts get the training part's horizon, and none is empty.

        With `grouped=False` the groups are dropped first, so no later split keeps them whole either.
        `in_time` is as in `divide`.
        """
        data = self if grouped else self.with_groups(None)
        train, val, test = data.divide(_SPLIT_CUTS, seed, keep_horizon=False, in_time=in_time)
        return Split(*(part.with_horizon(train.horizon) for part in (train, val, test)))

    def divide(
        self, cuts: Sequence[float], seed: int = 0, *, keep_horizon: bool = True, in_time: bool | None = None
    ) -> list[Self]:
        """Shuffle the series or groups, and cut as near as they allow to the rising shares `cuts`.

        Args:
            in_time: Cut in the order in which the series begin, whatever their groups. Series without times are
                taken to be in that order. By default, true of a single recording, or if `load` was told so.
        """
        data = self.with_horizon(self.horizon) if keep_horizon else self
        if in_time or (in_time is None and self.schema is not None and self.schema.split == IN_TIME):
            begins = self.starts if self.times is None else self.times[self.starts]
            return [data.subset(series) for series in partition_in_time(begins, cuts)]
        return [
            data.subset(series) for series in partition(len(self), self._groups_to_split(len(cuts) + 1), cuts, seed)
        ]

    def _checked_onsets(self, onsets: Any) -> np.ndarray:
        if self.exclusive:
            raise ValueError("Classes have no onsets. Give Y as a column of 0 and 1 for each kind of event.")
        return checks.onset_matrix(as_pandas(onsets), self.Y)

    def _checked_lead(self, lead: int) -> int:
        if self.onsets is None:
            raise ValueError("lead is how far ahead an event is foreseen, but these series have no onsets.")
        return checks.horizon_for(lead, self.lengths, "lead")

    def _groups_to_split(self, n_parts: int) -> np.ndarray | None:
        if self.groups is not None:
            return self.groups
        return self.units if self.units.max() + 1 >= n_parts else None

    def _rows_of_each(self, chosen: np.ndarray) -> dict[str, Any]:
        groups = None if self.groups is None else self.groups[chosen]
        onsets = None if self.onsets is None else self.onsets[chosen]
        return super()._rows_of_each(chosen) | {"Y": self.Y[chosen], "onsets": onsets, "groups": groups}


def _checked_classes(classes: Any, Y: np.ndarray) -> np.ndarray:
    values = np.array(list(classes))
    if values.shape != Y.shape[1:] or len(values) < 2:
        raise ValueError(f"classes needs a value for each of at least 2 columns of Y, which has {Y.shape[1]}.")
    invalid = (np.nansum(Y, axis=1) > 1) | (np.isnan(Y).any(1) != np.isnan(Y).all(1))
    if invalid.any():
        raise ValueError(f"Y[{invalid.argmax()}] is neither one of the classes nor wholly unknown.")
    return values

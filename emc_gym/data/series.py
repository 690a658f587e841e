"""Series of unequal length, without labels. Nothing else knows how they lie in memory."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from emc_gym.data import checks
from emc_gym.data.matching import ABSENT, need_matching, positions
from emc_gym.data.precision import narrowed
from emc_gym.data.schema import Schema
from emc_gym.data.unpadding import end_to_end


class Series:
    """N series of M variables. Its arrays are read-only copies.

    Args:
        X: `[N, T, M]`, a list of N arrays or DataFrames `[T_i, M]`, or other `Series`. NaN means not measured.
        lengths: `[N]`, the steps of each series in a padded `X`. Without them, if `X` is an array or a list
            of equally long series, a series ends at its last step with a reading.
        feature_names: M names.
        ids: `[N]`, the name of each series, as a table's id column gives it.
        dtype: That of the readings of a new `X`. By default float32, unless a variable changes too finely for it.

    Attributes:
        readings: `[rows, M]`, a row for each step. Subsets share it, so that nothing is padded or copied.
        starts: `[N]`, the row of `readings` at which each series begins.
        times: `[rows]`, when each step was complete, if the series came from a table.
        schema: How the series were read, if they came from a user's file or DataFrame.
    """

    def __init__(
        self,
        X: Any,
        *,
        lengths: Any = None,
        feature_names: Iterable[str] | None = None,
        ids: Any = None,
        dtype: np.dtype | None = None,
    ) -> None:
        if isinstance(X, Series) and lengths is not None:
            raise ValueError("These series know their lengths, so leave lengths out.")
        source = X if isinstance(X, Series) else _checked(X, lengths, dtype)
        self.readings: np.ndarray = source.readings
        self.starts: np.ndarray = source.starts
        self.lengths: np.ndarray = source.lengths
        self.times: np.ndarray | None = source.times
        self.schema: Schema | None = source.schema
        self.feature_names: tuple[str, ...] = source.feature_names
        self.ids: np.ndarray | None = source.ids
        if feature_names is not None:
            self.feature_names = checks.column_names(feature_names, self.n_features, "feature")
        if ids is not None:
            self.ids = checks.one_per_series(ids, "ids", len(self)).astype(str)
        self._freeze()

    @staticmethod
    def from_rows(
        readings: np.ndarray,
        lengths: np.ndarray,
        *,
        feature_names: Iterable[str] | None = None,
        ids: Any = None,
        times: np.ndarray | None = None,
    ) -> "Series":
        """Series that lie end to end already. Nothing is checked or copied, and a length may be 0."""
        series = Series.__new__(Series)
        series.readings = readings
        series.starts = starts_of(lengths)
        series.lengths = lengths
        series.times = times
        series.schema = None
        series.feature_names = checks.column_names(feature_names, readings.shape[1], "feature")
        series.ids = None if ids is None else np.asarray(ids, str)
        return series

    def __len__(self) -> int:
        return len(self.lengths)

    def __repr__(self) -> str:
        return f"Series({len(self)} series, {self.n_features} variables)"

    def __getitem__(self, chosen: Any) -> Self:
        """`subset`. With `shape`, it lets scikit-learn's cross-validation split whole series."""
        if np.isscalar(chosen):
            raise TypeError("Pick one series' readings with series(i), or several series with subset(rows).")
        return self.subset(chosen)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        # Gymnasium deep-copies an env's arguments freely, and nothing here can change.
        return self

    @property
    def n_features(self) -> int:
        return self.readings.shape[1]

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of `X`."""
        return len(self), int(self.lengths.max()), self.n_features

    @cached_property
    def X(self) -> np.ndarray:
        """`[N, T, M]`, with NaN after the end of a shorter series."""
        n_series, n_steps, _ = self.shape
        fills_the_rectangle = self.lengths.sum() == len(self.readings) == n_series * n_steps
        if fills_the_rectangle and np.array_equal(self.starts, starts_of(self.lengths)):
            return self.readings.reshape(self.shape)
        padded = np.full(self.shape, np.nan, self.readings.dtype)
        padded[np.arange(n_steps) < self.lengths[:, None]] = self.readings[self.rows()]
        padded.flags.writeable = False
        return padded

    def series(self, index: int) -> np.ndarray:
        """One series, `[T_i, M]`."""
        start = self.starts[index]
        return self.readings[start : start + self.lengths[index]]

    def last_steps(self, horizon: int | None) -> np.ndarray:
        """The last step that each series can reach, `[N]`."""
        return self.lengths if horizon is None else np.minimum(self.lengths, horizon)

    def row(self, index: Any, step: Any) -> Any:
        """The row of `readings` that holds `step` (from 1) of series `index`. The two broadcast."""
        return self._before_start[index] + step

    def places(self, horizon: int | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The series and the step (from 1) of every reading up to `horizon`, in order."""
        lengths = self.last_steps(horizon)
        index = np.repeat(np.arange(len(self)), lengths)
        return index, np.arange(1, len(index) + 1) - starts_of(lengths)[index]

    def rows(self, horizon: int | None = None) -> np.ndarray:
        """The rows of `readings` that these series hold, in order and up to `horizon` steps of each."""
        return self.row(*self.places(horizon))

    def walk(self, horizon: int | None) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """Each step from 1, the series that reach it, and their readings.

        The longest series come first, so those still running are always the leading rows of the step before.
        """
        lengths = self.last_steps(horizon)
        running = np.argsort(-lengths, kind="stable")
        for step in range(1, lengths.max() + 1):
            running = running[lengths[running] >= step]
            yield step, running, self.readings.take(self.row(running, step), axis=0)

    def subset(self, series: Any = slice(None)) -> Self:
        """The chosen series, given as indices, a mask or a slice."""
        chosen = np.atleast_1d(np.arange(len(self))[series])
        if len(chosen) == 0:
            raise ValueError("A subset needs at least one series.")
        return self._replaced(**self._rows_of_each(chosen))

    def with_variables(self, names: Sequence[str]) -> Self:
        """With these variables in this order. One that an event log never mentions was not measured."""
        if not need_matching(names, self.feature_names, "feature"):
            return self
        from_event_log = bool(self.schema and self.schema.variable)
        columns = np.array(positions(names, self.feature_names, optional=from_event_log))
        rows = self.rows()
        return self._replaced(
            readings=np.where(columns == ABSENT, np.float32("nan"), self.readings[np.ix_(rows, columns)]),
            starts=starts_of(self.lengths),
            times=None if self.times is None else self.times[rows],
            feature_names=tuple(names),
        )

    @cached_property
    def _before_start(self) -> np.ndarray:
        return self.starts - 1

    def _rows_of_each(self, chosen: np.ndarray) -> dict[str, Any]:
        """The `chosen` rows of each attribute that has a row for each series."""
        return {
            "starts": self.starts[chosen],
            "lengths": self.lengths[chosen],
            "ids": None if self.ids is None else self.ids[chosen],
        }

    def _replaced(self, **attributes: Any) -> Self:
        """A copy with other attributes, and without what was cached from the old ones."""
        other = copy.copy(self)
        for name in vars(self):
            if isinstance(getattr(type(self), name, None), cached_property):
                delattr(other, name)
        vars(other).update(attributes)
        other._freeze()
        return other

    def _freeze(self) -> None:
        for value in vars(self).values():
            if isinstance(value, np.ndarray):
                value.flags.writeable = False


def starts_of(lengths: np.ndarray) -> np.ndarray:
    """The first row of each of some series that lie end to end."""
    return lengths.cumsum() - lengths


def _checked(X: Any, lengths: Any, dtype: np.dtype | None) -> Series:
    readings, lengths, names = end_to_end(X, lengths)
    readings = narrowed(readings, dtype)
    series = Series.from_rows(readings, lengths, feature_names=names)
    if np.isinf(readings).any():
        row, variable = np.argwhere(np.isinf(readings))[0]
        index, step = series.places()
        raise ValueError(
            f"X[{index[row]}][{step[row] - 1}, {variable}] is infinite or too large for float32. "
            "Use NaN for a reading that was not measured."
        )
    return series

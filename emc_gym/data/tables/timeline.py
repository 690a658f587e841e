"""The step of every row: sorting and binning. No step holds a reading from after its end."""

import numpy as np
import pandas as pd

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.schema import Schema
from emc_gym.data.tables.parsing import ParsedRows
from emc_gym.data.tables.times import step_length

_LAST_BIN = 1 << 59  # Far beyond any horizon, and small enough for sums of steps not to overflow.
_TIME_ROUNDING = 2 * np.finfo(float).eps  # As a share of the time.
_STEP_ROUNDING = 1e-9  # As a share of the step.


class Timeline:
    """`rows` sorted by id and time, each with its step, counted from 0 along the whole of its id's recording.

    Args:
        origins: For each id that is being continued, the time at which its bins begin. NaN for any other.
        earlier_steps: For each id, the steps before these rows. Bins do not need them.

    Attributes:
        steps: For each row, its step.
        first_rows, origins: For each id, where its rows begin, and when its bins do.
        steps_begun: For each id, its steps up to and including that of its last row.
    """

    def __init__(
        self,
        rows: ParsedRows,
        schema: Schema,
        origins: np.ndarray | None = None,
        earlier_steps: np.ndarray | None = None,
    ) -> None:
        self.schema = schema
        self.rows = rows = _sorted(rows)
        if rows.variable_codes is None:  # Events may share a time.
            _check_duplicates(rows)
        n_ids = len(rows.ids)
        bounds = np.searchsorted(rows.id_codes, np.arange(n_ids + 1, dtype=rows.id_codes.dtype))
        self.first_rows = bounds[:-1]
        counts = np.diff(bounds)
        has_rows = counts > 0

        self.origins = np.zeros(n_ids)
        if schema.origin == "first":
            self.origins[has_rows] = rows.times[self.first_rows[has_rows]]
        if origins is not None:
            self.origins = np.where(np.isnan(origins), self.origins, origins)

        earlier_rows = np.zeros(n_ids, int) if earlier_steps is None else earlier_steps * schema.average
        self._rows_so_far = earlier_rows + counts
        if schema.step is None:
            rows_before = np.arange(len(rows)) + np.repeat(earlier_rows - self.first_rows, counts)
            self.steps = rows_before // schema.average
        else:
            self.steps = self._bins(np.repeat(self.origins, counts), step_length(schema.step))

        last_rows = bounds[1:] - 1
        self.steps_begun = np.zeros(n_ids, np.int64)
        self.steps_begun[has_rows] = self.steps[last_rows[has_rows]] + 1

    def steps_complete(self, horizon: int | None = None) -> np.ndarray:
        """For each id, the steps that later rows cannot change. The `horizon`'s step counts as soon as it has begun."""
        if self.schema.step is None:
            complete = self._rows_so_far // self.schema.average
        else:
            complete = np.maximum(self.steps_begun - 1, 0)
        if horizon is None:
            return complete
        begun_in_series = self.steps_begun
        if self.schema.window:
            begun_in_series = (self.steps_begun - 1) % self.schema.window + 1
        return np.where(begun_in_series == horizon, self.steps_begun, complete)

    def _bins(self, origins: np.ndarray, length: float) -> np.ndarray:
        times = self.rows.times
        # Rounding must not move a reading at the very start of a step into the step before: 0.3 / 0.1 is below 3.
        slack = np.maximum(np.abs(times), np.abs(origins)) * _TIME_ROUNDING
        bins = np.floor((times - origins + slack) / length + _STEP_ROUNDING)
        if self.schema.origin == "zero" and bins.min(initial=0) < 0:
            where = self.rows.locate(bins.argmin())
            raise OptionError(f"{where}: the time is before 0, where steps begin (", Option("origin", "zero"), ").")
        return bins.clip(-1, _LAST_BIN).astype(np.int64)


def falling_rows(values: np.ndarray, id_codes: np.ndarray) -> np.ndarray:
    """The rows whose value is below that of the row before, within the same id."""
    same_id = id_codes[1:] == id_codes[:-1]
    return np.flatnonzero(same_id & (values[1:] < values[:-1])) + 1


def _sorted(rows: ParsedRows) -> ParsedRows:
    ids_in_order = (rows.id_codes[1:] >= rows.id_codes[:-1]).all()
    if ids_in_order and not len(falling_rows(rows.times, rows.id_codes)):
        return rows
    # One whole number for each id and time sorts several times as fast as the two do with `lexsort`.
    time_ranks, different_times = pd.factorize(rows.times, sort=True)
    return rows.take(np.argsort(rows.id_codes.astype(np.int64) * len(different_times) + time_ranks))


def _check_duplicates(rows: ParsedRows) -> None:
    same_as_next = (rows.id_codes[1:] == rows.id_codes[:-1]) & (rows.times[1:] == rows.times[:-1])
    if not same_as_next.any():
        return
    row = same_as_next.argmax()
    first, second = sorted([row, row + 1], key=lambda each: rows.addresses[each])
    problem = f"{rows.locate(second)} is a duplicate: id {rows.id_of(row)!r} has the same time in {rows.locate(first)}."
    options = (Option("variable"), " and ", Option("value"))
    raise OptionError(problem, " Remove one or, for an event log, give ", *options, ".")

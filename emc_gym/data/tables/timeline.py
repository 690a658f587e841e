"""The step of every row of a whole table. No step holds a reading from after its end."""

from typing import Any

import numpy as np

from emc_gym.data.errors import MessagePart, Option, OptionError
from emc_gym.data.schema import FIRST, ZERO, Schema
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.times import step_length

BEFORE_ZERO: tuple[MessagePart, ...] = (": the time is before 0, where steps begin (", Option("origin", ZERO), ").")
_LAST_BIN = 1 << 59  # Far beyond any horizon, and small enough for sums of steps not to overflow.
_ROWS_AT_ONCE = 1 << 16  # Their arithmetic stays in the processor's cache.
_TIME_ROUNDING = float(np.finfo(float).eps)  # As a share of the time.
_STEP_ROUNDING = 1e-9  # As a share of the step.


def steps_since(origin: Any, time: Any, length: float) -> Any:
    """Of numbers or of arrays. Rounded down, it is the bin of that time, from 0."""
    # Rounding must not move a reading at the very start of a step into the step before: 0.3 / 0.1 is below 3.
    slack = (abs(time) + abs(origin)) * _TIME_ROUNDING
    return (time - origin + slack) / length + _STEP_ROUNDING


class Timeline:
    """`rows`, sorted by id and time, each with its step, counted from 0 along the whole of its id's recording.

    Attributes:
        steps: For each row, its step.
        first_rows, origins: For each id, where its rows begin, and when its bins do.
        steps_begun: For each id, its steps up to and including that of its last row.
    """

    def __init__(self, rows: ParsedRows, schema: Schema) -> None:
        self.schema = schema
        self.rows = rows
        n_ids = len(rows.ids)
        bounds = np.searchsorted(rows.id_codes, np.arange(n_ids + 1, dtype=rows.id_codes.dtype))
        self.first_rows = bounds[:-1]
        self._counts = np.diff(bounds)
        has_rows = self._counts > 0

        self.origins = np.zeros(n_ids) if rows.origins is None else rows.origins
        if schema.origin == FIRST:
            self.origins[has_rows] = rows.times[self.first_rows[has_rows]]
        if schema.step is None:
            self.steps = np.arange(len(rows))
            self.steps -= np.repeat(self.first_rows, self._counts)
            self.steps //= schema.average
        else:
            self.steps = self._bins(step_length(schema.step))

        last_rows = bounds[1:] - 1
        self.steps_begun = np.zeros(n_ids, np.int64)
        self.steps_begun[has_rows] = self.steps[last_rows[has_rows]] + 1

    def steps_complete(self, horizon: int | None = None) -> np.ndarray:
        """For each id, the steps that later rows cannot change. The `horizon`'s step counts as soon as it has begun."""
        if self.schema.step is None:
            complete = self._counts // self.schema.average
        else:
            complete = np.maximum(self.steps_begun - 1, 0)
        if horizon is None:
            return complete
        begun_in_series = self.steps_begun
        if self.schema.window:
            begun_in_series = (self.steps_begun - 1) % self.schema.window + 1
        return np.where(begun_in_series == horizon, self.steps_begun, complete)

    def longest_gap(self) -> float:
        """The longest time between two rows of an id."""
        same_id = self.rows.id_codes[1:] == self.rows.id_codes[:-1]
        return float(np.diff(self.rows.times).max(where=same_id, initial=0))

    def places(self, id_codes: np.ndarray, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For times that are sorted by id: the id's last row by each one's step, or −1 if none, and that step.

        Where steps are rows, a time belongs to the last row that is not later. After an id's last row, further
        ones are taken to come at the usual pace.
        """
        rows = np.full(len(times), -1)
        if not len(times):
            return rows, rows
        step = self.schema.step
        wanted = times
        known = self.rows.times
        if step is not None:
            wanted = np.floor(steps_since(self.origins[id_codes], times, step_length(step))).clip(-1, _LAST_BIN)
            wanted = wanted.astype(np.int64)
            known = self.steps
        for own in np.split(np.arange(len(times)), np.flatnonzero(np.diff(id_codes)) + 1):
            code = id_codes[own[0]]
            first = self.first_rows[code]
            n_before = np.searchsorted(known[first : first + self._counts[code]], wanted[own], "right")
            rows[own] = np.where(n_before > 0, first + n_before - 1, -1)
        if step is not None:
            return rows, wanted
        positions = rows - self.first_rows[id_codes]
        after_last = (rows >= 0) & (positions == self._counts[id_codes] - 1)
        beyond = steps_since(self.rows.times[rows[after_last]], times[after_last], self._usual_gap())
        positions[after_last] += np.floor(beyond).clip(0, _LAST_BIN).astype(np.int64)
        return rows, positions // self.schema.average

    def _usual_gap(self) -> float:
        gaps = np.diff(self.rows.times)[np.diff(self.rows.id_codes) == 0]
        return float(np.median(gaps[gaps > 0])) if gaps.any() else np.inf

    def _bins(self, length: float) -> np.ndarray:
        rows = self.rows
        bins = np.empty(len(rows), np.int64)
        for start in range(0, len(rows), _ROWS_AT_ONCE):
            some = slice(start, start + _ROWS_AT_ONCE)
            exact = steps_since(self.origins[rows.id_codes[some]], rows.times[some], length)
            bins[some] = np.floor(exact).clip(-1, _LAST_BIN)
        if bins.min(initial=0) < 0:
            raise OptionError(rows.locate(bins.argmin()), *BEFORE_ZERO)
        return bins

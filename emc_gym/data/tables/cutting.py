"""From a timeline to series: whole recordings, or windows of them."""

from typing import NamedTuple

import numpy as np

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.precision import narrowed
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series, starts_of
from emc_gym.data.tables.cells import MOST_VALUES
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.timeline import Timeline
from emc_gym.data.tables.times import step_length
from emc_gym.data.tables.totals import Totals, as_readings

MOST_STEPS = 100_000
_VALUES_AT_ONCE = 1 << 16  # Their totals stay in the processor's cache.


class Segments(NamedTuple):
    """The S series in a timeline: each id's recording, each of its windows that has a row, or its parts between events.

    Attributes:
        id_codes: `[S]`, the id to which each belongs.
        first_rows: `[S]`, where its rows begin in the timeline.
        first_steps: `[S]`, the step of its recording at which it begins.
        stops: `[S]`, the step before which it ends, unless its recording ends sooner.
    """

    names: list[str]
    id_codes: np.ndarray
    first_rows: np.ndarray
    first_steps: np.ndarray
    stops: np.ndarray

    def holding(self, rows: np.ndarray) -> np.ndarray:
        """The segment of each of these rows of the timeline."""
        return np.searchsorted(self.first_rows, rows, "right") - 1


def window_name(recording: str, index: int) -> str:
    return f"{recording}#{index + 1}"


def recording_of(name: str) -> str:
    """From a `window_name`."""
    return name.rpartition("#")[0]


def find_segments(timeline: Timeline) -> Segments:
    rows = timeline.rows
    window = timeline.schema.window
    if not window:
        n_ids = len(rows.ids)
        return Segments(
            rows.ids, np.arange(n_ids), timeline.first_rows, np.zeros(n_ids, np.int64), timeline.steps_begun
        )
    window_of_row = timeline.steps // window
    begins_id = np.diff(rows.id_codes, prepend=-1) != 0
    begins_window = np.diff(window_of_row, prepend=-1) != 0
    first_rows = np.flatnonzero(begins_id | begins_window)
    id_codes = rows.id_codes[first_rows]
    windows = window_of_row[first_rows]
    names = [window_name(rows.ids[code], index) for code, index in zip(id_codes, windows, strict=True)]
    return Segments(names, id_codes, first_rows, windows * window, (windows + 1) * window)


def restarting_segments(timeline: Timeline, restarts: np.ndarray) -> Segments:
    """Each recording, cut before each of the rows `restarts`. The parts are named as windows are."""
    rows = timeline.rows
    n_ids = len(rows.ids)
    id_codes = np.append(np.arange(n_ids), rows.id_codes[restarts])
    order = np.argsort(id_codes, kind="stable")
    id_codes = id_codes[order]
    first_rows = np.append(timeline.first_rows, restarts)[order]
    first_steps = np.append(np.zeros(n_ids, np.int64), timeline.steps[restarts])[order]
    stops = timeline.steps_begun[id_codes]
    stops[np.flatnonzero(order >= n_ids) - 1] = timeline.steps[restarts - 1] + 1
    numbers = np.arange(len(id_codes)) - np.searchsorted(id_codes, id_codes)
    names = [window_name(rows.ids[code], number) for code, number in zip(id_codes, numbers, strict=True)]
    return Segments(names, id_codes, first_rows, first_steps, stops)


def cut_series(
    timeline: Timeline, segments: Segments, stop: np.ndarray, horizon: int | None, dtype: np.dtype | None = None
) -> Series:
    """A series for each segment, with each id's steps up to `stop` and none beyond a series' `horizon`.

    A series may be left with no step. A step's time is that of its last row, or the end of its bin.
    """
    schema = timeline.schema
    lengths = np.maximum(np.minimum(stop[segments.id_codes], segments.stops) - segments.first_steps, 0)
    if horizon:
        lengths = np.minimum(lengths, horizon)
    _check_size(lengths, segments.names, schema)
    n_steps = int(lengths.sum())
    # For each segment, what turns a step of its recording into a row of the readings.
    shifts = starts_of(lengths) - segments.first_steps

    rows_in_segment = np.diff(segments.first_rows, append=len(timeline.rows))
    rows = timeline.rows
    steps = timeline.steps
    ends = segments.first_steps + lengths
    if (ends < timeline.steps_begun[segments.id_codes]).any():
        within = steps < np.repeat(ends, rows_in_segment)
        rows_in_segment = np.diff(np.searchsorted(np.flatnonzero(within), segments.first_rows), append=within.sum())
        rows = rows.without(~within)
        steps = steps[within]
    if schema.step is None and schema.average == 1:
        values = rows.values
        times = rows.times
    else:
        targets = np.repeat(shifts, rows_in_segment)
        targets += steps
        values = _combined(rows, targets, n_steps, schema)
        if schema.step is None:
            times = rows.times[np.diff(targets, append=-1) != 0]
        else:
            bins = np.arange(n_steps) - np.repeat(shifts, lengths)
            times = np.repeat(timeline.origins[segments.id_codes], lengths) + (bins + 1) * step_length(schema.step)
    static = np.repeat(rows.static[segments.id_codes], lengths, axis=0)
    readings = narrowed(as_readings(values, static), dtype)
    return Series.from_rows(readings, lengths, feature_names=schema.features, ids=segments.names, times=times)


def _combined(rows: ParsedRows, targets: np.ndarray, n_steps: int, schema: Schema) -> np.ndarray:
    adding = Totals(schema)
    values = np.empty((n_steps, adding.width))
    at_once = _VALUES_AT_ONCE // adding.width + 1
    for start in range(0, n_steps, at_once):
        stop = min(start + at_once, n_steps)
        own = slice(*np.searchsorted(targets, [start, stop]))
        totals = adding.zeros(stop - start)
        adding.add(totals, targets[own] - start, rows.take(own))
        values[start:stop] = adding.values(totals)
    return values


def _check_size(lengths: np.ndarray, names: list[str], schema: Schema) -> None:
    """Refuse bins that would make too many steps, before any is made."""
    n_values = lengths.sum(dtype=float) * len(schema.features)
    if schema.step is not None and (lengths.max(initial=0) > MOST_STEPS or n_values > MOST_VALUES):
        problem = (
            f" would make {n_values:,.0f} values, and {lengths.max():,} steps of series "
            f"{names[lengths.argmax()]!r}; the limits are {MOST_VALUES:,} and {MOST_STEPS:,}."
        )
        remedies = (" Give a longer ", Option("step"), ", or a ", Option("horizon"), ".")
        raise OptionError(Option("step", schema.step), problem, *remedies)

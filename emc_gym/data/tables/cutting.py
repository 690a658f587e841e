"""From a timeline to series: whole recordings, or windows of them."""

from typing import NamedTuple

import numpy as np

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series
from emc_gym.data.tables.parsing import ParsedRows
from emc_gym.data.tables.timeline import Timeline
from emc_gym.data.tables.times import step_length

MOST_STEPS = 100_000
MOST_VALUES = 250_000_000


class Segments(NamedTuple):
    """The S series in a timeline: each id's recording, or each window of one that has a row.

    Attributes:
        id_codes: `[S]`, the id to which each belongs.
        first_rows: `[S]`, where its rows begin in the timeline.
        first_steps: `[S]`, the step of its recording at which it begins.
    """

    names: list[str]
    id_codes: np.ndarray
    first_rows: np.ndarray
    first_steps: np.ndarray


def find_segments(timeline: Timeline) -> Segments:
    rows = timeline.rows
    window = timeline.schema.window
    if not window:
        n_ids = len(rows.ids)
        return Segments(rows.ids, np.arange(n_ids), timeline.first_rows, np.zeros(n_ids, np.int64))
    window_of_row = timeline.steps // window
    begins_id = np.diff(rows.id_codes, prepend=-1) != 0
    begins_window = np.diff(window_of_row, prepend=-1) != 0
    first_rows = np.flatnonzero(begins_id | begins_window)
    id_codes = rows.id_codes[first_rows]
    windows = window_of_row[first_rows]
    names = [f"{rows.ids[code]}#{number}" for code, number in zip(id_codes, windows + 1, strict=True)]
    return Segments(names, id_codes, first_rows, windows * window)


def cut_series(timeline: Timeline, stop: np.ndarray, horizon: int | None, start: np.ndarray | None = None) -> Series:
    """A series for each segment, with each id's steps from `start` up to `stop` and none beyond a series' `horizon`.

    A series may be left with no step. A step's time is that of its last row, or the end of its bin.
    """
    schema = timeline.schema
    segments = find_segments(timeline)
    begin = segments.first_steps
    if start is not None:
        begin = np.maximum(begin, start[segments.id_codes])
    end = stop[segments.id_codes]
    for limit in (schema.window, horizon):
        if limit:
            end = np.minimum(end, segments.first_steps + limit)
    series = _empty_series(np.maximum(end - begin, 0), segments.names, schema)
    assert series.times is not None

    rows, targets = _rows_within(series, timeline, segments, begin)
    if schema.step is None and schema.average == 1:
        series.readings[:] = rows.values
    else:
        _average_into(series.readings, targets, rows)
    if schema.step is None:
        ends_step = np.diff(targets, append=-1) != 0
        series.times[:] = rows.times[ends_step]
    else:
        index, step = series.places()
        origins = timeline.origins[segments.id_codes]
        series.times[:] = origins[index] + (begin[index] + step) * step_length(schema.step)
    return series


def _empty_series(lengths: np.ndarray, names: list[str], schema: Schema) -> Series:
    """Room for these steps, unless bins would make too many."""
    n_values = lengths.sum(dtype=float) * len(schema.variables)
    if schema.step is not None and (lengths.max(initial=0) > MOST_STEPS or n_values > MOST_VALUES):
        problem = (
            f" would make {n_values:,.0f} values, and {lengths.max():,} steps of series "
            f"{names[lengths.argmax()]!r}; the limits are {MOST_VALUES:,} and {MOST_STEPS:,}."
        )
        remedies = (" Give a longer ", Option("step"), ", or a ", Option("horizon"), ".")
        raise OptionError(Option("step", schema.step), problem, *remedies)
    readings = np.empty((lengths.sum(), len(schema.variables)), np.float32)
    return Series.from_rows(readings, lengths, feature_names=schema.variables, ids=names, times=np.empty(len(readings)))


def _rows_within(
    series: Series, timeline: Timeline, segments: Segments, begin: np.ndarray
) -> tuple[ParsedRows, np.ndarray]:
    """The timeline's rows that fall in the series, and for each the row of `series.readings` that it goes to."""
    rows = timeline.rows
    rows_in_segment = np.diff(segments.first_rows, append=len(rows))
    index = np.repeat(np.arange(len(series)), rows_in_segment)
    step = timeline.steps - begin[index] + 1
    targets = series.row(index, step)
    within = (step >= 1) & (step <= series.lengths[index])
    if within.all():
        return rows, targets
    return rows.take(np.flatnonzero(within)), targets[within]


def _average_into(readings: np.ndarray, targets: np.ndarray, rows: ParsedRows) -> None:
    """Give each cell of `readings` the mean of the measured values that fall in it, or NaN."""
    n_variables = readings.shape[1]
    columns = np.arange(n_variables) if rows.variable_codes is None else rows.variable_codes[:, None]
    measured = ~np.isnan(rows.values)
    cells = (targets[:, None] * n_variables + columns)[measured]
    sums = np.bincount(cells, rows.values[measured], minlength=readings.size)
    counts = np.bincount(cells, minlength=readings.size)
    with np.errstate(invalid="ignore"):  # 0 / 0 is NaN.
        np.divide(sums, counts, out=readings.reshape(-1), casting="same_kind")

"""From timelines to the steps of series and windows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emc_gym.data.tables.threads import each
from emc_gym.data.tables.timeline import ENDLESS, Timeline
from emc_gym.data.tables.times import step_length

MOST_STEPS = 100_000
MOST_VALUES = 250_000_000
_BLOCK_VALUES = 1 << 16


class Steps(NamedTuple):
    """A run of steps for each of S series, end to end.

    Attributes:
        lengths: `[S]`, which may be 0.
        times: When each step is complete: its last row's time, or the end of its bin.
    """

    names: list[str]
    lengths: np.ndarray
    readings: np.ndarray
    times: np.ndarray


class Cut:
    """Each id's steps from `start` up to `stop`, as series, and no further than `horizon` into any series.

    A series is all of an id's steps, or each window of them that has a row.

    Attributes:
        heads: `[S]`, the first of each series' rows in the timeline.
        owner: `[S]`, each series' place among the timeline's ids.
    """

    def __init__(
        self, line: Timeline, stop: np.ndarray, start: np.ndarray | int = 0, horizon: int | None = None
    ) -> None:
        self.line, rows, window = line, line.rows, line.schema.window
        if window:
            number = line.step // window
            self.heads = np.flatnonzero(np.diff(rows.owner, prepend=-1) | np.diff(number, prepend=0))
            self.owner, base = rows.owner[self.heads], number[self.heads] * window
            self.names = [f"{rows.ids[i]}#{n + 1}" for i, n in zip(self.owner, number[self.heads], strict=True)]
        else:
            self.owner, base, self.names = np.arange(len(rows.ids), dtype=rows.owner.dtype), 0, rows.ids
            self.heads = np.searchsorted(rows.owner, self.owner)
        self._begin = np.maximum(base, np.broadcast_to(start, len(rows.ids))[self.owner])
        self._end = np.minimum(base + min(window or ENDLESS, horizon or ENDLESS), stop[self.owner])
        self.lengths = np.maximum(self._end - self._begin, 0)

    def fill(self, readings: np.ndarray, times: np.ndarray) -> None:
        line, rows, schema = self.line, self.line.rows, self.line.schema
        sizes = np.diff(self.heads, append=len(rows))
        shift = self.lengths.cumsum() - self.lengths - self._begin
        slots = line.step + shift.repeat(sizes)
        kept = (line.step >= self._begin.repeat(sizes)) & (line.step < self._end.repeat(sizes))
        if not kept.all():
            rows, slots = rows[np.flatnonzero(kept)], slots[kept]
        if schema.step is None and schema.average == 1:
            readings[:], times[:] = rows.values, rows.times
            return
        if schema.step is None:
            times[:] = rows.times[np.diff(slots, append=-1) != 0]
        else:
            ends = np.arange(1, len(times) + 1) - shift.repeat(self.lengths)
            times[:] = line.anchors[self.owner].repeat(self.lengths) + ends * step_length(schema.step)[0]
        width = readings.shape[1]
        for first in range(
            0, len(readings), size := _BLOCK_VALUES // width + 1
        ):  # So that the sums need little memory.
            inside = slice(*np.searchsorted(slots, [first, first + size]))
            columns = np.arange(width) if rows.variable is None else rows.variable[inside, None]
            _average((slots[inside, None] - first) * width + columns, rows.values[inside], readings[first:][:size])


def gather(cuts: Sequence[Cut]) -> Steps:
    """The readings of these cuts, unless they would be too many."""
    names, schema = [name for cut in cuts for name in cut.names], cuts[0].line.schema
    lengths = np.concatenate([cut.lengths for cut in cuts])
    values = lengths.sum(dtype=float) * len(schema.variables)
    if schema.step is not None and (lengths.max(initial=0) > MOST_STEPS or values > MOST_VALUES):
        raise ValueError(
            f"--step {schema.step} would make {values:,.0f} values, and {lengths.max():,} steps of series "
            f"{names[lengths.argmax()]!r}; the limits are {MOST_VALUES:,} and {MOST_STEPS:,}. "
            "Give a longer --step, or a --horizon."
        )
    readings, times = np.empty((lengths.sum(), len(schema.variables)), np.float32), np.empty(lengths.sum())
    ends = np.cumsum([cut.lengths.sum() for cut in cuts])[:-1]
    each(lambda job: Cut.fill(*job), zip(cuts, np.split(readings, ends), np.split(times, ends), strict=True))
    return Steps(names, lengths, readings, times)


def _average(cells: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Give each cell of `out` the mean of its measured values, or NaN."""
    measured = ~np.isnan(values)
    cells, values = cells[measured], values[measured]
    out.fill(np.nan)
    out.reshape(-1)[cells] = np.bincount(cells, values)[cells] / np.bincount(cells)[cells]

"""The step of every row: sorting and binning. No step holds a reading from after its end."""

from dataclasses import replace

import numpy as np

from emc_gym.data.schema import Schema
from emc_gym.data.tables.rows import Rows
from emc_gym.data.tables.threads import each
from emc_gym.data.tables.times import step_length

ENDLESS = 1 << 60
_PART_ROWS = 1 << 16


def by_owner(owner: np.ndarray) -> np.ndarray:
    """A stable argsort. Packed with their positions, the values sort several times as fast."""
    packed = np.left_shift(owner, 32, dtype=np.int64)
    packed |= np.arange(len(owner), dtype=np.uint32)
    packed.sort()
    packed &= 0xFFFFFFFF
    return packed


def falls(values: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """The rows whose value is below that of their owner's row before."""
    return np.flatnonzero((values[1:] < values[:-1]) & (owner[1:] == owner[:-1])) + 1


class Timeline:
    """`rows` sorted by id and time, each with its `step`, counted from 0 along the whole of its id's recording.

    Args:
        anchors: For each id that is being continued, its time of origin (with bins) or else its count of earlier
            rows. NaN for one that begins here.

    Attributes:
        begun: For each id, its steps up to and including that of its last row.
    """

    def __init__(self, rows: Rows, schema: Schema, anchors: np.ndarray | float = np.nan) -> None:
        if (rows.owner[1:] < rows.owner[:-1]).any() or len(falls(rows.times, rows.owner)):
            by_time = np.argsort(rows.times)
            rows = rows[by_time[by_owner(rows.owner[by_time])]]
        self.rows, self.schema = rows, schema
        self._check_repeats()
        bounds = np.searchsorted(rows.owner, np.arange(len(rows.ids) + 1, dtype=rows.owner.dtype))
        self._counts = np.diff(bounds)
        filled = self._counts > 0
        self.anchors, self.begun = np.zeros(len(rows.ids)), np.zeros(len(rows.ids), np.int64)
        if schema.origin == "first":
            self.anchors[filled] = rows.times[bounds[:-1][filled]]
        self.anchors = np.where(np.isnan(anchors), self.anchors, anchors)
        if schema.step is None:
            offsets = self.anchors.astype(np.int64) - bounds[:-1]
            self.step = (np.arange(len(rows)) + offsets.repeat(self._counts)) // schema.average
        else:
            self.step = self._bins(step_length(schema.step)[0])
        self.begun[filled] = self.step[bounds[1:][filled] - 1] + 1

    def complete(self, horizon: int | None = None) -> np.ndarray:
        """For each id, the steps that later rows cannot change. The `horizon`'s step counts as soon as it has begun."""
        whole = np.maximum(self.begun - 1, 0)
        if self.schema.step is None:
            whole = (self.anchors.astype(np.int64) + self._counts) // self.schema.average
        return np.where((self.begun - 1) % (self.schema.window or ENDLESS) + 1 == horizon, self.begun, whole)

    def _bins(self, length: float) -> np.ndarray:
        times, origins = self.rows.times, self.anchors.repeat(self._counts)
        # Rounding must not move a reading at the very start of a step into the step before: 0.3 / 0.1 is below 3.
        slack = np.maximum(np.abs(times), np.abs(origins)) * 2**-51
        steps = np.floor((times - origins + slack) / length + 1e-9)
        if self.schema.origin == "zero" and steps.min(initial=0) < 0:
            raise ValueError(f"{self.rows.place(steps.argmin())}: the time is before 0, where steps begin (--origin).")
        return steps.clip(-1, ENDLESS // 2).astype(np.int64)

    def _check_repeats(self) -> None:
        rows = self.rows
        if rows.variable is not None:
            return
        if (repeats := (rows.times[1:] == rows.times[:-1]) & (rows.owner[1:] == rows.owner[:-1])).any():
            row = repeats.argmax()
            first, second = sorted([row, row + 1], key=rows.addresses.__getitem__)
            raise ValueError(
                f"{rows.place(second)} is a duplicate: id {rows.ids[rows.owner[row]]!r} has the same time in "
                f"{rows.place(first)}. Remove one or, for an event log, give --variable and --value."
            )


def timelines(rows: Rows, schema: Schema) -> list[Timeline]:
    """A timeline for each run of ids, so that the work on each stays in the processor's cache."""
    order, owner = None, rows.owner
    if (owner[1:] < owner[:-1]).any():
        order, owner = by_owner(owner), np.sort(owner)
        rows = replace(rows, values=np.ascontiguousarray(rows.values))  # Whole rows are quicker to pick.
    firsts = np.unique([0, *owner[::_PART_ROWS], len(rows.ids)]).astype(owner.dtype)
    bounds = np.searchsorted(owner, firsts)

    def timeline(i: int) -> Timeline:
        inside = slice(bounds[i], bounds[i + 1])
        part = rows[inside if order is None else order[inside]]
        return Timeline(replace(part, ids=rows.ids[firsts[i] : firsts[i + 1]], owner=part.owner - firsts[i]), schema)

    return each(timeline, range(len(firsts) - 1))

"""Steps from rows that keep arriving."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emc_gym.data.series import Series
from emc_gym.data.tables.cutting import cut_series
from emc_gym.data.tables.parsing import ParsedRows, Parser
from emc_gym.data.tables.table import RawTable, Sheet
from emc_gym.data.tables.timeline import Timeline, falling_rows

_NO_ROWS = np.array([], int)


class _Tail(NamedTuple):
    """All that is kept of an id.

    Attributes:
        rows: Those of its latest step, before which it had `earlier_steps`.
        origin: When its bins begin; NaN until that is settled.
        steps_given: How many of its steps have been handed out.
    """

    rows: ParsedRows
    earlier_steps: int = 0
    origin: float = np.nan
    steps_given: int = 0


class LiveSteps:
    """Gives each step once, as soon as no later row can change it. Each id's steps must arrive in order.

    The steps come as `Series` that hold only what is new of each series, which may be nothing.
    """

    def __init__(self, parser: Parser, horizon: int) -> None:
        self._parser = parser
        self._horizon = horizon
        self._tails: dict[str, _Tail] = {}

    def add(self, sheet: Sheet) -> Iterator[Series]:
        """The steps that these rows complete. Those before a faulty row are given before it is reported."""
        table = RawTable([sheet])
        self._parser.check_columns(table)
        if not len(table):
            return
        try:
            yield self._advance(self._parser.parse(table))
        except ValueError:
            if len(sheet) == 1:
                raise
            # Nothing has been kept of these rows, so each half can be tried on its own, down to the faulty row.
            middle = len(sheet) // 2
            yield from self.add(sheet[:middle])
            yield from self.add(sheet[middle:])

    def close(self) -> Iterator[Series]:
        """At the end of the input, the last step of each series that has reached the horizon."""
        if self._tails:
            any_rows = next(iter(self._tails.values())).rows
            yield self._advance(replace(any_rows.take(_NO_ROWS), ids=list(self._tails)), closing=True)

    def _advance(self, new: ParsedRows, closing: bool = False) -> Series:
        no_tail = _Tail(new.take(_NO_ROWS))
        tails = [self._tails.get(name, no_tail) for name in new.ids]
        timeline = self._continued(tails, new)
        _check_order(timeline)
        complete = timeline.steps_complete(self._horizon if closing else None)
        given = np.array([tail.steps_given for tail in tails])
        series = cut_series(timeline, stop=complete, horizon=self._horizon, start=given)
        self._keep_tails(timeline, complete)
        return series

    def _continued(self, tails: list[_Tail], new: ParsedRows) -> Timeline:
        """The timeline of the new rows, with the tail of each of their ids."""
        rows = new.preceded_by([tail.rows for tail in tails])
        # A tail's codes date from the batch that it came in.
        tail_codes = np.repeat(np.arange(len(tails)), [len(tail.rows) for tail in tails])
        rows.id_codes[: len(tail_codes)] = tail_codes
        origins = np.array([tail.origin for tail in tails])
        earlier_steps = np.array([tail.earlier_steps for tail in tails])
        return Timeline(rows, self._parser.schema, origins, earlier_steps)

    def _keep_tails(self, timeline: Timeline, complete: np.ndarray) -> None:
        rows = timeline.rows
        earlier_steps = np.maximum(timeline.steps_begun - 1, 0)
        latest = np.flatnonzero(timeline.steps == earlier_steps[rows.id_codes])
        bounds = np.searchsorted(rows.id_codes[latest], np.arange(len(rows.ids) + 1))
        # Until a step is complete, an earlier row may still move the origin.
        origins = np.where(complete > 0, timeline.origins, np.nan)
        nameless = replace(rows, ids=[])  # So that a tail does not keep the other ids of its batch.
        for code, name in enumerate(rows.ids):
            own_rows = nameless.take(latest[bounds[code] : bounds[code + 1]])
            self._tails[name] = _Tail(own_rows, earlier_steps[code], origins[code], complete[code])


def _check_order(timeline: Timeline) -> None:
    """Each id's rows must have arrived in order of time. Within a bin, any order will do."""
    rows = timeline.rows
    progress = timeline.steps if timeline.schema.step else rows.times
    as_arrived = np.lexsort([rows.addresses, rows.id_codes])
    late = as_arrived[falling_rows(progress[as_arrived], rows.id_codes)]
    if len(late):
        row = late[rows.addresses[late].argmin()]
        raise ValueError(
            f"{rows.locate(row)} is out of order: id {rows.id_of(row)!r} has already reached a later step. "
            "A pipe needs each series in order of time; a file may be in any order."
        )

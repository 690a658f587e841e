"""Steps from rows that keep arriving."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emc_gym.data.tables.rows import Parser, Rows
from emc_gym.data.tables.steps import Cut, Steps, gather
from emc_gym.data.tables.table import Sheet, Table
from emc_gym.data.tables.timeline import Timeline, falls


class _Tail(NamedTuple):
    """All that is kept of an id: the rows of its latest step, its `Timeline` anchor, and the steps already given."""

    rows: Rows
    anchor: float
    given: int


class LiveSteps:
    """Gives each step once, as soon as no later row can change it. Each id's steps must arrive in order."""

    def __init__(self, parser: Parser, horizon: int) -> None:
        self._parser, self._horizon = parser, horizon
        self._tails: dict[str, _Tail] = {}

    def add(self, sheet: Sheet) -> Iterator[Steps]:
        """The steps that these rows complete. Those before a faulty row are given before it is reported."""
        table = Table([sheet])
        self._parser.check(table)
        try:
            if len(table):
                yield self._advance(self._parser(table))
        except ValueError:
            if len(sheet.rows) == 1:
                raise
            for half in sheet.halves():
                yield from self.add(half)

    def close(self) -> Iterator[Steps]:
        """At the end of the input, the last step of each series that has reached the horizon."""
        if tails := list(self._tails.values()):
            yield self._advance(replace(tails[0].rows[:0], ids=list(self._tails)), closing=True)

    def _advance(self, new: Rows, closing: bool = False) -> Steps:
        schema, none = self._parser.schema, _Tail(new[:0], np.nan, 0)
        tails = [self._tails.get(name, none) for name in new.ids]
        rows = new.after([tail.rows for tail in tails])
        held = np.repeat(np.arange(len(tails)), [len(tail.rows) for tail in tails])
        rows.owner[: len(held)] = held
        line = Timeline(rows, schema, np.array([tail.anchor for tail in tails]))
        _check_order(line)
        given = line.complete(self._horizon if closing else None)
        steps = gather([Cut(line, given, np.array([tail.given for tail in tails]), self._horizon)])

        latest = np.flatnonzero(line.step == line.begun[line.rows.owner] - 1)
        bounds = np.searchsorted(line.rows.owner[latest], np.arange(len(tails) + 1))
        # Until a step is complete, an earlier row may still move the origin.
        anchors = np.where(given, line.anchors if schema.step else (line.begun - 1) * schema.average, np.nan)
        bare = replace(line.rows, ids=[])  # So that a tail does not keep the other ids of its block.
        for i, name in enumerate(new.ids):
            self._tails[name] = _Tail(bare[latest[bounds[i] : bounds[i + 1]]], anchors[i], given[i])
        return steps


def _check_order(line: Timeline) -> None:
    """Within a bin, any order will do."""
    rows = line.rows
    arrival = np.lexsort([rows.addresses, rows.owner])
    if len(late := arrival[falls((line.step if line.schema.step else rows.times)[arrival], rows.owner)]):
        row = late[rows.addresses[late].argmin()]
        raise ValueError(
            f"{rows.place(row)} is out of order: id {rows.ids[rows.owner[row]]!r} has already reached a later step. "
            "A pipe needs each series in order of time; a file may be in any order."
        )

"""Parsing rows as they arrive. A faulty one is reported and skipped."""

from typing import NamedTuple

import numpy as np

from emc_gym.data.errors import Option, OptionError, Report
from emc_gym.data.matching import ABSENT, key
from emc_gym.data.tables.numbers import NO, NOT_MEASURED
from emc_gym.data.tables.ordering import drops_repeats
from emc_gym.data.tables.parsing import Parser, event_columns
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.sources import file_names
from emc_gym.data.tables.table import Categories, RawTable, Sheet, as_text

_NOT_THE_END = {*NOT_MEASURED, *NO, "0", "0.0", "0,0"}


class LiveRows(NamedTuple):
    """Each of the `rows` has an entry of its own among their ids, static values and origins.

    Attributes:
        are_readings: False for a row that only shows that its id is there, or has ended.
        digests: By which a repeat is known; None if the same row may well come twice.
        in_event: 1 for a row in which an event is under way, NaN if that is unknown, and otherwise 0.
    """

    rows: ParsedRows
    are_readings: np.ndarray
    are_ends: np.ndarray
    digests: np.ndarray | None
    in_event: np.ndarray


class LiveParser:
    """
    Args:
        end: The column, or the event, that marks a series' last row.
        skip: Told of each row that cannot be read.
    """

    def __init__(self, parser: Parser, end: str | None, skip: Report) -> None:
        self._parser = parser
        self._end = end
        self._skip = skip
        self._checked_names: list[str] | None = None
        if end is not None:
            parser.expect(end)

    def parse(self, sheet: Sheet) -> LiveRows | None:
        """None if no row is left. What is wrong with the whole sheet, such as a missing column, is raised."""
        table = RawTable([sheet])
        self._check_columns(table)
        while len(table):
            try:
                return self._parse(table)
            except OptionError:
                if table.refusal is None:
                    raise
                for error in table.errors(table.refusal):
                    self._skip(error)
                table = RawTable([table.sheets[0].without(table.refusal.bad)])
        return None

    def _check_columns(self, table: RawTable) -> None:
        if table.names == self._checked_names:
            return
        self._parser.check_columns(table)
        if self._end is not None and not event_columns(table, self._parser.schema):
            table.require([self._end], " It was given as ", Option("end"), ".")
        self._checked_names = table.names

    def _parse(self, table: RawTable) -> LiveRows:
        rows = self._parser.parse(table, Categories(self._ids(table), np.arange(len(table))))
        are_ends = self._ends(table)
        if rows.feature_codes is not None:
            are_readings = rows.feature_codes != ABSENT
        elif self._end is None:
            are_readings = ~are_ends
        else:  # A last row with nothing measured is only a mark.
            are_readings = ~(are_ends & np.isnan(rows.values).all(axis=1))
        digests = rows.digests() if drops_repeats(rows, self._parser.schema) else None
        says = self._parser.events_among(table)
        return LiveRows(rows, are_readings, are_ends, digests, np.zeros(len(rows)) if says is None else says)

    def _ids(self, table: RawTable) -> list[str]:
        column = self._parser.id_column(table)
        if column is None:
            return file_names([table.source]) * len(table)
        ids = as_text(table.column(column)).to_pylist()
        if "" in ids:
            table.required_categories(column, "an id")
        return ids

    def _ends(self, table: RawTable) -> np.ndarray:
        if self._end is None:
            return np.zeros(len(table), bool)
        events = event_columns(table, self._parser.schema)
        if events and not table.find(self._end):
            names, codes = table.categories(events.variable)
            return np.array([key(name) == key(self._end) for name in names])[codes]
        texts, codes = table.categories(self._end)
        return np.array([key(text) not in _NOT_THE_END for text in texts])[codes]

"""The one parser of readings: from a table's cells to ids, times and numbers."""

import string
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from emc_gym.data.errors import MessagePart, Option, OptionError
from emc_gym.data.matching import ABSENT, key, listing
from emc_gym.data.schema import ZERO, Schema
from emc_gym.data.tables.cells import CellReader
from emc_gym.data.tables.dated import KnownEvents
from emc_gym.data.tables.header import Layout
from emc_gym.data.tables.labels import in_event
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.sources import file_names
from emc_gym.data.tables.static import StaticTable, one_for_each, read_column
from emc_gym.data.tables.table import Categories, RawTable
from emc_gym.data.tables.times import TimeKind, step_length

_MOST_UNKNOWN_EVENTS = 1000  # That are remembered, so that each is named only once.
EVENTS_UNTOLD: tuple[MessagePart, ...] = (
    "the model starts a recording afresh after each event, but these rows do not say when one happens, ",
    "so each id gets one alarm at most. Add the labels' columns, or give a table of the events with ",
    Option("labels"),
    ".",
)


class EventColumns(NamedTuple):
    variable: str
    value: str | None


def layout_of(schema: Schema) -> Layout:
    """How a table of readings is opened."""
    id_column = "id" if schema.id is None else schema.id
    names = [id_column, schema.time, schema.variable or "variable", schema.value or "value", *schema.variables]
    return Layout([name for name in names if name], schema.encoding, schema.time, columns=schema.columns)


def event_columns(table: RawTable, schema: Schema) -> EventColumns | None:
    """The variable and value columns, if the table is an event log. It needs no values if its variable was named."""
    if not schema.variable and table.find(*schema.variables):
        return None
    variable = table.find(schema.variable, "variable", "parameter")
    value = table.find(schema.value, "value")
    if variable and (value or (schema.variable and not schema.value)):
        return EventColumns(variable, value)
    return None


def read_ids(table: RawTable, column: str | None) -> Categories:
    """The ids, with `s2` before `s10`. Without a column, they are the files' names."""
    names, codes = unsorted_ids(table, column)
    order = sorted(range(len(names)), key=lambda code: _natural_key(names[code]))
    ranks = np.argsort(order).astype(np.int32)
    return Categories([names[code] for code in order], ranks.take(codes))


def unsorted_ids(table: RawTable, column: str | None) -> Categories:
    if column:
        return table.required_categories(column, "an id")
    names = file_names([sheet.source for sheet in table.sheets])
    return Categories(names, np.repeat(np.arange(len(names)), [len(sheet) for sheet in table.sheets]))


class Parser:
    """Reads the tables of one source by a settled schema.

    Args:
        decimal, dates: What the user says of this source. The schema's only settle cells that it leaves in doubt.
        joined: Tables with a row for each id. A static variable that none of them has is a column of the readings.
        dated: A table of events, after each of which a recording starts afresh.

    Attributes:
        events: The names that an event log has had, by their `key`.
        events_untold: The recordings should start afresh after events, but nothing says when those happen.
    """

    def __init__(
        self,
        schema: Schema,
        decimal: str | None = None,
        dates: str | None = None,
        joined: Sequence[RawTable] = (),
        dated: RawTable | None = None,
    ) -> None:
        self.schema = schema
        self.cells = CellReader(schema, decimal, dates)
        self.numbers = self.cells.numbers
        self.times = self.cells.times
        self.events: dict[str, str] = {}
        self.known_events: KnownEvents | None = None
        if dated is not None:
            self.known_events = KnownEvents(dated, schema, CellReader(schema, decimal, dates).times)
        self.events_untold = False
        self._named: set[str] = set()
        self._variables = {key(name): position for position, name in enumerate(schema.variables)}
        widths = [len(schema.features_of([name])) for name in schema.variables]
        self._first_features = np.cumsum([0, *widths[:-1]], dtype=np.int32)
        self._counted = [position for position, name in enumerate(schema.variables) if name in schema.counted]

        by_id = [*schema.static_columns, *filter(None, [schema.origin_column])]
        self.joined: list[StaticTable] = []
        self._table_of: dict[str, StaticTable | None] = dict.fromkeys(by_id)
        for table in joined:
            if names := [name for name in by_id if self._table_of[name] is None and table.find(name)]:
                self.joined.append(StaticTable(table, names, schema, CellReader(schema, decimal, dates)))
                self._table_of |= dict.fromkeys(names, self.joined[-1])
        if schema.step is not None:
            step_length(schema.step)  # It refuses what is no step at all.

    def check_columns(self, table: RawTable) -> None:
        """Name the columns that are missing."""
        schema = self.schema
        if schema.id:
            table.require([schema.id], " Name yours with ", Option("id"), ".")
        table.require([schema.time], " Name yours with ", Option("time"), ".")
        not_joined = [name for name, joined in self._table_of.items() if joined is None]
        table.require(not_joined, " Give a table that has it for each id, with ", Option("static"), ".")
        if event_columns(table, schema):
            if schema.step is None:
                problem = f"{table.source} is an event log, which needs a step to be trained with: "
                raise OptionError(problem, Option("step", "1h"), ", say.")
            return
        if schema.variable and (schema.counts() or not table.find(*schema.variables)):
            options = (Option("variable"), " and ", Option("value"))
            table.require([schema.variable, *filter(None, [schema.value])], " Name yours with ", *options, ".")
        table.require(schema.variables)

    def id_column(self, table: RawTable) -> str | None:
        return self.schema.id or table.find("id")

    def parse(self, table: RawTable, ids: Categories) -> ParsedRows:
        """The rows of a table that has some, whose columns have been checked and which has these `ids`."""
        schema = self.schema
        events = event_columns(table, schema)
        value_columns = [events.value] if events else schema.variables
        numeric = [name for name in value_columns if name and not self.cells.is_categorical(name)]
        self.numbers.learn_mark(table, [schema.time, *numeric])
        times = self.times.read(table, schema.time)
        self._check_step(table)
        if self.known_events is not None:
            self.known_events.check_kind(self.times.kind)

        feature_codes = None
        if events is None:
            values = self.cells.values(table, schema.variables)
        else:
            values, feature_codes = self._read_events(table, events)
        columns = [self._for_each_id(table, name, ids) for name in schema.static_columns]
        static = np.hstack(columns) if columns else np.zeros((len(ids.texts), 0))
        origins = self._for_each_id(table, schema.origin_column, ids)[:, 0] if schema.origin_column else None
        positions = np.arange(len(times), dtype=np.uint32)
        return ParsedRows(ids.texts, ids.codes, times, values, feature_codes, positions, table.locator, static, origins)

    def events_among(self, table: RawTable) -> np.ndarray | None:
        """Whether each new row is `in_event`, if the recordings start afresh after events and the rows tell."""
        if not self.schema.restarts:
            return None
        says = in_event(table, self.schema)
        self.events_untold = says is None and self.known_events is None
        return says

    def expect(self, event: str) -> None:
        """It is no variable, but needs no note."""
        self._named.add(key(event))

    def state(self) -> dict[str, Any]:
        """What the rows so far have shown, as values that JSON can hold."""
        return {
            "mark": self.numbers.mark,
            "separates_thousands": self.numbers.separates_thousands,
            "kind": self.times.kind,
            "order": self.times.order,
            "events": self.events,
            "named": sorted(self._named),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """Go on from a `state`. What the user says of the source still holds."""
        self.numbers.mark = self.numbers.mark or state["mark"]
        self.numbers.separates_thousands |= state["separates_thousands"]
        self.times.kind = state["kind"] and TimeKind(state["kind"])
        self.times.order = self.times.order or state["order"]
        self.events = state["events"]
        self._named.update(state["named"])

    def new_notes(self) -> list[str]:
        """What has turned up since the last call that the schema does not know, lest a misspelt name go unseen."""
        notes = []
        ignored = [
            name for each, name in self.events.items() if each not in self._variables and each not in self._named
        ]
        if ignored:
            notes.append(f"ignoring {listing(ignored)}, which the model does not know.")
            self._named.update(map(key, ignored))
        for cells in (self.cells, *(table.cells for table in self.joined)):
            for name, values in cells.unseen.items():
                if key(name) not in self._named:
                    notes.append(f"{name!r} has values that training never saw, such as {listing(values)}.")
                    self._named.add(key(name))
        return notes

    def last_notes(self) -> list[str]:
        """What an event log that has ended never measured. Events that are only counted need not occur."""
        schema = self.schema
        absent = [name for name in schema.variables if key(name) not in self.events and name not in schema.counted]
        return [f"no event measures {listing(absent)}."] if self.events and absent else []

    def _read_events(self, table: RawTable, columns: EventColumns) -> tuple[np.ndarray, np.ndarray]:
        """Each event's value `[R, 1]` and feature. One without a value, or with a category for it, counts 1."""
        names, codes = table.required_categories(columns.variable, "a variable's name")
        positions = np.array([self._variables.get(key(name), ABSENT) for name in names])
        for name, position in sorted(zip(names, positions, strict=True)):
            if position != ABSENT or len(self.events) < _MOST_UNKNOWN_EVENTS:
                self.events[key(name)] = name
        feature_codes = np.where(positions == ABSENT, ABSENT, self._first_features[positions]).take(codes)
        if columns.value is None:
            return np.ones((len(codes), 1)), feature_codes

        worded = [each for each in set(positions) - {ABSENT} if self.cells.is_categorical(self.schema.variables[each])]
        is_count = np.isin(positions, [*self._counted, *worded])
        no_number = is_count | (positions == ABSENT)
        skip = no_number[codes] if no_number.any() else None
        values = self.numbers.read(table, [columns.value], self.schema.missing, skip)
        if is_count.any():
            values = np.where(is_count[codes, None], 1.0, values)
        for position in worded:
            is_own = (positions == position)[codes]
            texts, text_codes = Categories.of(table.column(columns.value).filter(pa.array(is_own)))
            offsets = self.cells.positions(self.schema.variables[position], texts)[text_codes]
            feature_codes[is_own] += np.maximum(offsets, 0)
            values[is_own, 0] = offsets >= 0  # A blank or an unseen value counts for none of the known ones.
        return values, feature_codes

    def _for_each_id(self, table: RawTable, name: str, ids: Categories) -> np.ndarray:
        """`[ids, features]` of a static variable, or `[ids, 1]` of origins."""
        joined = self._table_of[name]
        if joined is None:
            return one_for_each(table, name, read_column(self.cells, table, name, self.schema), ids.codes, ids.texts)
        kind = joined.cells.times.kind
        if name == self.schema.origin_column and kind is not self.times.kind:
            raise ValueError(f"{joined.source}: {name!r} holds {kind}s, but the times are {self.times.kind}s.")
        return joined.values(name, joined.codes(ids.texts))

    def _check_step(self, table: RawTable) -> None:
        if self.schema.step is not None:
            self.times.check_unit(table.source, "step", self.schema.step)
        if self.schema.origin == ZERO and self.times.are_dates:
            problem = f"{table.source}: the times are dates, but steps count from a time of 0 ("
            raise OptionError(problem, Option("origin", ZERO), ").")


def _natural_key(text: str) -> tuple[str, int, str, int]:
    """Orders by the text before any last number, then by that number, and then by its leading zeros."""
    stem = text.rstrip(string.digits)
    number = text[len(stem) :].lstrip("0")
    return stem, len(number), number, len(text)

"""The one parser of readings: from a table's cells to ids, times and numbers."""

import string
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import ABSENT, key, listing
from emc_gym.data.schema import Schema
from emc_gym.data.tables.numbers import NumberReader
from emc_gym.data.tables.sources import file_name
from emc_gym.data.tables.table import Categories, Locator, RawTable
from emc_gym.data.tables.times import TimeKind, TimeReader, step_has_unit, step_length


@dataclass(frozen=True)
class ParsedRows:
    """R rows of readings.

    Attributes:
        ids: The different ids. `id_codes [R]` says which one each row has.
        values: `[R, M]`; or `[R, 1]` for events, with `variable_codes [R]` saying what each one measures.
        addresses: `[R]`, which rise in the order of the source, and which `locator` puts into words.
    """

    ids: list[str]
    id_codes: np.ndarray
    times: np.ndarray
    values: np.ndarray
    variable_codes: np.ndarray | None
    addresses: np.ndarray
    locator: Locator

    def __len__(self) -> int:
        return len(self.id_codes)

    def id_of(self, row: int | np.integer) -> str:
        return self.ids[self.id_codes[row]]

    def locate(self, row: int | np.integer) -> str:
        """Where the user can find this row."""
        return self.locator.describe(self.addresses[row])

    def take(self, rows: np.ndarray) -> Self:
        """A copy of the rows at these positions."""
        taken = {name: array.take(rows, axis=0) for name, array in self._arrays().items()}
        return replace(self, **taken)

    def preceded_by(self, earlier: Sequence[Self]) -> Self:
        """The `earlier` rows and then these. The ids are these rows' own."""
        parts = [part._arrays() for part in (*earlier, self)]
        joined: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return replace(self, **joined)

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}


class EventColumns(NamedTuple):
    variable: str
    value: str


def header_names(schema: Schema) -> list[str]:
    """The columns by which a header is known."""
    id_column = "id" if schema.id is None else schema.id
    names = [id_column, schema.time, schema.variable or "variable", schema.value or "value", *schema.variables]
    return [name for name in names if name]


def event_columns(table: RawTable, schema: Schema) -> EventColumns | None:
    """The variable and value columns, if the table is an event log."""
    if not schema.variable and table.find(*schema.variables):
        return None
    variable = table.find(schema.variable, "variable", "parameter")
    value = table.find(schema.value, "value")
    return EventColumns(variable, value) if variable and value else None


def read_ids(table: RawTable, column: str | None) -> Categories:
    """The ids, with `s2` before `s10`. Without a column, they are the files' names."""
    names, codes = table.required_categories(column, "an id") if column else _file_names(table)
    order = sorted(range(len(names)), key=lambda code: _natural_key(names[code]))
    ranks = np.argsort(order).astype(np.int32)
    return Categories([names[code] for code in order], ranks[codes])


class Parser:
    """Reads the tables of one source by a settled schema.

    Args:
        decimal, dates: What the user says of this source. The schema's only settle cells that it leaves in doubt.

    Attributes:
        events: The names that an event log has had, by their `key`.
    """

    def __init__(self, schema: Schema, decimal: str | None = None, dates: str | None = None) -> None:
        self.schema = schema
        self.numbers = NumberReader(decimal, schema.decimal)
        self.times = TimeReader(self.numbers, dates, schema.dates)
        self.events: dict[str, str] = {}

    def check_columns(self, table: RawTable) -> None:
        """Name the columns that are missing."""
        schema = self.schema
        if schema.id:
            table.require([schema.id], " Name yours with ", Option("id"), ".")
        table.require([schema.time], " Name yours with ", Option("time"), ".")
        if event_columns(table, schema):
            if schema.step is None:
                problem = f"{table.source} is an event log, which needs a step to be trained with: "
                raise OptionError(problem, Option("step", "1h"), ", say.")
            return
        if schema.variable and schema.value and not table.find(*schema.variables):
            options = (Option("variable"), " and ", Option("value"))
            table.require([schema.variable, schema.value], " Name yours with ", *options, ".")
        table.require(schema.variables)

    def parse(self, table: RawTable) -> ParsedRows:
        """The rows of a table that has some. Events that measure none of the schema's variables are dropped."""
        self.check_columns(table)
        schema = self.schema
        events = event_columns(table, schema)
        ids, id_codes = read_ids(table, schema.id or table.find("id"))
        value_columns = [events.value] if events else schema.variables
        self.numbers.learn_mark(table, [schema.time, *value_columns])
        times = self.times.read(table, schema.time)
        self._check_step(table)

        if events is None:
            columns = [self.numbers.read(table, name, np.float32, schema.missing) for name in schema.variables]
            return ParsedRows(ids, id_codes, times, np.column_stack(columns), None, table.addresses, table.locator)
        variable_codes = self._variable_codes(table, events.variable)
        unknown = variable_codes == ABSENT
        values = self.numbers.read(table, events.value, np.float64, schema.missing, skip=unknown)
        rows = ParsedRows(ids, id_codes, times, values[:, None], variable_codes, table.addresses, table.locator)
        return rows.take(np.flatnonzero(~unknown)) if unknown.any() else rows

    def _variable_codes(self, table: RawTable, column: str) -> np.ndarray:
        """The position of each event's variable among the schema's, or `ABSENT`."""
        names, codes = table.required_categories(column, "a variable's name")
        self.events |= {key(name): name for name in sorted(names)}
        positions = {key(name): position for position, name in enumerate(self.schema.variables)}
        return np.array([positions.get(key(name), ABSENT) for name in names], np.int32)[codes]

    def _check_step(self, table: RawTable) -> None:
        """The step must be of the same kind as the times."""
        step = self.schema.step
        if step is None:
            return
        step_length(step)  # It refuses what is no step at all.
        mismatch = f"{table.source}: the times are {self.times.kind}s, but the step is {step}. They need one"
        if self.times.kind is TimeKind.NUMBER and step_has_unit(step):
            raise ValueError(f"{mismatch} in their unit (3600 for an hour of seconds).")
        if self.times.kind is not TimeKind.NUMBER and not step_has_unit(step):
            raise ValueError(f"{mismatch} with a unit, such as 1h.")
        if self.schema.origin == "zero" and self.times.are_dates:
            problem = f"{table.source}: the times are dates, but steps count from a time of 0 ("
            raise OptionError(problem, Option("origin", "zero"), ").")


def _file_names(table: RawTable) -> Categories:
    names = [file_name(sheet.source) for sheet in table.sheets]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"Files without an id column go by their names, and several are {listing(repeated)}.")
    return Categories(names, np.repeat(np.arange(len(names)), [len(sheet) for sheet in table.sheets]))


def _natural_key(text: str) -> tuple[str, int, str, int]:
    """Orders by the text before any last number, then by that number, and then by its leading zeros."""
    stem = text.rstrip(string.digits)
    number = text[len(stem) :].lstrip("0")
    return stem, len(number), number, len(text)

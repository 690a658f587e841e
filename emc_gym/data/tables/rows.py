"""The one parser of readings: from a table's cells to ids, times and numbers."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa

from emc_gym.data.matching import key, listing
from emc_gym.data.schema import Schema
from emc_gym.data.tables.numbers import Numbers
from emc_gym.data.tables.sources import file_name
from emc_gym.data.tables.table import Table, sort_texts
from emc_gym.data.tables.times import Times, step_length


@dataclass(frozen=True)
class Rows:
    """Readings in the order of their source.

    Attributes:
        ids: The different ids. `owner [R]` says which one each row has.
        values: `[R, M]`; or `[R, 1]` for events, with `variable [R]` saying what each one measures.
        addresses: `[R]`, which `describe` puts into words.
    """

    ids: list[str]
    owner: np.ndarray
    times: np.ndarray
    values: np.ndarray
    variable: np.ndarray | None
    addresses: np.ndarray
    describe: Callable[[int], str]

    def __len__(self) -> int:
        return len(self.owner)

    def place(self, row: int | np.integer) -> str:
        return self.describe(self.addresses[row])

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        arrays = self._arrays().items()
        return replace(self, **{name: a[rows] if isinstance(rows, slice) else a.take(rows, 0) for name, a in arrays})

    def after(self, earlier: Sequence[Self]) -> Self:
        parts = [part._arrays() for part in (*earlier, self)]
        joined: dict[str, Any] = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return replace(self, **joined)

    def _arrays(self) -> dict[str, Any]:
        return {name: array for name, array in vars(self).items() if isinstance(array, np.ndarray)}


def header_names(schema: Schema) -> list[str]:
    """The columns by which a header is known."""
    events = [schema.variable or "variable", schema.value or "value"]
    return list(filter(None, ["id" if schema.id is None else schema.id, schema.time, *events, *schema.variables]))


def event_columns(table: Table, schema: Schema) -> tuple[str, str] | None:
    """The variable and value columns, if the table is an event log."""
    if not schema.variable and table.find(*schema.variables):
        return None
    variable, value = table.find(schema.variable, "variable", "parameter"), table.find(schema.value, "value")
    return (variable, value) if variable and value else None


def read_ids(table: Table, column: str | None) -> tuple[list[str], np.ndarray]:
    """The different ids, sorted, and which one each row has. Without a column, they are the files' names."""
    if column:
        return table.required_texts(column, "an id")
    names = [file_name(sheet.source) for sheet in table.sheets]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Files without an id column go by their names, and several are {listing(repeated)}.")
    ids, places = sort_texts(pa.array(names))
    return ids.to_pylist(), places.to_numpy().repeat([len(sheet.rows) for sheet in table.sheets])


class Parser:
    """Reads the tables of one source by a settled schema.

    Args:
        decimal, dates: What the user says of this source. The schema's only settle cells that it leaves in doubt.

    Attributes:
        events: The names that an event log has had, by their `key`.
    """

    def __init__(self, schema: Schema, decimal: str | None = None, dates: str | None = None) -> None:
        self.schema = schema
        self.numbers = Numbers(decimal, schema.decimal)
        self.times = Times(self.numbers, dates, schema.dates)
        self.events: dict[str, str] = {}

    def check(self, table: Table) -> None:
        """Name the columns that are missing."""
        schema = self.schema
        table.require([schema.id] if schema.id else [], "Name yours with --id.")
        table.require([schema.time], "Name yours with --time.")
        if not event_columns(table, schema):
            if schema.variable and schema.value and not table.find(*schema.variables):
                table.require([schema.variable, schema.value], "Name yours with --variable and --value.")
            table.require(schema.variables)
        elif schema.step is None:
            raise ValueError(f"{table.source} is an event log, which needs a step to be trained with: --step 1h, say.")

    def __call__(self, table: Table) -> Rows:
        self.check(table)
        schema, events = self.schema, event_columns(table, self.schema)
        ids, owner = read_ids(table, schema.id or table.find("id"))
        self.numbers.learn(table, [schema.time, *(events[1:] if events else schema.variables)])
        times = self.times.read(table, schema.time)
        self._check_step(table)
        variable = self._variables(table, events[0]) if events else None
        if events and variable is not None:
            values = self.numbers.read(table, events[1], np.empty(len(table)), schema.missing, variable < 0)[:, None]
        else:
            values = np.empty((len(table), len(schema.variables)), np.float32, order="F")
            for name, column in zip(schema.variables, values.T, strict=True):
                self.numbers.read(table, name, column, schema.missing)
        rows = Rows(ids, owner, times, values, variable, table.addresses, table.place)
        return rows if variable is None or variable.min() >= 0 else rows[np.flatnonzero(variable >= 0)]

    def _variables(self, table: Table, column: str) -> np.ndarray:
        """What each event measures; −1 for anything that is not among the schema's variables."""
        names, codes = table.required_texts(column, "a variable's name")
        position = {key(name): i for i, name in enumerate(self.schema.variables)}
        self.events |= {key(name): name for name in names}
        return np.array([position.get(key(name), -1) for name in names], np.int32)[codes]

    def _check_step(self, table: Table) -> None:
        step, kind = self.schema.step, self.times.kind
        if step is not None and step_length(step)[1] == (kind == "number"):
            advice = "in their unit (3600 for an hour of seconds)" if kind == "number" else "with a unit, such as 1h"
            raise ValueError(f"{table.source}: the times are {kind}s, but the step is {step}. They need one {advice}.")
        if self.schema.origin == "zero" and "date" in kind:
            raise ValueError(f"{table.source}: the times are dates, but steps count from a time of 0 (--origin zero).")

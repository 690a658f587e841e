"""What each id has only one of: static variables, and the time at which its bins begin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from emc_gym.data.matching import ABSENT
from emc_gym.data.schema import Schema
from emc_gym.data.tables.cells import CellReader
from emc_gym.data.tables.header import Layout
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.table import RawTable


def open_joined(source: Any, schema: Schema) -> RawTable:
    """A table with a row for each id, such as that of the labels."""
    table = open_table(source, Layout([schema.joined_by], schema.encoding, unwanted=schema.time))
    table.require_rows()
    return table


def read_column(cells: CellReader, table: RawTable, name: str, schema: Schema) -> np.ndarray:
    """`[rows, features]` of a static variable, or `[rows, 1]` of origins."""
    if name == schema.origin_column:
        return cells.times.read(table, name)[:, None]
    return cells.values(table, [name])


def one_for_each(
    table: RawTable, name: str, values: np.ndarray, id_codes: np.ndarray, ids: Sequence[str]
) -> np.ndarray:
    """From a column's `values` for each row to those for each id, on which all its rows that have any must agree."""
    filled = ~np.isnan(values[:, 0])
    by_id = np.full((len(ids), values.shape[1]), np.nan)
    by_id[id_codes[filled]] = values[filled]
    differing = filled & (values != by_id[id_codes]).any(axis=1)
    if differing.any():
        problem = f"differs from another row of id {ids[id_codes[differing.argmax()]]!r}, which can have only one."
        table.refuse(name, differing, problem)
    return by_id


class StaticTable:
    """These columns, of static variables or origins, in a table that is joined by id. They are read once."""

    def __init__(self, table: RawTable, names: Sequence[str], schema: Schema, cells: CellReader) -> None:
        self.source = table.source
        self.cells = cells
        table.require([schema.joined_by], " Tables are joined by id, never by position.")
        ids, codes = table.required_categories(schema.joined_by, "an id")
        self._code_of = {name: code for code, name in enumerate(ids)}
        self._by_id = {}
        for name in names:
            by_id = one_for_each(table, name, read_column(cells, table, name, schema), codes, ids)
            self._by_id[name] = np.vstack((by_id, np.full(by_id.shape[1], np.nan)))  # The last row is `ABSENT`'s.

    def codes(self, ids: Sequence[str]) -> np.ndarray:
        """`ABSENT` for an id that has no row."""
        return np.array([self._code_of.get(name, ABSENT) for name in ids], int)

    def values(self, name: str, codes: np.ndarray) -> np.ndarray:
        return self._by_id[name][codes]

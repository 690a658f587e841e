"""Tables of readings and labels as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from emc_gym.data.dataset import Dataset
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series
from emc_gym.data.tables.joining import groups_by_id, join, labels_by_id, labels_by_window
from emc_gym.data.tables.labels import read_labels
from emc_gym.data.tables.roles import Roles
from emc_gym.data.tables.rows import Parser, Rows, event_columns, header_names, read_ids
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.steps import Cut, gather
from emc_gym.data.tables.table import Table
from emc_gym.data.tables.threads import each
from emc_gym.data.tables.timeline import Timeline, timelines
from emc_gym.data.tables.times import step_length


class _Parsed(NamedTuple):
    """All that is needed of the tables. `Y` and `groups` are by id; or `Y` by row, if the labels are for windows."""

    schema: Schema
    rows: Rows
    label_names: list[str]
    Y: np.ndarray
    by_row: bool
    groups: np.ndarray | None


def read_dataset(
    source: Any, schema: Schema, *, blank_is_no: bool = False, horizon: int | None = None, **columns: Any
) -> Dataset:
    """docs/files.md describes the options. The data set's `schema` is `schema` with every open choice settled."""
    schema, rows, label_names, Y, by_row, groups = _parse(source, schema, **columns)
    pa.default_memory_pool().release_unused()  # The cells' text, which was most of the memory.
    cuts = each(lambda line: _cut(line, horizon), timelines(rows, schema))
    steps = gather(cuts)
    if not (kept := steps.lengths > 0).any():
        raise ValueError(f"There is no recording long enough for a window of {schema.window} steps.")
    firsts = np.cumsum([0, *(len(cut.line.rows.ids) for cut in cuts[:-1])])
    owner = np.concatenate([first + cut.owner for first, cut in zip(firsts, cuts, strict=True)])[kept]
    Y = np.concatenate([labels_by_window(Y, rows, cut) for cut in cuts])[kept] if by_row else Y[owner]
    data = Dataset(
        Series.from_rows(steps.readings, steps.lengths[kept]),
        np.nan_to_num(Y) if blank_is_no else Y,
        horizon=horizon,
        groups=None if groups is None else groups[owner],
        label_names=label_names,
        feature_names=schema.variables,
        ids=np.array(steps.names)[kept],
    )
    if unread := len(rows.ids) - np.count_nonzero(np.bincount(owner)):
        reason = "no whole window" if schema.window else "no reading"
        schema = replace(schema, left_out=(*schema.left_out, f"{unread:,} ids ({reason})"))
    data.schema = schema
    return data


def _parse(
    source: Any,
    schema: Schema,
    labels: Any = None,
    label_columns: Sequence[str] = (),
    group: str | None = None,
    ignore: Sequence[str] = (),
) -> _Parsed:
    joined, id_name = labels is not None, schema.id or "id"
    table = open_table(source, header_names(schema), but=labels)
    label_table = open_table(labels, [id_name], unwanted=schema.time) if joined else table
    table.require_rows()
    label_table.require_rows()

    schema = _with_columns(schema, table, joined)
    roles = Roles([id_name, group or id_name], schema.time, ignore)
    found = read_labels(label_table, roles.labels(label_table, label_columns, own_table=joined))
    # Any column of a table of outcomes may give the labels away, whether or not it is one of them.
    outcomes = [*found.names, *(label_table.names if joined and not schema.variables else ())]
    variables = roles.variables(table, schema.variable, schema.variables, outcomes)
    parser = Parser(replace(schema, variables=tuple(variables)), schema.decimal, schema.dates)
    rows = parser(table)

    def owners(of: Table) -> np.ndarray:
        return read_ids(table, schema.id)[1] if of is table else join(of, id_name, rows)

    owner, by_row = owners(label_table), bool(schema.window) and not joined
    if unused := np.count_nonzero(owner < 0):
        roles.left_out.append(f"{unused:,} rows of labels (no series has their id)")
    if by_row:
        Y = found.values[np.searchsorted(table.addresses, rows.addresses)]
    else:
        Y = labels_by_id(label_table, found, owner, rows.ids)
    groups = np.array(rows.ids) if schema.window else None
    if group:
        group_table = label_table if label_table.find(group) and not table.find(group) else table
        groups = groups_by_id(group_table, group, owners(group_table), rows.ids)
    settled: dict[str, Any] = {
        "decimal": parser.numbers.mark,
        "dates": parser.times.order,
        "origin": _origin(parser, rows),
    }
    schema = replace(parser.schema, left_out=tuple(roles.left_out), **settled)
    return _Parsed(schema, rows, found.names, Y, by_row, groups)


def _cut(line: Timeline, horizon: int | None) -> Cut:
    if window := line.schema.window:  # As in the paper, what does not fill a last window is dropped.
        return Cut(line, (line.begun if line.schema.step else line.complete()) // window * window)
    return Cut(line, line.begun, horizon=horizon)


def _with_columns(schema: Schema, table: Table, joined: bool) -> Schema:
    """Settle whether ids come from a column or from file names, and whether the table is an event log."""
    table.require(list(filter(None, [schema.variable, schema.value])))
    variable, value = event_columns(table, schema) or (None, None)
    if (schema.variable or schema.value) and not variable:
        raise ValueError("An event log has two columns to name: --variable and --value.")
    column = table.find(schema.id, "id" if joined or not schema.id else None)
    # Files that go by their names have an `--id` only for the table of labels.
    if not column and ((schema.id and not joined) or (len(table.sheets) == 1 and not schema.window)):
        table.require([schema.id or "id"], "Name yours with --id, or cut one long recording with --window.")
    return replace(schema, id=column or "", variable=variable, value=value)


def _origin(parser: Parser, rows: Rows) -> str | None:
    """Times count from each series' own beginning if most series have a row in the first step after 0."""
    schema = parser.schema
    if schema.step is None or schema.origin:
        return schema.origin
    first = np.full(len(rows.ids), np.inf)
    np.minimum.at(first, rows.owner, rows.times)
    elapsed = "date" not in parser.times.kind and first.min() >= 0 and np.median(first) < step_length(schema.step)[0]
    return "zero" if elapsed else "first"

"""Tables of readings and labels as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from emc_gym.data.checks import EndToEnd
from emc_gym.data.dataset import Dataset
from emc_gym.data.schema import Schema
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


def read_dataset(
    source: Any,
    schema: Schema,
    *,
    labels: Any = None,
    label_columns: Sequence[str] = (),
    blank_is_no: bool = False,
    group: str | None = None,
    ignore: Sequence[str] = (),
    horizon: int | None = None,
) -> Dataset:
    """docs/files.md describes the options. The data set's `schema` is `schema` with every open choice settled."""
    table, id_name = open_table(source, header_names(schema), but=labels), schema.id or "id"
    label_table = table if labels is None else open_table(labels, [id_name], unwanted=schema.time)
    table.require_rows()
    label_table.require_rows()
    schema = _with_columns(schema, table, joined=labels is not None)
    roles = Roles([id_name, group or id_name], schema.time, ignore)
    columns = roles.labels(label_table, label_columns, own_table=labels is not None)
    found = read_labels(label_table, columns)
    # Any column of a table of outcomes may give the labels away, whether or not it is one of them.
    outcomes = [*found.names, *columns, *(label_table.names if labels is not None and not schema.variables else ())]
    variables = roles.variables(table, schema.variable, schema.variables, outcomes)

    parser = Parser(replace(schema, variables=tuple(variables)), schema.decimal, schema.dates)
    rows = parser(table)
    schema = replace(parser.schema, decimal=parser.numbers.mark, dates=parser.times.order, origin=_origin(parser, rows))
    cuts = each(lambda line: _cut(line, horizon), timelines(rows, schema))
    steps = gather(cuts)
    firsts = np.cumsum([0, *(len(cut.line.rows.ids) for cut in cuts[:-1])])
    owner = np.concatenate([first + cut.owner for first, cut in zip(firsts, cuts, strict=True)])
    if not steps.lengths.any():
        raise ValueError(f"{table.source} has no recording long enough for a window of {schema.window} steps.")

    @cache
    def owners(of: Table) -> np.ndarray:
        return read_ids(table, schema.id)[1] if of is table else join(of, id_name, rows)

    if labels is None and schema.window:
        Y = np.concatenate([labels_by_window(table, found, cut) for cut in cuts])
    else:
        Y = labels_by_id(label_table, found, owners(label_table), rows.ids)[owner]
    groups = np.array(rows.ids) if schema.window else None
    if group:
        group_table = table if table.find(group) or not label_table.find(group) else label_table
        groups = groups_by_id(group_table, group, owners(group_table), rows.ids)

    kept = steps.lengths > 0
    if unread := len(rows.ids) - np.count_nonzero(np.bincount(owner[kept])):
        roles.left_out.append(f"{unread:,} ids ({'no whole window' if schema.window else 'no reading'})")
    if labels is not None and (unused := np.count_nonzero(owners(label_table) < 0)):
        roles.left_out.append(f"{unused:,} rows of labels (no series has their id)")
    data = Dataset(
        EndToEnd(steps.readings, steps.lengths[kept]),
        (np.nan_to_num(Y) if blank_is_no else Y)[kept],
        horizon=horizon,
        groups=None if groups is None else groups[owner[kept]],
        label_names=found.names,
        feature_names=variables,
        ids=np.array(steps.names)[kept],
    )
    data.schema = replace(schema, left_out=tuple(roles.left_out))
    return data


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

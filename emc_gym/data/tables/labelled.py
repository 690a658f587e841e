"""Tables of readings and labels as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from emc_gym.data.dataset import Dataset
from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import ABSENT
from emc_gym.data.schema import Schema
from emc_gym.data.tables.cutting import cut_series, find_segments
from emc_gym.data.tables.joining import groups_by_id, join, labels_by_id, labels_by_window
from emc_gym.data.tables.labels import read_labels
from emc_gym.data.tables.parsing import ParsedRows, Parser, event_columns, header_names, read_ids
from emc_gym.data.tables.roles import Roles
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.table import RawTable
from emc_gym.data.tables.timeline import Timeline
from emc_gym.data.tables.times import step_length


class _Contents(NamedTuple):
    """All that is needed of the tables, so that their text can be freed.

    Attributes:
        Y: For each id; or, with `labels_by_row`, for each of `rows`.
        groups: For each id.
    """

    schema: Schema
    rows: ParsedRows
    label_names: list[str]
    Y: np.ndarray
    labels_by_row: bool
    groups: np.ndarray | None


def read_dataset(
    source: Any, schema: Schema, *, blank_is_no: bool = False, horizon: int | None = None, **columns: Any
) -> Dataset:
    """docs/files.md describes the options. The data set's `schema` is `schema` with every open choice settled."""
    contents = _read_tables(source, schema, **columns)
    schema = contents.schema
    timeline = Timeline(contents.rows, schema)
    if schema.window:
        # As in the paper, what does not fill a last window is dropped.
        n_steps = timeline.steps_begun if schema.step else timeline.steps_complete()
        series = cut_series(timeline, stop=n_steps - n_steps % schema.window, horizon=None)
    else:
        series = cut_series(timeline, stop=timeline.steps_begun, horizon=horizon)
    kept = series.lengths > 0
    if not kept.any():
        raise ValueError(f"There is no recording long enough for a window of {schema.window} steps.")

    segments = find_segments(timeline)
    id_codes = segments.id_codes[kept]
    if contents.labels_by_row:
        Y = labels_by_window(contents.Y, contents.rows, timeline, segments)[kept]
    else:
        Y = contents.Y[id_codes]
    if blank_is_no:
        Y = np.nan_to_num(Y)
    groups = None if contents.groups is None else contents.groups[id_codes]
    data = Dataset(series.subset(kept), Y, horizon=horizon, groups=groups, label_names=contents.label_names)

    unread = len(contents.rows.ids) - len(np.unique(id_codes))
    if unread:
        reason = "no whole window" if schema.window else "no reading"
        schema = replace(schema, left_out=(*schema.left_out, f"{unread:,} ids ({reason})"))
    data.schema = schema
    return data


def _read_tables(
    source: Any,
    schema: Schema,
    labels: Any = None,
    label_columns: Sequence[str] = (),
    group: str | None = None,
    ignore: Sequence[str] = (),
) -> _Contents:
    labels_apart = labels is not None
    id_column = schema.id or "id"
    table = open_table(source, header_names(schema), skip=labels)
    label_table = open_table(labels, [id_column], unwanted=schema.time) if labels_apart else table
    table.require_rows()
    label_table.require_rows()

    schema = _with_key_columns(schema, table, labels_apart)
    roles = Roles([id_column, group or id_column], schema.time, ignore)
    found = read_labels(label_table, roles.labels(label_table, label_columns, own_table=labels_apart))
    outcomes = list(found.names)
    if labels_apart and not schema.variables:
        # Any column of a table of outcomes may give the labels away, whether or not it is one of them.
        outcomes += label_table.names
    variables = roles.variables(table, schema.variable, schema.variables, outcomes)
    parser = Parser(replace(schema, variables=tuple(variables)), schema.decimal, schema.dates)
    rows = parser.parse(table)

    def id_codes_of(either: RawTable) -> np.ndarray:
        return read_ids(table, schema.id).codes if either is table else join(either, id_column, rows)

    labels_by_row = schema.window is not None and not labels_apart
    if labels_by_row:
        Y = found.values[np.searchsorted(table.addresses, rows.addresses)]
    else:
        label_id_codes = id_codes_of(label_table)
        Y = labels_by_id(label_table, found, label_id_codes, rows.ids)
        spare = np.count_nonzero(label_id_codes == ABSENT)
        if spare:
            roles.left_out.append(f"{spare:,} rows of labels (no series has their id)")

    groups = None
    if group:
        group_table = label_table if label_table.find(group) and not table.find(group) else table
        groups = groups_by_id(group_table, group, id_codes_of(group_table), rows.ids)
    elif schema.window:
        groups = np.array(rows.ids)

    settled = replace(
        parser.schema,
        decimal=parser.numbers.mark,
        dates=parser.times.order,
        origin=_origin(parser, rows),
        left_out=tuple(roles.left_out),
    )
    return _Contents(settled, rows, found.names, Y, labels_by_row, groups)


def _with_key_columns(schema: Schema, table: RawTable, labels_apart: bool) -> Schema:
    """Settle whether the table is an event log, and whether ids come from a column or from file names."""
    named = [name for name in (schema.variable, schema.value) if name]
    table.require(named)
    events = event_columns(table, schema)
    if named and events is None:
        raise OptionError("An event log has two columns to name: ", Option("variable"), " and ", Option("value"), ".")
    variable, value = events or (None, None)

    # With labels apart, the `id` option may be meant for their table alone.
    must_have_named_id = bool(schema.id) and not labels_apart
    id_column = table.find(schema.id) if must_have_named_id else table.find(schema.id, "id")
    would_be_one_series = len(table.sheets) == 1 and not schema.window
    if id_column is None and (must_have_named_id or would_be_one_series):
        advice = (" Name yours with ", Option("id"), ", or cut one long recording with ", Option("window"), ".")
        table.require([schema.id or "id"], *advice)
    return replace(schema, id=id_column or "", variable=variable, value=value)


def _origin(parser: Parser, rows: ParsedRows) -> str | None:
    """Bins begin at 0 if most series have a row in the first step after 0, and otherwise at each one's first row."""
    schema = parser.schema
    if schema.step is None or schema.origin:
        return schema.origin
    if parser.times.are_dates:
        return "first"
    first_times = np.full(len(rows.ids), np.inf)
    np.minimum.at(first_times, rows.id_codes, rows.times)
    if first_times.min() >= 0 and np.median(first_times) < step_length(schema.step):
        return "zero"
    return "first"

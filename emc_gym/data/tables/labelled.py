"""Tables of readings and labels as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from emc_gym.data.dataset import Dataset
from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import ABSENT
from emc_gym.data.schema import FIRST, ZERO, Schema
from emc_gym.data.tables.cutting import cut_series, find_segments
from emc_gym.data.tables.joining import groups_by_id, join, labels_by_id, labels_by_window
from emc_gym.data.tables.labels import distinct_names, one_each, read_labels
from emc_gym.data.tables.ordering import read_rows
from emc_gym.data.tables.parsing import Parser, event_columns, layout_of, read_ids
from emc_gym.data.tables.roles import Roles, matching
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.static import open_joined
from emc_gym.data.tables.table import RawTable
from emc_gym.data.tables.timeline import Timeline
from emc_gym.data.tables.times import TimeKind, step_length


class _Contents(NamedTuple):
    """All that is needed of the tables, so that their text can be freed.

    Attributes:
        Y: For each id; or, with `labels_by_row`, for each of `rows`.
        groups: For each id.
    """

    schema: Schema
    rows: ParsedRows
    label_names: list[str]
    classes: np.ndarray | None
    Y: np.ndarray
    labels_by_row: bool
    groups: np.ndarray | None


def read_dataset(
    source: Any,
    schema: Schema,
    *,
    settled: bool = False,
    blank_is_no: bool = False,
    horizon: int | None = None,
    **columns: Any,
) -> Dataset:
    """docs/files.md describes the options. The data set's `schema` is `schema` with every open choice settled.

    Args:
        settled: The schema is that of a training table, whose variables these series are to have.
    """
    contents = _read_tables(source, schema, settled, **columns)
    schema = contents.schema
    timeline = Timeline(contents.rows, schema)
    if schema.window:
        # As in the paper, what does not fill a last window is dropped.
        n_steps = timeline.steps_begun if schema.step else timeline.steps_complete()
        series = cut_series(timeline, stop=n_steps - n_steps % schema.window, horizon=None)
    else:
        series = cut_series(timeline, stop=timeline.steps_begun, horizon=horizon)
    kept = series.lengths > 0
    if not kept.any() and not schema.window:
        raise ValueError(f"No reading is left. Left out: {', '.join(schema.left_out) or 'nothing'}.")
    if not kept.any():
        raise ValueError(f"There is no recording long enough for a window of {schema.window} steps.")

    segments = find_segments(timeline)
    id_codes = segments.id_codes[kept]
    Y = labels_by_window(contents.Y, segments)[kept] if contents.labels_by_row else contents.Y[id_codes]
    if blank_is_no:
        Y = np.nan_to_num(Y)
    groups = None if contents.groups is None else contents.groups[id_codes]
    # A series that has several of the names, or none, makes them labels.
    classes = contents.classes if one_each(Y) else None
    data = Dataset(
        series.subset(kept), Y, horizon=horizon, groups=groups, label_names=contents.label_names, classes=classes
    )

    unread = len(contents.rows.ids) - len(np.unique(id_codes))
    if unread:
        reason = "no whole window" if schema.window else "no reading"
        schema = replace(schema, left_out=(*schema.left_out, f"{unread:,} ids ({reason})"))
    data.schema = replace(schema, longest_gap=timeline.longest_gap())
    return data


def _read_tables(
    source: Any,
    schema: Schema,
    settled: bool,
    labels: Any = None,
    label_columns: Sequence[str] = (),
    static: Any = None,
    group: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
) -> _Contents:
    labels_apart = labels is not None
    if not settled:
        schema = replace(schema, joined_by=schema.id or "id")
    table = open_table(source, layout_of(schema), skip=[labels, static])
    label_table = open_joined(labels, schema) if labels_apart else table
    static_table = None if static is None else open_joined(static, schema)
    joined = [each for each in (static_table, label_table) if each is not None and each is not table]
    table.require_rows()

    if not settled:
        schema = _with_key_columns(schema, table, bool(joined))
    events = distinct_names(table.categories(schema.variable).texts) if schema.variable and not settled else []
    names = [*events, *table.names, *(name for each in joined for name in each.names)]
    ids = [schema.joined_by, group or schema.joined_by]
    roles = Roles(schema, ids, matching(ignore, names, "ignore"), matching(categorical, names, "categorical"))
    found = read_labels(label_table, roles.labels(label_table, label_columns, own_table=labels_apart))
    if not settled:
        schema = _with_variables(schema, roles, found.names, table, label_table, static_table)
    parser = Parser(schema, schema.decimal, schema.dates, joined)
    rows, rows_left_out = read_rows(table, parser)
    left_out = [f"{name} ({reason})" for name, reason in roles.left_out.items()] + rows_left_out

    def id_codes_of(either: RawTable) -> np.ndarray:
        return read_ids(table, schema.id).codes if either is table else join(either, schema.joined_by, rows)

    labels_by_row = schema.window is not None and not labels_apart
    if labels_by_row:
        Y = found.values[rows.positions]
    else:
        label_id_codes = id_codes_of(label_table)
        Y = labels_by_id(label_table, found, label_id_codes, rows.ids)
        spare = np.count_nonzero(label_id_codes == ABSENT)
        if spare:
            left_out.append(f"{spare:,} rows of labels (no series has their id)")

    groups = None
    if group:
        group_table = next((each for each in (table, *joined) if each.find(group)), table)
        groups = groups_by_id(group_table, group, id_codes_of(group_table), rows.ids)
    elif schema.window:
        groups = np.array(rows.ids)

    schema = replace(
        schema,
        decimal=parser.numbers.mark,
        dates=parser.times.order,
        origin=_origin(parser, rows),
        numeric_times=parser.times.kind is TimeKind.NUMBER,
        left_out=tuple(left_out),
    )
    return _Contents(schema, rows, found.names, found.classes, Y, labels_by_row, groups)


def _with_variables(
    schema: Schema,
    roles: Roles,
    labels: Sequence[str],
    table: RawTable,
    label_table: RawTable,
    static_table: RawTable | None,
) -> Schema:
    """Settle the variables, and how each is read."""
    tables = [each for each in (static_table, label_table) if each is not None]
    static = roles.static(table, tables, static_table, labels)
    outcomes = list(labels)
    if label_table is not table and not schema.variables:
        # Any column of a table of outcomes may give the labels away, whether or not it is one of them.
        outcomes += label_table.names
    variables = roles.variables(table, outcomes, static)
    if label_table is not table:
        roles.pass_over_rest(label_table, static)
    return replace(
        schema,
        variables=tuple(variables),
        static_columns=tuple(static),
        categories=tuple((name, roles.categories[name]) for name in (*variables, *static) if name in roles.categories),
        counted=tuple(roles.counted),
        sum=tuple(matching(schema.sum, variables, "sum")),
    )


def _with_key_columns(schema: Schema, table: RawTable, has_joined: bool) -> Schema:
    """Settle whether the table is an event log, and whether ids come from a column or from file names."""
    named = [name for name in (schema.variable, schema.value) if name]
    table.require(named)
    events = event_columns(table, schema)
    if named and events is None:
        raise OptionError("Name the column that says what each event measures, with ", Option("variable"), ".")
    variable, value = events or (None, None)

    # The `id` option may be meant only for the tables that are joined to this one.
    must_have_named_id = bool(schema.id) and not has_joined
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
        return FIRST
    first_times = rows.times[np.diff(rows.id_codes, prepend=np.int32(-1)) != 0]
    if len(first_times) and first_times.min() >= 0 and np.median(first_times) < step_length(schema.step):
        return ZERO
    return FIRST

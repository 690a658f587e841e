"""Tables of readings and labels as a `Dataset`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from emc_gym.data.dataset import Dataset
from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import listing
from emc_gym.data.schema import FIRST, IN_TIME, LAST_ROW, NO_ONSET, ZERO, Schema
from emc_gym.data.series import Series
from emc_gym.data.tables import outcomes
from emc_gym.data.tables.cutting import cut_series
from emc_gym.data.tables.joining import groups_by_id, join
from emc_gym.data.tables.kinds import Kind
from emc_gym.data.tables.label_columns import dating_column, find_labels, other_dating_column
from emc_gym.data.tables.labelling import label_series
from emc_gym.data.tables.labels import distinct_names, one_each
from emc_gym.data.tables.ordering import read_rows
from emc_gym.data.tables.parsing import Parser, event_columns, layout_of, read_ids, unsorted_ids
from emc_gym.data.tables.roles import Roles, matching
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.static import open_joined
from emc_gym.data.tables.table import RawTable
from emc_gym.data.tables.timeline import Timeline
from emc_gym.data.tables.times import TimeKind, step_length

_STRETCHES = 10


class _Contents(NamedTuple):
    """All that is needed of the tables, so that their text can be freed.

    Attributes:
        groups: For each id.
        no_id: What to say if the table, which has no ids, is not one recording of many events.
    """

    schema: Schema
    rows: ParsedRows
    outcomes: outcomes.Outcomes
    groups: np.ndarray | None
    no_id: OptionError | None = None


def read_dataset(
    source: Any,
    schema: Schema,
    *,
    settled: bool = False,
    horizon: int | None = None,
    lead: int | None = None,
    dtype: np.dtype | None = None,
    **columns: Any,
) -> Dataset:
    """docs/files.md describes the options. The data set's `schema` is `schema` with every open choice settled.

    Args:
        settled: The schema is that of a training table, whose variables and labels these series are to have.
    """
    contents = _open_tables(source, schema, settled, has_lead=lead is not None, **columns)
    schema = contents.schema
    timeline = Timeline(contents.rows, schema)
    labelled = label_series(timeline, contents.outcomes)
    if contents.no_id is not None and not labelled.restarts:
        raise contents.no_id
    _check_steps_ahead(schema, horizon, lead)
    series = cut_series(timeline, labelled.segments, timeline.steps_begun, None if schema.window else horizon, dtype)
    kept = series.lengths > 0
    if not kept.any():
        raise ValueError(f"No reading is left. Left out: {', '.join(schema.left_out) or 'nothing'}.")

    series = series.subset(kept)
    id_codes = labelled.segments.id_codes[kept]
    Y = np.nan_to_num(labelled.Y[kept]) if schema.blank_is_no else labelled.Y[kept]
    schema = replace(
        schema,
        restarts=labelled.restarts,
        longest_gap=timeline.longest_gap(),
        left_out=(*schema.left_out, *labelled.left_out, *_unread_ids(contents, id_codes)),
    )
    groups = None if contents.groups is None else contents.groups[id_codes]
    if groups is None and (schema.window or schema.restarts):
        groups = np.array(contents.rows.ids)[id_codes]
        if id_codes[0] == id_codes[-1]:
            schema = replace(schema, split=schema.split or IN_TIME)
        if id_codes[0] == id_codes[-1] or schema.split == IN_TIME:
            groups = _stretches(series)
    data = Dataset(
        series,
        Y,
        onsets=None if labelled.onsets is None else labelled.onsets[kept],
        lead=lead,
        horizon=horizon,
        groups=groups,
        label_names=contents.outcomes.names,
        # A series that has several of the names, or none, makes them labels.
        classes=contents.outcomes.classes if one_each(Y) and not schema.has_onsets else None,
    )
    data.schema = schema
    if not settled:
        _check_split(data, schema, columns.get("group"))
    return data


def _stretches(series: Series) -> np.ndarray:
    """Groups of series that are neighbours in time, which folds then keep together."""
    assert series.times is not None
    ranks = np.argsort(np.argsort(series.times[series.starts], kind="stable"))
    return ranks * _STRETCHES // len(series)


def _check_steps_ahead(schema: Schema, horizon: int | None, lead: int | None) -> None:
    if horizon is not None and schema.has_onsets:
        problem = "These events have a time, so every series is watched to its end. Leave out "
        raise OptionError(problem, Option("horizon"), ", or ignore the times with ", Option("onset", NO_ONSET), ".")
    if lead is None or schema.has_onsets:
        return
    if schema.window:
        raise OptionError(
            Option("lead"), " looks ahead along whole recordings. Leave out it or ", Option("window"), "."
        )
    sources = " needs the times of the events: a label that turns from no to yes, a table of dated events, or "
    raise OptionError(Option("lead"), sources, Option("onset", LAST_ROW), " if each recording ends in its event.")


def _unread_ids(contents: _Contents, id_codes: np.ndarray) -> list[str]:
    unread = np.setdiff1d(np.arange(len(contents.rows.ids)), id_codes)
    if not len(unread):
        return []
    by_id = contents.outcomes.by_id
    positive = 0 if by_id is None else np.count_nonzero((by_id[unread] == 1).any(axis=1))
    return [f"{len(unread):,} ids (no reading{f'; {positive:,} have a label' if positive else ''})"]


def _check_split(data: Dataset, schema: Schema, group: str | None) -> None:
    if schema.split != IN_TIME:
        return
    if group:
        raise OptionError(Option("split", IN_TIME), " would part the groups. Give it or ", Option("group"), ".")
    assert data.times is not None
    if len(data) > 1 and np.ptp(data.times[data.starts]) == 0:
        raise OptionError(Option("split", IN_TIME), " cannot order these series, which all begin at the same time.")


def _open_tables(
    source: Any, schema: Schema, settled: bool, labels: Any = None, static: Any = None, **columns: Any
) -> _Contents:
    if not settled:
        schema = replace(schema, joined_by=schema.id or "id")
    table = open_table(source, layout_of(schema), skip=[labels, static])
    label_table = table if labels is None else open_joined(labels, schema)
    static_table = None if static is None else open_joined(static, schema)
    table.require_rows()
    if settled:
        return _read_tables(table, label_table, static_table, schema, settled, **columns)

    schema = _with_key_columns(schema, table, has_joined=labels is not None or static is not None)
    if schema.id or len(table.sheets) > 1 or schema.window:
        return _read_tables(table, label_table, static_table, schema, settled, **columns)
    # More likely than not, its ids are in a column of another name.
    no_id = _lacks_id(table, schema.joined_by)
    try:
        contents = _read_tables(table, label_table, static_table, schema, settled, **columns)
    except ValueError:
        raise no_id from None
    has_ties = not schema.variable and (np.diff(contents.rows.times) == 0).any()
    if has_ties or any(entry.endswith(f"({Kind.ID})") for entry in contents.schema.left_out):
        raise no_id
    return contents._replace(no_id=no_id)


def _read_tables(
    table: RawTable,
    label_table: RawTable,
    static_table: RawTable | None,
    schema: Schema,
    settled: bool,
    has_lead: bool,
    label_columns: Sequence[str] = (),
    group: str | None = None,
    ignore: Sequence[str] = (),
    categorical: Sequence[str] = (),
    decimal: str | None = None,
    dates: str | None = None,
) -> _Contents:
    """`decimal` and `dates` are what the user says of a table that is read by a settled schema."""
    labels_apart = label_table is not table
    joined = [each for each in (static_table, label_table) if each is not None and each is not table]
    events = distinct_names(table.categories(schema.variable).texts) if schema.variable and not settled else []
    names = [*events, *table.names, *(name for each in joined for name in each.names)]
    ids = [schema.joined_by, group or schema.joined_by]
    ignored = matching(ignore, names, "ignore")
    dated_by = dating_column(label_table, schema, labels_apart, settled)
    if labels_apart and not (dated_by or schema.onset or settled):
        recordings = unsorted_ids(table, schema.id).texts
        needed = has_lead or schema.window is not None
        dated_by = other_dating_column(label_table, schema, label_columns, ignored, recordings, needed)
        schema = replace(schema, onset=dated_by)
    roles = Roles(schema, ids, ignored, matching(categorical, names, "categorical"))
    columns, found = find_labels(label_table, schema, roles, label_columns, labels_apart, dated_by)
    if not settled:
        schema = _with_variables(schema, roles, found.names, table, label_table, static_table)
    parser = Parser(schema, decimal, dates, joined) if settled else Parser(schema, schema.decimal, schema.dates, joined)
    rows, left_out = read_rows(table, parser)
    left_out = [f"{name} ({reason})" for name, reason in roles.left_out.items()] + left_out
    if found.unknown:
        left_out.append(f"{listing(found.unknown)} (no label of the model)")

    if dated_by:
        told = outcomes.from_events(label_table, dated_by, found, parser, rows, labels_apart, settled)
    elif labels_apart:
        told = outcomes.from_table(label_table, found, parser, rows)
    else:
        told = outcomes.from_readings(table, found, parser, rows, settled)

    groups = None
    if group:
        group_table = next((each for each in (table, *joined) if each.find(group)), table)
        id_codes = read_ids(table, schema.id).codes if group_table is table else join(group_table, ids[0], rows)
        groups = groups_by_id(group_table, group, id_codes, rows.ids)

    schema = replace(
        schema,
        decimal=parser.numbers.mark,
        dates=parser.times.order,
        origin=_origin(parser, rows),
        numeric_times=parser.times.kind is TimeKind.NUMBER,
        left_out=(*left_out, *told.left_out),
        onset=told.onset,
        label_columns=tuple(columns),
        label_names=tuple(told.names),
    )
    return _Contents(schema, rows, told, groups)


def _lacks_id(table: RawTable, name: str) -> OptionError:
    problem = f"{table.source} has no column {name!r}; it has {listing(filter(None, table.names))}."
    advice = (" Name yours with ", Option("id"), ", or cut one long recording with ", Option("window"), ".")
    return OptionError(problem, *advice)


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
    if id_column is None and must_have_named_id:
        raise _lacks_id(table, schema.joined_by)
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

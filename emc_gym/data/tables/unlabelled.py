"""New series, read as a model's training data was."""

from dataclasses import replace
from typing import Any

import numpy as np

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import listing
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series
from emc_gym.data.tables.cutting import Segments, cut_series, find_segments, restarting_segments
from emc_gym.data.tables.dated import DatedEvents
from emc_gym.data.tables.marks import events_of_other_rows, marks_of_events, marks_of_rows, restart_rows, together
from emc_gym.data.tables.ordering import read_rows
from emc_gym.data.tables.parsing import Parser, layout_of
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.static import open_joined
from emc_gym.data.tables.timeline import Timeline

SPELLING = ("id", "time", "variable", "value", "missing", "decimal", "dates", "axes", "encoding", "columns")


def parser_for(
    schema: Schema | None, features: tuple[str, ...], static: Any = None, labels: Any = None, **changes: Any
) -> Parser:
    """For a model with this schema and these features.

    Args:
        static: A table of static variables for each id.
        labels: A table of dated events, for a model whose recordings start afresh after each.
        changes: What the user says of the new source, among the options in `SPELLING`.
    """
    schema = schema_for(schema, features, **changes)
    if static is not None and not (schema.static_columns or schema.origin_column):
        raise OptionError("The model has no static variables, so leave out ", Option("static"), ".")
    if labels is not None and not schema.restarts:
        raise OptionError("The model's series do not start afresh after events, so leave out ", Option("labels"), ".")
    joined = [] if static is None else [open_joined(static, schema)]
    dated = None if labels is None else open_joined(labels, schema)
    return Parser(schema, changes.get("decimal"), changes.get("dates"), joined, dated)


def schema_for(schema: Schema | None, features: tuple[str, ...], **changes: Any) -> Schema:
    """A model's schema, with the `changes` that a new source needs."""
    unknown = changes.keys() - set(SPELLING)
    if unknown:
        raise OptionError(Option(min(unknown)), f" is no option for new rows; these are: {', '.join(SPELLING)}.")
    if schema is None:  # A model that was fitted on arrays has none.
        schema = Schema()
    if schema.features != features:
        schema = replace(schema, variables=features, static_columns=(), categories=())
    for name in changes.keys() & {"missing", "columns"}:
        several = isinstance(changes[name], list | tuple)
        changes[name] = tuple(map(str, changes[name] if several else [changes[name]]))
    schema = replace(schema, id="id" if schema.id is None else schema.id)
    return replace(schema, joined_by=changes.get("id", schema.joined_by), **changes)


def read_series(
    source: Any, parser: Parser, horizon: int | None, ongoing: bool, dtype: np.dtype | None = None
) -> Series:
    """The series in a table or in files, sorted by id and cut at the `horizon`. Their schema says what was left out.

    If they are `ongoing`, a step that later rows could still change is left out. A series has no step if that was its
    only one, or if none of its events measures one of the model's variables.
    """
    others = [each.source for each in (*parser.joined, parser.known_events) if each is not None]
    table = open_table(source, layout_of(parser.schema), skip=others)
    rows, left_out = read_rows(table, parser)
    if not len(rows) and not left_out:
        variables = listing(parser.schema.variables)
        raise ValueError(f"{table.source} measures none of {variables}, only {listing(parser.events.values())}.")
    says = parser.events_among(table)
    events = [] if says is None else [events_of_other_rows(table, parser, rows, says[:, None])]
    del table  # Its text is most of the memory.
    timeline = Timeline(rows, parser.schema)
    if parser.schema.restarts:
        events += [] if parser.known_events is None else [parser.known_events.dated(rows.ids)]
        segments = _after_each_event(timeline, None if says is None else says[rows.positions], events)
    else:
        segments = find_segments(timeline)
    stop = timeline.steps_complete(horizon) if ongoing else timeline.steps_begun
    series = cut_series(timeline, segments, stop, horizon, dtype)
    series.schema = replace(parser.schema, left_out=tuple(left_out))
    return series


def _after_each_event(timeline: Timeline, says: np.ndarray | None, events: list[DatedEvents]) -> Segments:
    """`says` is whether each of the timeline's rows is in an event, if the rows tell."""
    marks = [marks_of_events(timeline, each)[0] for each in events]
    if says is not None:
        marks.append(marks_of_rows(timeline, says[:, None]))
    if not marks:
        return restarting_segments(timeline, np.zeros(0, int))
    return restarting_segments(timeline, restart_rows(timeline, together(marks), None if says is None else says == 0))

"""New series, read as a model's training data was."""

from dataclasses import replace
from typing import Any

import numpy as np

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import listing
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series
from emc_gym.data.tables.cutting import cut_series
from emc_gym.data.tables.ordering import read_rows
from emc_gym.data.tables.parsing import Parser, layout_of
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.static import open_joined
from emc_gym.data.tables.timeline import Timeline

SPELLING = ("id", "time", "variable", "value", "missing", "decimal", "dates", "axes", "encoding", "columns")


def parser_for(schema: Schema | None, features: tuple[str, ...], static: Any = None, **changes: Any) -> Parser:
    """For a model with this schema and these features.

    Args:
        static: A table of static variables for each id.
        changes: What the user says of the new source, among the options in `SPELLING`.
    """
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
    schema = replace(schema, joined_by=changes.get("id", schema.joined_by), **changes)
    if static is not None and not (schema.static_columns or schema.origin_column):
        raise OptionError("The model has no static variables, so leave out ", Option("static"), ".")
    joined = [] if static is None else [open_joined(static, schema)]
    return Parser(schema, changes.get("decimal"), changes.get("dates"), joined)


def read_series(source: Any, parser: Parser, horizon: int, ongoing: bool, dtype: np.dtype | None = None) -> Series:
    """The series in a table or in files, sorted by id and cut at the `horizon`. Their schema says what was left out.

    If they are `ongoing`, a step that later rows could still change is left out. A series has no step if that was its
    only one, or if none of its events measures one of the model's variables.
    """
    table = open_table(source, layout_of(parser.schema), skip=[joined.source for joined in parser.joined])
    rows, left_out = read_rows(table, parser)
    if not len(rows) and not left_out:
        variables = listing(parser.schema.variables)
        raise ValueError(f"{table.source} measures none of {variables}, only {listing(parser.events.values())}.")
    del table  # Its text is most of the memory.
    timeline = Timeline(rows, parser.schema)
    stop = timeline.steps_complete(horizon) if ongoing else timeline.steps_begun
    series = cut_series(timeline, stop, horizon, dtype)
    series.schema = replace(parser.schema, left_out=tuple(left_out))
    return series

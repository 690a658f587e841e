"""New series, read as a model's training data was."""

from dataclasses import replace
from typing import Any

from emc_gym.data.matching import listing
from emc_gym.data.schema import Schema
from emc_gym.data.series import Series
from emc_gym.data.tables.cutting import cut_series
from emc_gym.data.tables.parsing import Parser, header_names
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.timeline import Timeline


def parser_for(schema: Schema | None, variables: tuple[str, ...], **changes: Any) -> Parser:
    """For a model with this schema and these variables. `changes` are what the user says of the new source."""
    if schema is None:  # A model that was fitted on arrays has none.
        schema = Schema()
    id_column = "id" if schema.id is None else schema.id
    schema = replace(schema, variables=variables, id=id_column)
    return Parser(replace(schema, **changes), changes.get("decimal"), changes.get("dates"))


def read_series(source: Any, parser: Parser, horizon: int, ongoing: bool) -> Series:
    """The series in a table or in files, sorted by id and cut at the `horizon`.

    If they are `ongoing`, a step that later rows could still change is left out. A series has no step if that was its
    only one, or if none of its events measures one of the model's variables.
    """
    table = open_table(source, header_names(parser.schema))
    parser.check_columns(table)
    table.require_rows()
    rows = parser.parse(table)
    if not len(rows):
        variables = listing(parser.schema.variables)
        raise ValueError(f"{table.source} measures none of {variables}, only {listing(parser.events.values())}.")
    del table  # Its text is most of the memory.
    timeline = Timeline(rows, parser.schema)
    stop = timeline.steps_complete(horizon) if ongoing else timeline.steps_begun
    return cut_series(timeline, stop, horizon)

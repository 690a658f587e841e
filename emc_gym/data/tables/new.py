"""New series, read as a model's training data was."""

from dataclasses import replace
from typing import Any

from emc_gym.data.matching import listing
from emc_gym.data.schema import Schema
from emc_gym.data.tables.rows import Parser, header_names
from emc_gym.data.tables.sources import open_table
from emc_gym.data.tables.steps import Cut, Steps, gather
from emc_gym.data.tables.timeline import timelines


def parser_for(schema: Schema | None, variables: tuple[str, ...], **changes: Any) -> Parser:
    """For a model with this schema and these variables. `changes` are what the user says of the new source."""
    schema = schema or Schema()  # A model that was fitted on arrays has none.
    schema = replace(schema, variables=variables, id="id" if schema.id is None else schema.id)
    return Parser(replace(schema, **changes), changes.get("decimal"), changes.get("dates"))


def read_new(source: Any, parser: Parser, horizon: int, ongoing: bool) -> Steps:
    """If the series are `ongoing`, a step that later rows could still change is left out."""
    table = open_table(source, header_names(parser.schema))
    parser.check(table)
    table.require_rows()
    if not len(rows := parser(table)):
        variables = listing(parser.schema.variables)
        raise ValueError(f"{table.source} measures none of {variables}, only {listing(parser.events.values())}.")
    lines = timelines(rows, parser.schema)
    return gather([Cut(line, line.complete(horizon) if ongoing else line.begun, horizon=horizon) for line in lines])

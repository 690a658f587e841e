"""Which columns hold the labels, and which one says when their events happened."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from emc_gym.data.errors import Option
from emc_gym.data.schema import LAST_ROW, NO_ONSET, Schema
from emc_gym.data.tables.dated import has_time
from emc_gym.data.tables.kinds import Kind, kind_of
from emc_gym.data.tables.labels import Labels, read_known_labels, read_labels
from emc_gym.data.tables.roles import Roles
from emc_gym.data.tables.table import RawTable

_EVENT = "event"  # The label of events that have no name.
_TIME_NAME = re.compile(r"(.*[\W_])?(time|timestamp|date|datetime|onset)([\W_].*)?|.*[\W_]at", re.IGNORECASE)


def dating_column(table: RawTable, schema: Schema, own_table: bool, settled: bool) -> str | None:
    """That of the labels' `own_table`, or of the readings, which the schema takes for the events' times."""
    if schema.onset in (LAST_ROW, NO_ONSET) or (settled and not schema.onset and not schema.window):
        return None
    if schema.onset_column and not settled:
        table.require([schema.onset_column], " It was given as ", Option("onset"), ".")
    named = table.find(schema.onset_column)
    time = table.find(schema.time)
    if not own_table:
        return None if named == time else named
    return named or (time if time and has_time(table, time).any() else None)


def other_dating_column(
    table: RawTable, schema: Schema, chosen: Sequence[str], ignored: Sequence[str], ids: Collection[str], needed: bool
) -> str | None:
    """A column of another name that has a time in just those rows of a table of labels which say yes.

    A date of death beside a flag is no reason to change the task. So it counts only if times are `needed`, or if some
    of the readings' `ids` have no row, as in a log of events.
    """
    if table.find(schema.joined_by) is None:
        return None
    is_log = not set(ids) <= set(table.categories(schema.joined_by).texts)
    if not (is_log or needed):
        return None
    taken = {*ignored, *chosen, table.find(schema.joined_by), table.find(schema.origin_column)}
    for name in filter(None, table.names):
        if name in taken or not (_TIME_NAME.fullmatch(name) or kind_of(table.column(name), ()) is Kind.TIME):
            continue
        trial = replace(schema, onset=name)
        is_dated = has_time(table, name)
        with suppress(ValueError):  # The labels are read again, and a fault of theirs is reported then.
            _, labels = find_labels(table, trial, Roles(trial, [schema.joined_by], ignored, ()), chosen, True, name)
            if np.array_equal((labels.values == 1).any(axis=1), is_dated) and (is_log or not is_dated.all()):
                return name
    return None


def find_labels(
    table: RawTable, schema: Schema, roles: Roles, chosen: Sequence[str], own_table: bool, dated_by: str | None
) -> tuple[list[str], Labels]:
    """The columns of labels and what they hold. Where an event's time is known, it needs no column of its own."""
    known = list(schema.label_columns)
    if known and not chosen and all(map(table.find, known)):
        return known, read_known_labels(table, known, schema)
    columns = roles.labels(table, chosen, own_table, optional=bool(dated_by) or schema.onset == LAST_ROW)
    if len(known) == len(columns) == 1 and chosen:
        return columns, read_known_labels(table, columns, schema)
    if columns:
        return columns, read_labels(table, columns)
    happened = has_time(table, dated_by) if dated_by else np.ones(len(table), bool)
    return [], Labels([_EVENT], happened[:, None].astype(np.float32), [None])

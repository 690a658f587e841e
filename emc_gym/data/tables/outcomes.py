"""What the tables say of the labels: of each id, of each row, or of events with a time."""

from dataclasses import dataclass, replace

import numpy as np

from emc_gym.data.matching import ABSENT, listing
from emc_gym.data.schema import CHANGE, LAST_ROW, NO_ONSET
from emc_gym.data.tables.cells import CellReader
from emc_gym.data.tables.changes import shows_onsets, without_resting_state
from emc_gym.data.tables.dated import DatedEvents, check_kind, event_id_codes, read_events
from emc_gym.data.tables.joining import join, labels_by_id
from emc_gym.data.tables.labels import Labels
from emc_gym.data.tables.marks import events_of_other_rows
from emc_gym.data.tables.parsing import Parser, read_ids
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.table import RawTable

_IDS_SHOWN = 3


@dataclass(frozen=True)
class Outcomes:
    """One of `by_id` and `by_row` is given, and `events` adds to it.

    Attributes:
        onset: Where the events' times come from, as in `Schema`.
        by_id: `[ids, L]`, each id's labels.
        by_row: `[rows, L]`, those of each of the sorted rows of readings.
    """

    names: list[str]
    classes: np.ndarray | None
    onset: str | None
    by_id: np.ndarray | None = None
    by_row: np.ndarray | None = None
    events: DatedEvents | None = None
    left_out: tuple[str, ...] = ()


def from_readings(table: RawTable, labels: Labels, parser: Parser, rows: ParsedRows, settled: bool) -> Outcomes:
    """Of labels that stand in the readings' own rows."""
    schema = parser.schema
    onset = schema.onset
    id_codes = read_ids(table, schema.id).codes
    if not schema.window and onset not in (LAST_ROW, NO_ONSET):
        if settled:
            onset = onset and CHANGE
        elif _may_change(labels, id_codes):
            events = without_resting_state(labels, rows)
            order = _in_time_order(table, parser, rows, id_codes)
            if onset or shows_onsets(events._replace(values=events.values[order]), id_codes[order], schema.blank_is_no):
                labels = events
                onset = CHANGE
    if onset == LAST_ROW or (not schema.window and onset != CHANGE):
        if onset in (LAST_ROW, NO_ONSET):  # A series has a label if any of its rows has.
            labels = labels._replace(columns=[None] * len(labels.names))
        return Outcomes(labels.names, labels.classes, onset, by_id=labels_by_id(table, labels, id_codes, rows.ids))
    Y = np.nan_to_num(labels.values) if schema.blank_is_no else labels.values
    others = events_of_other_rows(table, parser, rows, Y)
    return Outcomes(labels.names, labels.classes, onset, by_row=Y[rows.positions], events=others)


def from_table(table: RawTable, labels: Labels, parser: Parser, rows: ParsedRows) -> Outcomes:
    """Of a table that is joined by id, and whose rows have no time."""
    schema = parser.schema
    if schema.onset not in (None, LAST_ROW, NO_ONSET) and not schema.window:
        table.require([schema.onset_column or schema.time], " It must say when each event happened.")
    id_codes = join(table, schema.joined_by, rows)
    if schema.onset in (LAST_ROW, NO_ONSET):
        labels = labels._replace(columns=[None] * len(labels.names))
    Y = labels_by_id(table, labels, id_codes, rows.ids)
    return Outcomes(labels.names, labels.classes, schema.onset, by_id=Y, left_out=_spare_rows(labels, id_codes))


def from_events(
    table: RawTable, column: str, labels: Labels, parser: Parser, rows: ParsedRows, apart: bool, settled: bool
) -> Outcomes:
    """Of a table whose `column` dates its rows. If it is `apart` from the readings, an id with no row had no event."""
    schema = parser.schema
    id_codes = event_id_codes(table, schema.joined_by, rows.ids) if apart else read_ids(table, schema.id).codes
    if (id_codes == ABSENT).all() and not settled:  # New series may well have had no event.
        theirs = listing(table.categories(schema.joined_by).texts, _IDS_SHOWN)
        raise ValueError(f"{table.source} has the ids {theirs}, but the readings {listing(rows.ids, _IDS_SHOWN)}.")
    reader = CellReader(replace(schema, decimal=parser.numbers.mark, dates=parser.times.order or schema.dates)).times
    events = read_events(table, column, labels.values, id_codes, reader)
    check_kind(table.source, reader.kind, parser.times.kind)

    used = id_codes != ABSENT
    Y = np.zeros((len(rows.ids), len(labels.names)), np.float32)
    Y[id_codes[used]] = np.nan  # It stays unknown where all of an id's rows leave it blank.
    np.fmax.at(Y, id_codes[used], 0 * labels.values[used])
    return Outcomes(labels.names, None, column, by_id=Y, events=events, left_out=_spare_rows(labels, id_codes))


def _may_change(labels: Labels, id_codes: np.ndarray) -> bool:
    """A quick look that spares most tables a sort: does any row differ from the last of its id?"""
    Y = np.nan_to_num(labels.values, nan=-1)
    last = np.zeros((id_codes.max() + 1, Y.shape[1]), Y.dtype)
    last[id_codes] = Y
    return not np.array_equal(last[id_codes], Y)


def _in_time_order(table: RawTable, parser: Parser, rows: ParsedRows, id_codes: np.ndarray) -> np.ndarray:
    """The positions of all the table's rows, those that are no readings too."""
    if len(rows) == len(table):
        return rows.positions
    return np.lexsort((parser.times.read(table, parser.schema.time), id_codes))


def _spare_rows(labels: Labels, id_codes: np.ndarray) -> tuple[str, ...]:
    spare = id_codes == ABSENT
    if not spare.any():
        return ()
    positive = np.count_nonzero((labels.values[spare] == 1).any(axis=1))
    return (f"{spare.sum():,} rows of labels (no series has their id{f'; {positive:,} say yes' if positive else ''})",)

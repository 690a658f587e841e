"""Tables of events, each row of which has an id and a time."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import ABSENT, key
from emc_gym.data.schema import Schema
from emc_gym.data.tables.labels import in_event
from emc_gym.data.tables.numbers import NOT_MEASURED
from emc_gym.data.tables.table import RawTable
from emc_gym.data.tables.times import TimeKind, TimeReader


class DatedEvents(NamedTuple):
    """E times at which some label is true, sorted by id and time.

    Attributes:
        labels: `[E, L]`, which ones are.
        ends: `[E]`, False where the event goes on in the next row.
        n_events: One that lasts for several rows counts once for each of its labels.
    """

    id_codes: np.ndarray
    times: np.ndarray
    labels: np.ndarray
    ends: np.ndarray
    n_events: int


def has_time(table: RawTable, column: str) -> np.ndarray:
    texts, codes = table.categories(column)
    return np.array([key(text) not in NOT_MEASURED for text in texts])[codes]


def event_id_codes(table: RawTable, column: str, ids: Sequence[str]) -> np.ndarray:
    """For each row, its id's position in `ids`, or `ABSENT`. The events of a single recording need no id."""
    if len(ids) == 1 and table.find(column) is None:
        return np.zeros(len(table), int)
    table.require([column], " Events are joined by id.")
    names, codes = table.required_categories(column, "an id")
    code_of = {name: code for code, name in enumerate(ids)}
    return np.array([code_of.get(name, ABSENT) for name in names])[codes]


def read_events(table: RawTable, column: str, Y: np.ndarray, id_codes: np.ndarray, reader: TimeReader) -> DatedEvents:
    """From the labels `Y` of each row. A row that has none needs no time."""
    is_dated = has_time(table, column)
    says_yes = (Y == 1).any(axis=1)
    if (says_yes & ~is_dated).any():
        advice = (" Give its time, or ignore all times with ", Option("onset", "none"), ".")
        table.refuse(column, says_yes & ~is_dated, "does not say when this row's event happened.", *advice)
    times = np.full(len(table), np.nan)
    if is_dated.any():
        parts = np.split(is_dated, np.cumsum([len(sheet) for sheet in table.sheets])[:-1])
        dated = RawTable(sheet.without(~own) for sheet, own in zip(table.sheets, parts, strict=True))
        times[is_dated] = reader.read(dated, column)

    rows = np.flatnonzero(is_dated & (id_codes != ABSENT) & ~np.isnan(Y).all(axis=1))
    rows = rows[np.lexsort((times[rows], id_codes[rows]))]
    labels = Y[rows] == 1
    is_event = says_yes[rows]
    same_id = np.diff(id_codes[rows]) == 0
    same_time = np.diff(times[rows]) == 0
    # A table whose rows mostly say no gives the state at each time, so that a run of rows is one event.
    of_ids_with_events = np.isin(id_codes[rows], id_codes[rows][is_event])
    gives_states = 2 * is_event.sum() < of_ids_with_events.sum()
    goes_on = same_id & (same_time | gives_states)
    ends = is_event.copy()
    ends[:-1] &= ~(goes_on & is_event[1:])
    count = labels.sum() - (goes_on[:, None] & labels[:-1] & labels[1:]).sum()
    return DatedEvents(id_codes[rows][is_event], times[rows][is_event], labels[is_event], ends[is_event], int(count))


def check_kind(source: str, kind: TimeKind | None, of_readings: TimeKind | None) -> None:
    if kind is not None and kind is not of_readings:
        problem = f"{source}: the events' times are {kind}s, but the readings' are {of_readings}s."
        raise OptionError(problem, " Write them alike, or ignore the events' with ", Option("onset", "none"), ".")


class KnownEvents:
    """When the events of new recordings ended, so that a series can begin after each. The table is read once."""

    def __init__(self, table: RawTable, schema: Schema, reader: TimeReader) -> None:
        column = table.find(schema.onset_column) or schema.time
        table.require([column], " It says when each event happened.")
        says = in_event(table, schema)
        if says is None:
            says = has_time(table, column).astype(float)
        self._of_any_id = not schema.id and table.find(schema.joined_by) is None
        ids = [""] if self._of_any_id else table.categories(schema.joined_by).texts
        events = read_events(table, column, says[:, None], event_id_codes(table, schema.joined_by, ids), reader)
        self.source = table.source
        self._kind = reader.kind
        self._ends: dict[str, list[float]] = {}
        for code, time in zip(events.id_codes[events.ends].tolist(), events.times[events.ends].tolist(), strict=True):
            self._ends.setdefault(ids[code], []).append(time)

    def check_kind(self, of_readings: TimeKind | None) -> None:
        check_kind(self.source, self._kind, of_readings)

    def of(self, name: str) -> list[float]:
        return self._ends.get("" if self._of_any_id else name, [])

    def dated(self, ids: Sequence[str]) -> DatedEvents:
        ends = [self.of(name) for name in ids]
        id_codes = np.repeat(np.arange(len(ids)), list(map(len, ends)))
        times = np.array([time for own in ends for time in own])
        return DatedEvents(id_codes, times, np.ones((len(times), 1), bool), np.ones(len(times), bool), len(times))

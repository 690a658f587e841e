"""Where events stand on a timeline, and where a recording starts afresh after one."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from emc_gym.data.tables.dated import DatedEvents
from emc_gym.data.tables.parsing import Parser, read_ids
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.table import RawTable
from emc_gym.data.tables.timeline import Timeline


class Marks(NamedTuple):
    """E places at which some label is true.

    Attributes:
        rows: `[E]`, the timeline's last row by then.
        steps: `[E]`, of the recording, from 0. One may lie after the last row's.
        labels, ends: As in `DatedEvents`.
    """

    rows: np.ndarray
    steps: np.ndarray
    labels: np.ndarray
    ends: np.ndarray


def marks_at(timeline: Timeline, rows: np.ndarray, labels: np.ndarray) -> Marks:
    return Marks(rows, timeline.steps[rows], labels, np.ones(len(rows), bool))


def marks_of_rows(timeline: Timeline, Y: np.ndarray) -> Marks:
    """From the labels of each of the timeline's rows."""
    rows = np.flatnonzero((Y == 1).any(axis=1))
    return marks_at(timeline, rows, Y[rows] == 1)


def marks_of_events(timeline: Timeline, events: DatedEvents) -> tuple[Marks, np.ndarray]:
    """Also a mask of the events that have no place, since they come before their id's first reading."""
    rows, steps = timeline.places(events.id_codes, events.times)
    placed = rows >= 0
    return Marks(rows[placed], steps[placed], events.labels[placed], events.ends[placed]), ~placed


def together(parts: Sequence[Marks]) -> Marks:
    return Marks(*map(np.concatenate, zip(*parts, strict=True)))


def events_of_other_rows(table: RawTable, parser: Parser, rows: ParsedRows, Y: np.ndarray) -> DatedEvents:
    """A row that is left out of the readings still dates an event. `Y` has the labels of all the table's rows."""
    is_wanted = (Y == 1).any(axis=1)
    is_wanted[rows.positions] = False
    wanted = np.flatnonzero(is_wanted)
    id_codes = np.zeros(0, int)
    times = np.zeros(0)
    if len(wanted):
        id_codes = read_ids(table, parser.id_column(table)).codes[wanted]
        times = parser.times.read(table, parser.schema.time)[wanted]
    order = np.lexsort((times, id_codes))
    # They are not counted, since most only repeat what the rows around them say.
    return DatedEvents(id_codes[order], times[order], Y[wanted[order]] == 1, np.ones(len(wanted), bool), 0)


def restart_rows(timeline: Timeline, marks: Marks, is_clear: np.ndarray | None) -> np.ndarray:
    """After each event, the first row that begins a step and is in no event itself, as the mask `is_clear` says.

    `LiveSteps` finds the same rows one at a time.
    """
    begins_id = np.diff(timeline.rows.id_codes, prepend=-1) != 0
    may_restart = np.diff(timeline.steps, prepend=-1) != 0
    if is_clear is not None:
        may_restart &= is_clear
    candidates = np.flatnonzero(may_restart | begins_id)
    following = np.unique(np.searchsorted(candidates, marks.rows[marks.ends], "right"))
    rows = candidates[following[following < len(candidates)]]
    return rows[~begins_id[rows]]

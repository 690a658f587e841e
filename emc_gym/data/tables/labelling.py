"""The series of a timeline, each with its labels and their onsets. An event that none of them holds is counted."""

from typing import NamedTuple

import numpy as np

from emc_gym.data.schema import LAST_ROW
from emc_gym.data.tables.cutting import Segments, find_segments, restarting_segments
from emc_gym.data.tables.marks import Marks, marks_at, marks_of_events, marks_of_rows, restart_rows, together
from emc_gym.data.tables.outcomes import Outcomes
from emc_gym.data.tables.timeline import Timeline

_EARLY = "before their id's first reading"


class Labelled(NamedTuple):
    """`Y` and `onsets` have a row for each of the `segments`.

    Attributes:
        restarts: The recordings start afresh after each event.
    """

    segments: Segments
    Y: np.ndarray
    onsets: np.ndarray | None = None
    restarts: bool = False
    left_out: tuple[str, ...] = ()


def label_series(timeline: Timeline, outcomes: Outcomes) -> Labelled:
    if timeline.schema.window:
        return _windows(timeline, outcomes)
    if timeline.schema.has_onsets:
        return _with_onsets(timeline, outcomes)
    segments = find_segments(timeline)
    return Labelled(segments, _stated(timeline, outcomes, segments))


def _windows(timeline: Timeline, outcomes: Outcomes) -> Labelled:
    """A window has the labels of the events in it."""
    schema = timeline.schema
    segments = find_segments(timeline)
    Y = _stated(timeline, outcomes, segments)
    marks, early = _dated_marks(timeline, outcomes)
    windows = segments.holding(marks.rows)
    is_inside = marks.steps < segments.stops[windows]
    if schema.step is None:  # A row stands for all the time until the next one is due.
        is_inside |= marks.steps <= timeline.steps[marks.rows] + 1
    np.fmax.at(Y, windows[is_inside], np.where(marks.labels[is_inside], 1, np.nan))
    outside = _counted(marks.labels[~is_inside].sum(), "in no window that has a reading")
    return Labelled(segments, Y, left_out=(*_counted(early.sum(), _EARLY), *outside))


def _with_onsets(timeline: Timeline, outcomes: Outcomes) -> Labelled:
    marks, early = _dated_marks(timeline, outcomes)
    n_events = 0 if outcomes.events is None else outcomes.events.n_events
    is_clear = None
    if outcomes.by_row is not None:
        marks = together([marks, marks_of_rows(timeline, outcomes.by_row)])
        is_clear = np.fmax.reduce(outcomes.by_row, axis=1) == 0
        n_events += _count_runs(outcomes.by_row, timeline.rows.id_codes)

    segments = restarting_segments(timeline, restart_rows(timeline, marks, is_clear))
    onsets = _first_steps(marks, segments)
    times_in_recording = np.zeros((len(timeline.rows.ids), onsets.shape[1]), int)
    np.add.at(times_in_recording, segments.id_codes, ~np.isnan(onsets))
    restarts = bool(timeline.schema.restarts or times_in_recording.max() > 1)
    if not restarts:
        segments = find_segments(timeline)
        onsets = _first_steps(marks, segments)

    Y = _stated(timeline, outcomes, segments)
    if not restarts:  # A series whose event came before it is no example of one that stays clear.
        Y[early > 0] = np.nan
    Y[~np.isnan(onsets)] = 1
    n_merged = n_events - int(early.sum()) - int(np.sum(Y == 1))
    merged = _counted(n_merged, "no clear step lies between them and an earlier one")
    return Labelled(segments, Y, onsets, restarts, (*_counted(early.sum(), _EARLY), *merged))


def _stated(timeline: Timeline, outcomes: Outcomes, segments: Segments) -> np.ndarray:
    """The labels apart from dated events: yes if any row says so, and unknown if none says anything."""
    if outcomes.by_id is not None:
        Y = outcomes.by_id[segments.id_codes]
        return 0 * Y if timeline.schema.onset == LAST_ROW else Y
    assert outcomes.by_row is not None
    has_rows = np.diff(segments.first_rows, append=len(timeline.rows)) > 0
    Y = np.full((len(has_rows), len(outcomes.names)), np.nan, np.float32)
    Y[has_rows] = np.fmax.reduceat(outcomes.by_row, segments.first_rows[has_rows])
    return Y


def _dated_marks(timeline: Timeline, outcomes: Outcomes) -> tuple[Marks, np.ndarray]:
    """Those that the rows' own labels do not give; and `[ids, L]`, how many came before the first reading."""
    early = np.zeros((len(timeline.rows.ids), len(outcomes.names)), int)
    events = outcomes.events
    if events is not None:
        marks, is_early = marks_of_events(timeline, events)
        np.add.at(early, events.id_codes[is_early], events.labels[is_early])
        return marks, early
    assert outcomes.by_id is not None
    labels = outcomes.by_id == 1
    last_rows = np.append(timeline.first_rows[1:], len(timeline.rows)) - 1
    chosen = labels.any(axis=1) & (timeline.steps_begun > 0) & (timeline.schema.onset == LAST_ROW)
    return marks_at(timeline, last_rows[chosen], labels[chosen]), early


def _first_steps(marks: Marks, segments: Segments) -> np.ndarray:
    """`[S, L]`, the step of each series, from 1, at which each label is first true; or NaN."""
    onsets = np.full((len(segments.names), marks.labels.shape[1]), np.nan)
    series = segments.holding(marks.rows)
    steps = marks.steps - segments.first_steps[series] + 1
    marked, labels = np.nonzero(marks.labels)
    np.fmin.at(onsets, (series[marked], labels), steps[marked])
    return onsets


def _count_runs(Y: np.ndarray, id_codes: np.ndarray) -> int:
    """How often a label begins to be true."""
    count = 0
    for values in Y.T:
        known = ~np.isnan(values)
        says_yes = values[known] == 1
        goes_on = says_yes[1:] & says_yes[:-1] & (np.diff(id_codes[known]) == 0)
        count += int(says_yes.sum() - goes_on.sum())
    return count


def _counted(n_events: int, reason: str) -> tuple[str, ...]:
    return (f"{n_events:,} events ({reason})",) if n_events > 0 else ()

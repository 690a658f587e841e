"""The steps that one batch of live rows completes."""

from typing import NamedTuple

import numpy as np

from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.totals import Totals, as_readings
from emc_gym.data.tables.tracks import LiveSeries, Track

_EMPTY = 0  # The place of the totals of a step without a row.


class Steps(NamedTuple):
    """S steps in the order in which they became complete, and the series that have ended.

    Attributes:
        series, numbers, times: For each step: whose it is, which of theirs (from 1), and when it was complete.
        readings: `[S, features]`.
        ended: Each series that has ended, with how many of the steps came before that.
    """

    series: list[LiveSeries]
    numbers: list[int]
    times: list[float]
    readings: np.ndarray
    ended: list[tuple[LiveSeries, int]]


class Batch:
    """Notes what becomes of each row, so that all the arithmetic can then be done at once."""

    def __init__(self, adding: Totals, n_static: int) -> None:
        self._adding = adding
        self._n_static = n_static
        self._rows: list[int] = []
        self._places_of_rows: list[int] = []
        self._n_places = _EMPTY + 1
        self._carried: dict[int, np.ndarray] = {}
        self._tracks: list[Track] = []

        self._series: list[LiveSeries] = []
        self._numbers: list[int] = []
        self._times: list[float] = []
        self._places_of_steps: list[int] = []
        self._static: list[list[float] | None] = []
        self._ended: list[tuple[LiveSeries, int]] = []

    def add_row(self, track: Track, row: int) -> None:
        """Add it to the track's latest step."""
        self._rows.append(row)
        self._places_of_rows.append(self._place(track))

    def add_step(self, track: Track, series: LiveSeries, step: int, time: float) -> None:
        """Hand out a step of the track's recording. One after its latest has no row."""
        has_rows = track.place is not None or track.totals is not None
        self._places_of_steps.append(self._place(track) if has_rows else _EMPTY)
        track.place = None
        series.time = time
        self._series.append(series)
        self._numbers.append(step - series.first_step + 1)
        self._times.append(time)
        self._static.append(track.static)

    def add_end(self, series: LiveSeries) -> None:
        self._ended.append((series, len(self._series)))

    def steps(self, rows: ParsedRows | None = None) -> Steps:
        """Add the `rows` up. Each track keeps the totals of a step that is not complete."""
        totals = self._adding.zeros(self._n_places)
        if self._carried:
            totals[list(self._carried)] = list(self._carried.values())
        if rows is not None and self._rows:
            used = rows if len(self._rows) == len(rows) else rows.take(np.array(self._rows))
            self._adding.add(totals, np.array(self._places_of_rows), used)
        for track in self._tracks:
            if track.place is not None:
                track.totals = totals[track.place].copy()
                track.place = None
        values = self._adding.values(totals[self._places_of_steps])
        static = np.array(self._static if self._n_static else [], float).reshape(len(values), self._n_static)
        return Steps(self._series, self._numbers, self._times, as_readings(values, static), self._ended)

    def _place(self, track: Track) -> int:
        """Where the totals of the track's latest step are in this batch."""
        if track.place is None:
            track.place = self._n_places
            self._n_places += 1
            self._tracks.append(track)
            if track.totals is not None:
                self._carried[track.place] = track.totals
                track.totals = None
        return track.place

"""What is kept of each live id between its rows, and for how long."""

import math
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields
from itertools import compress, islice
from operator import attrgetter
from typing import Any

import numpy as np

MOST_DECIDED = 100_000
_MOST_ENDED = 1000
NO_SLOT = -1


@dataclass(slots=True, eq=False)
class LiveSeries:
    """An id's series, or one part of its recording: a window, or the stretch after an event.

    Attributes:
        number: It tells apart series that have had the same name.
        first_step: The step of its recording, from 0, at which it begins.
        time: That of the latest step that has been handed out.
        slot, decided: The reader of the steps sets these: where it keeps the series, and that it wants no more steps.
    """

    id: str
    name: str
    number: int
    first_step: int = 0
    time: float = math.nan
    slot: int = NO_SLOT
    decided: bool = False


@dataclass(slots=True, eq=False)
class Track:
    """Where an id has got to.

    Attributes:
        heard: What the clock showed when its latest row came.
        rows, first_time, last_time: Of its readings so far.
        step: That of its latest reading, from 0. Those before `next_step` have been handed out.
        digests: Of the rows that a new one could repeat.
        gap_named: A long gap between its rows has been reported.
        had_event, restarts: Whether its latest series has had an event, and how many series came before that one.
        event_times: Of the events that rows without a reading have told of, until a reading passes them.
        totals: Of the rows so far in a step that is not complete. While a batch is read, they are at its `place`.
    """

    id: str
    heard: float
    rows: int = 0
    first_time: float = math.inf
    last_time: float = -math.inf
    origin: float = 0.0
    step: int = 0
    next_step: int = 0
    digests: list[int] = field(default_factory=list)
    static: list[float] | None = None
    gap_named: bool = False
    had_event: bool = False
    restarts: int = 0
    event_times: list[float] = field(default_factory=list)
    series: LiveSeries | None = None
    totals: np.ndarray | None = None
    place: int | None = None


_TRACK_FIELDS = [each.name for each in fields(Track) if each.name not in ("series", "totals", "place")]
_SERIES_FIELDS = [each.name for each in fields(LiveSeries)]


class Tracks:
    """The tracks by id. In each group, the one that has been silent for the longest comes first.

    Attributes:
        open: Those with a series to decide.
        decided: Those whose further rows must not be taken for a new series. Only so many are kept.
        ended: The last few that have ended, so that a straggling row does not begin them again.
        forgotten: How many decided ones have been dropped to make room.
    """

    def __init__(self) -> None:
        self.open: OrderedDict[str, Track] = OrderedDict()
        self.decided: OrderedDict[str, Track] = OrderedDict()
        self.ended: OrderedDict[str, Track] = OrderedDict()
        self.forgotten = 0

    def find(self, name: str) -> Track | None:
        """The track of an id that has not ended."""
        return self.open.get(name) or self.decided.get(name)

    def heard(self, track: Track) -> None:
        """Put a track last in the group to which it now belongs."""
        is_decided = track.series is not None and track.series.decided
        group, other = (self.decided, self.open) if is_decided else (self.open, self.decided)
        if track.id in group:
            group.move_to_end(track.id)
            return
        other.pop(track.id, None)
        self.ended.pop(track.id, None)
        group[track.id] = track
        if len(self.decided) > MOST_DECIDED:
            self.decided.popitem(last=False)
            self.forgotten += 1

    def end(self, track: Track) -> None:
        self.open.pop(track.id, None)
        self.decided.pop(track.id, None)
        self.ended[track.id] = track
        if len(self.ended) > _MOST_ENDED:
            self.ended.popitem(last=False)

    def silent(self, clock: float, length: float) -> Iterator[Track]:
        """Those that have not been heard for more than this length. Each must be ended before the next is asked for."""
        for group in (self.open, self.decided):
            while group:
                oldest = next(iter(group.values()))
                if oldest.heard > clock:
                    # Its leap in time was never borne out, and it must not hold up the ends of those behind it.
                    oldest.heard = clock
                    group.move_to_end(oldest.id)
                elif clock - oldest.heard > length:
                    yield oldest
                else:
                    break

    def state(self) -> tuple[dict[str, Any], np.ndarray]:
        """Values that JSON can hold, and the totals of the tracks that have any."""
        tracks = [track for group in self._groups() for track in group.values()]
        document = {
            "forgotten": self.forgotten,
            "sizes": list(map(len, self._groups())),
            "tracks": _columns(tracks, _TRACK_FIELDS),
            "series": _columns([track.series for track in tracks if track.series], _SERIES_FIELDS),
            "have_series": [track.series is not None for track in tracks],
            "have_totals": [track.totals is not None for track in tracks],
        }
        return document, np.array([track.totals for track in tracks if track.totals is not None])

    def restore(self, document: dict[str, Any], totals: np.ndarray) -> None:
        self.forgotten = document["forgotten"]
        tracks = list(map(Track, *document["tracks"]))
        all_series = map(LiveSeries, *document["series"])
        for track, series in zip(compress(tracks, document["have_series"]), all_series, strict=True):
            track.series = series
        for track, own in zip(compress(tracks, document["have_totals"]), totals, strict=True):
            track.totals = own.copy()
        in_order = iter(tracks)
        for group, size in zip(self._groups(), document["sizes"], strict=True):
            group.update((track.id, track) for track in islice(in_order, size))

    def _groups(self) -> list[OrderedDict[str, Track]]:
        return [self.open, self.decided, self.ended]


def _columns(items: Sequence[object], names: Sequence[str]) -> list[list[Any]]:
    """A list for each field, which is several times as quick to make and write as one for each item."""
    return [list(map(attrgetter(name), items)) for name in names]

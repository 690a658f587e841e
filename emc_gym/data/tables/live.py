"""Steps from rows that keep arriving. They are the same however the rows are divided into batches."""

import math
import sys
from bisect import bisect_left, insort
from collections.abc import Iterable
from typing import Any

import numpy as np

from emc_gym.data.errors import MessagePart, Option, OptionError, Report
from emc_gym.data.matching import ABSENT
from emc_gym.data.schema import FIRST, ZERO
from emc_gym.data.tables.batch import Batch, Steps
from emc_gym.data.tables.cutting import MOST_STEPS, window_name
from emc_gym.data.tables.live_rows import LiveParser, LiveRows
from emc_gym.data.tables.ordering import TOTAL
from emc_gym.data.tables.parsing import EVENTS_UNTOLD, Parser
from emc_gym.data.tables.rows import ParsedRows
from emc_gym.data.tables.silence import Silence
from emc_gym.data.tables.table import Sheet
from emc_gym.data.tables.timeline import BEFORE_ZERO, steps_since
from emc_gym.data.tables.times import TimeKind, step_length
from emc_gym.data.tables.totals import Totals
from emc_gym.data.tables.tracks import MOST_DECIDED, LiveSeries, Track, Tracks

_LONG_GAP = 2  # Times the longest that is usual.


class _RowError(Exception):
    """What is wrong with a row, in the parts of a message that follow its place."""


class LiveSteps:
    """Gives each step once, as soon as no later row can change it. Each id's steps must arrive in order.

    Args:
        horizon: The length of the longest usual series. No later step is wanted, unless the series are `unlimited`.
        end: The column, or the event, that marks a series' last row.
        silence: The time without a row after which an id has ended.
        report: Told of each row that is skipped, and of whatever else the user should know.

    Attributes:
        skipped: How many rows were faulty, late or repeated.
    """

    def __init__(
        self,
        parser: Parser,
        horizon: int,
        end: str | None,
        silence: str | None,
        report: Report,
        unlimited: bool = False,
    ) -> None:
        self.tracks = Tracks()
        self.skipped = 0
        self._parser = parser
        self._schema = schema = parser.schema
        self._horizon = min(horizon, schema.window or horizon)
        self._limit = (schema.window or sys.maxsize) if unlimited else self._horizon
        self._has_end = end is not None
        self._report = report
        self._rows = LiveParser(parser, end, self.skip)
        self._silence = Silence(silence)
        self._adding = Totals(schema)
        self._n_static = len(schema.features_of(schema.static_columns))
        self._length = None if schema.step is None else step_length(schema.step)
        self._names_gaps = silence is None and not schema.window
        self._n_series = 0
        self._noted: set[str] = set()
        self._batch = self._new_batch()

    def add(self, sheet: Sheet) -> Steps:
        """The steps that these rows complete."""
        live = self._rows.parse(sheet)
        if live is None:
            return self._steps()
        self._silence.check_unit(self._parser.times, sheet.source)
        for note in self._parser.new_notes():
            self._report(OptionError(note))
        if self._parser.events_untold and not self._has_end:
            self._note_once("events", *EVENTS_UNTOLD)
        self._take_rows(live)
        return self._steps(live.rows)

    def end(self, ids: Iterable[str]) -> Steps:
        """These ids have ended, so a step that has begun is complete."""
        for name in ids:
            if track := self.tracks.find(name):
                self._end(track)
            elif name not in self.tracks.ended:
                self._report(OptionError(f"there is no series {name!r} to end."))
        return self._steps()

    def close(self) -> Steps:
        """At the end of the input, the last step of each series that has reached the horizon."""
        for track in self.tracks.open.values():
            if track.series and track.step - track.series.first_step + 1 == self._limit:
                self._hand_out(track, track.step + 1)
        return self._steps()

    def retire(self, series: LiveSeries) -> None:
        """It is decided, so no more of its steps are wanted."""
        series.decided = True
        track = self.tracks.open.get(series.id)
        if track is None or track.series is not series:
            return
        track.totals = None
        self.tracks.heard(track)
        if self.tracks.forgotten:
            problem = f"over {MOST_DECIDED:,} decided ids have not ended. The longest silent are forgotten, so that "
            advice = (" Tell when series end with ", Option("end"), " or ", Option("silence"), ".")
            self._note_once("forgotten", problem, "a later row of theirs begins a new series.", *advice)

    def skip(self, error: OptionError) -> None:
        self.skipped += 1
        self._report(OptionError("skipped ", *error.args))

    def state(self) -> tuple[dict[str, Any], np.ndarray]:
        """All that the rows have changed: values that JSON can hold, and an array."""
        tracks, totals = self.tracks.state()
        document = {
            "tracks": tracks,
            "parser": self._parser.state(),
            "clock": [self._silence.clock, self._silence.last_time],
            "series": self._n_series,
            "noted": sorted(self._noted),
        }
        return document, totals

    def restore(self, document: dict[str, Any], totals: np.ndarray) -> None:
        self.tracks.restore(document["tracks"], totals)
        self._parser.restore(document["parser"])
        self._silence.clock, self._silence.last_time = document["clock"]
        self._n_series = document["series"]
        self._noted = set(document["noted"])

    def _take_rows(self, live: LiveRows) -> None:
        rows = live.rows
        digests = [None] * len(rows) if live.digests is None else live.digests.tolist()
        columns = (rows.ids, rows.times.tolist(), digests, live.are_readings.tolist(), live.are_ends.tolist())
        in_event = live.in_event.tolist()
        for row, (name, time, digest, is_reading, is_end) in enumerate(zip(*columns, strict=True)):
            if self._silence.moves_on(time):
                for silent in self.tracks.silent(self._silence.clock, self._silence.length):
                    self._end(silent)
            try:
                track = self._track(rows, row, name, time, digest)
                if in_event[row] == 1:  # As in a file, it tells of its event even if it is no reading, or a repeat.
                    insort(track.event_times, time)
                if is_reading:
                    self._take_reading(track, rows, row, time, digest, in_event[row])
            except _RowError as error:
                self.skip(OptionError(rows.locate(row), *error.args))
                continue
            track.heard = self._silence.heard(time)
            self.tracks.heard(track)
            if is_end:
                self._end(track)

    def _track(self, rows: ParsedRows, row: int, name: str, time: float, digest: int | None) -> Track:
        """The one that a row continues, or a new one."""
        track = self.tracks.find(name)
        if track is not None:
            if not self._silence.has_ended(track, time):
                return track
            self._end(track)
        if ended := self.tracks.ended.get(name):
            if digest in ended.digests:
                raise _RowError(f" repeats an earlier row of id {name!r}.")
            # Where times count from each series' start, a new series of the same id begins no later than the old one.
            if ended.first_time < time <= ended.last_time:
                raise _RowError(f" is out of order: id {name!r} has already ended.")
        if TOTAL.fullmatch(name):
            raise _RowError(f": {name!r} is a row of totals, not a series.")

        track = Track(name, heard=time)
        if rows.origins is not None:
            track.origin = rows.origins.item(row)
            if math.isnan(track.origin):
                raise _RowError(f": id {name!r} has no {self._schema.origin}, at which its steps would begin.")
        for table in self._parser.joined:
            if table.codes([name])[0] == ABSENT:
                self._report(OptionError(f"{table.source} has no row for id {name!r}, which goes without its values."))
        return track

    def _take_reading(
        self, track: Track, rows: ParsedRows, row: int, time: float, digest: int | None, in_event: float
    ) -> None:
        if time <= track.last_time and digest in track.digests:
            raise _RowError(f" repeats an earlier row of id {track.id!r}.")
        if rows.origins is not None and time < track.origin:
            self._note_once("early", f"leaving out rows before their id's {self._schema.origin}: {rows.locate(row)}.")
            return
        step = self._step_of(track, time)
        if self._schema.restarts:
            self._follow_events(track, step, time, in_event)
        if self._names_gaps and not track.gap_named and time - track.last_time > self._long_gap(track):
            track.gap_named = True
            problem = f"{rows.locate(row)} continues id {track.id!r} after an unusually long gap."
            advice = (" If it begins a new series, give ", Option("end"), " or ", Option("silence"), ".")
            self._report(OptionError(problem, *advice))

        if step > track.step if self._length else time > track.last_time:
            track.digests = []
        if digest is not None:
            track.digests.append(digest)
        if self._n_static:
            arrived = rows.static[row].tolist()
            earlier = track.static or arrived
            track.static = [old if math.isnan(new) else new for old, new in zip(earlier, arrived, strict=True)]

        series = self._enter(track, step)
        track.rows += 1
        if time < track.first_time:
            track.first_time = time
        if time > track.last_time:
            track.last_time = time
        if not series.decided and step - series.first_step < self._limit:
            self._batch.add_row(track, row)
        if self._length is None and track.rows % self._schema.average == 0:
            self._hand_out(track, step + 1)

    def _long_gap(self, track: Track) -> float:
        """A row that comes later than this after the one before may well belong to another series."""
        if not track.rows:
            return math.inf
        schema = self._schema
        if schema.longest_gap and schema.numeric_times == (self._parser.times.kind is TimeKind.NUMBER):
            return _LONG_GAP * max(schema.longest_gap, self._length or 0)
        # Training says nothing of such times, so it is the length of a whole series at this one's pace.
        pace = self._length or (track.last_time - track.first_time) / max(track.step, 1)
        return _LONG_GAP * self._horizon * pace or math.inf

    def _step_of(self, track: Track, time: float) -> int:
        """Rows must come in order of time. Within a bin, any order will do."""
        if self._length is None:
            step = track.rows // self._schema.average
            is_late = time < track.last_time
        else:
            # Until the first bin is complete, an earlier row may still move its start.
            may_move = self._schema.origin == FIRST and track.step == 0 and time < track.first_time
            if may_move and (not track.rows or steps_since(time, track.last_time, self._length) < 1):
                track.origin = time
            step = math.floor(steps_since(track.origin, time, self._length))
            if step < 0 and self._schema.origin == ZERO:
                raise _RowError(*BEFORE_ZERO)
            if step - track.step > MOST_STEPS and self._limit == sys.maxsize:
                raise _RowError(f" is over {MOST_STEPS:,} steps after the latest of id {track.id!r}.")
            is_late = step < track.step or step < track.next_step
        if is_late:
            raise _RowError(f" is out of order: id {track.id!r} has already reached a later step.")
        return step

    def _follow_events(self, track: Track, step: int, time: float, in_event: float) -> None:
        """Before a reading is added. The first one that begins a step after an event, and is in none, restarts."""
        length = self._length
        previous, now = (track.last_time, time) if length is None else (track.step, step)

        def position(event: float) -> float:
            return event if length is None else math.floor(steps_since(track.origin, event, length))

        if in_event == 1:
            track.event_times.remove(time)  # The reading itself places it.
        known = self._parser.known_events
        if track.series is not None:
            for times in (track.event_times, [] if known is None else known.of(track.id)):
                track.had_event |= bisect_left(times, previous, key=position) < bisect_left(times, now, key=position)
        del track.event_times[: bisect_left(track.event_times, now, key=position)]
        if track.had_event and in_event == 0 and step > track.step:
            self._restart(track)
        track.had_event |= in_event == 1

    def _restart(self, track: Track) -> None:
        """End the track's series, so that the next row begins another."""
        assert track.series is not None
        self._hand_out(track, track.step + 1)
        self._batch.add_end(track.series)
        track.series = None
        track.had_event = False
        track.restarts += 1

    def _enter(self, track: Track, step: int) -> LiveSeries:
        """Move on to the step of a new row, which completes all those before it. Returns the series that it is in."""
        window = self._schema.window
        first_step = step - step % window if window else step if track.restarts else 0
        series = track.series
        if window and series is not None and series.first_step != first_step:
            self._hand_out(track, first_step)
            self._batch.add_end(series)
            series = None
        if series is None:
            part = first_step // window if window else track.restarts
            name = window_name(track.id, part) if window or self._schema.restarts else track.id
            series = track.series = LiveSeries(track.id, name, self._n_series, first_step)
            self._n_series += 1
            track.next_step = first_step
        if step > track.next_step:
            self._hand_out(track, step)
        track.step = step
        return series

    def _hand_out(self, track: Track, stop: int) -> None:
        """The steps before `stop` are complete."""
        series = track.series
        assert series is not None
        if not series.decided:
            for step in range(track.next_step, min(stop, series.first_step + self._limit)):
                time = track.last_time if self._length is None else track.origin + (step + 1) * self._length
                self._batch.add_step(track, series, step, time)
        track.next_step = stop

    def _end(self, track: Track) -> None:
        if track.series is not None:
            self._hand_out(track, track.step + 1)
            self._batch.add_end(track.series)
        elif track.id in self.tracks.open:
            self._report(OptionError(f"id {track.id!r} has ended without a reading, so it cannot be decided."))
        track.series = None
        self.tracks.end(track)

    def _note_once(self, topic: str, *message: MessagePart) -> None:
        if topic not in self._noted:
            self._noted.add(topic)
            self._report(OptionError(*message))

    def _steps(self, rows: ParsedRows | None = None) -> Steps:
        batch = self._batch
        self._batch = self._new_batch()
        return batch.steps(rows)

    def _new_batch(self) -> Batch:
        return Batch(self._adding, self._n_static)

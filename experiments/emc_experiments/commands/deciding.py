"""Decisions with their series, label and time: on whole series, or on steps as they arrive."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emc_agents import EarlyClassifier
from emc_agents.estimator import Stream
from emc_gym import Decisions, Series
from emc_gym.data.tables.steps import Steps

_STREAM_ROWS = 256


class Verdict(NamedTuple):
    label: int
    proba: float
    step: int
    time: float
    forced: bool


class Decision(NamedTuple):
    """`verdict` is None while the label is undecided."""

    series: str
    label: str
    verdict: Verdict | None = None


def _verdict(made: Decisions, row: int, label: int, time: float) -> Verdict:
    assert made.forced is not None
    at = row, label
    return Verdict(made.labels.item(at), made.proba.item(at), made.steps.item(at), float(time), made.forced.item(at))


def decide(classifier: EarlyClassifier, steps: Steps, ongoing: bool) -> Iterator[Decision]:
    """A decision for every series and label. A series without a step has none to decide on."""
    read, starts = steps.lengths > 0, steps.lengths.cumsum() - steps.lengths
    if read.any():
        made = classifier.decide(Series.from_rows(steps.readings, steps.lengths[read]), ongoing)
    for series, row, start, length in zip(steps.names, read.cumsum() - 1, starts, steps.lengths, strict=True):
        for label, name in enumerate(classifier.label_names_):
            step = length and made.steps[row, label]
            yield Decision(series, name, _verdict(made, row, label, steps.times[start + step - 1]) if step else None)


class _Seat:
    """A row of a stream, and how far the series in it has come."""

    def __init__(self, stream: Stream, row: int, n_labels: int) -> None:
        self.stream, self.row, self.open = stream, row, np.ones(n_labels, bool)


class Watch:
    """Any number of live series. One that is decided gives its row of a stream to the next."""

    def __init__(self, classifier: EarlyClassifier) -> None:
        self._classifier = classifier
        self._seats: dict[str, _Seat] = {}
        self._free: list[tuple[Stream, int]] = []
        self._decided: set[str] = set()

    def feed(self, steps: Steps) -> Iterator[Decision]:
        """The decisions that these steps bring."""
        by_stream: dict[Stream, list[int]] = {}
        for i, series in enumerate(steps.names):
            if series not in self._decided:
                by_stream.setdefault(self._seat(series).stream, []).append(i)
        starts = steps.lengths.cumsum() - steps.lengths
        for stream, running in by_stream.items():
            t = 0
            while running := [i for i in running if steps.lengths[i] > t and steps.names[i] in self._seats]:
                seats = [self._seats[steps.names[i]] for i in running]
                made = stream.update(steps.readings[starts[running] + t], [seat.row for seat in seats])
                for row, label in np.argwhere(made.halted & [seat.open for seat in seats]):
                    series, time = steps.names[running[row]], steps.times[starts[running[row]] + t]
                    self._close(series, label)
                    yield Decision(series, self._classifier.label_names_[label], _verdict(made, row, label, time))
                t += 1

    def undecided(self) -> Iterator[Decision]:
        for series, seat in self._seats.items():
            yield from (Decision(series, self._classifier.label_names_[label]) for label in np.flatnonzero(seat.open))

    def _seat(self, series: str) -> _Seat:
        if series not in self._seats:
            if not self._free:
                stream = self._classifier.stream(_STREAM_ROWS)
                self._free = [(stream, row) for row in range(_STREAM_ROWS)]
            self._seats[series] = _Seat(*self._free.pop(), len(self._classifier.label_names_))
        return self._seats[series]

    def _close(self, series: str, label: int) -> None:
        seat = self._seats[series]
        seat.open[label] = False
        if not seat.open.any():
            seat.stream.restart(seat.row)
            self._free.append((seat.stream, self._seats.pop(series).row))
            self._decided.add(series)

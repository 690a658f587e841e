"""Decisions with their series, label and time: on whole series, or on steps as they arrive."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emc_agents import EarlyClassifier
from emc_agents.estimator import Stream
from emc_gym import Decisions, Series

_STREAM_ROWS = 256


class Undecided(NamedTuple):
    """A label that is still open."""

    series: str
    label: str


class Decided(NamedTuple):
    series: str
    label: str
    decision: int
    probability: float
    step: int
    time: float
    forced: bool


Outcome = Decided | Undecided


def decide(classifier: EarlyClassifier, series: Series, ongoing: bool) -> Iterator[Outcome]:
    """An outcome for every series and label. A series without a step has none to decide on."""
    assert series.ids is not None
    assert series.times is not None
    has_steps = series.lengths > 0
    decisions = classifier.decide(series.subset(has_steps), ongoing) if has_steps.any() else None
    row = 0  # That of the series in `decisions`.
    for index, name in enumerate(series.ids.tolist()):
        if decisions is None or not has_steps[index]:
            yield from (Undecided(name, label_name) for label_name in classifier.label_names_)
            continue
        steps = decisions.steps[row]
        times = series.times[series.row(index, np.maximum(steps, 1))].tolist()
        for label, label_name in enumerate(classifier.label_names_):
            if steps[label]:
                yield _decided(name, label_name, times[label], decisions, (row, label))
            else:
                yield Undecided(name, label_name)
        row += 1


class _OpenSeries(NamedTuple):
    """The row of a stream that a live series is in, and a mask of its open labels."""

    stream: Stream
    row: int
    open_labels: np.ndarray


class Monitor:
    """Any number of live series, by id. One that is decided leaves its row of a stream to the next."""

    def __init__(self, classifier: EarlyClassifier) -> None:
        self._classifier = classifier
        self._open: dict[str, _OpenSeries] = {}
        self._finished: set[str] = set()
        self._free_rows: list[tuple[Stream, int]] = []

    def update(self, new: Series) -> Iterator[Decided]:
        """The decisions that the `new` steps of these series bring."""
        assert new.ids is not None
        by_stream: dict[Stream, dict[int, str]] = {}
        for index, name in enumerate(new.ids.tolist()):
            if name in self._finished:
                continue
            if name not in self._open:
                self._begin(name)
            by_stream.setdefault(self._open[name].stream, {})[index] = name
        for stream, names in by_stream.items():
            yield from self._update_stream(stream, new, names)

    def undecided(self) -> Iterator[Undecided]:
        for name, series in self._open.items():
            for label in np.flatnonzero(series.open_labels):
                yield Undecided(name, self._classifier.label_names_[label])

    def _update_stream(self, stream: Stream, new: Series, names: dict[int, str]) -> Iterator[Decided]:
        """Step the series that share a stream together. `names` has their ids by their index in `new`."""
        assert new.times is not None
        running = list(names)
        for step in range(1, new.lengths.max() + 1):
            running = [index for index in running if step <= new.lengths[index] and names[index] in self._open]
            if not running:
                return
            members = [self._open[names[index]] for index in running]
            rows = new.row(running, step)
            decisions = stream.update(new.readings[rows], [member.row for member in members])
            just_halted = decisions.halted & np.array([member.open_labels for member in members])
            for position, label in np.argwhere(just_halted):
                name = names[running[position]]
                time = float(new.times[rows[position]])
                self._close_label(name, label)
                yield _decided(name, self._classifier.label_names_[label], time, decisions, (position, label))

    def _begin(self, name: str) -> None:
        if not self._free_rows:
            added = self._classifier.stream(_STREAM_ROWS)
            self._free_rows = [(added, row) for row in range(_STREAM_ROWS)]
        stream, row = self._free_rows.pop()
        self._open[name] = _OpenSeries(stream, row, np.ones(len(self._classifier.label_names_), bool))

    def _close_label(self, name: str, label: int) -> None:
        series = self._open[name]
        series.open_labels[label] = False
        if not series.open_labels.any():
            series.stream.restart(series.row)
            self._free_rows.append((series.stream, series.row))
            del self._open[name]
            self._finished.add(name)


def _decided(series: str, label: str, time: float, decisions: Decisions, at: tuple[int, int]) -> Decided:
    assert decisions.forced is not None
    return Decided(
        series,
        label,
        decision=decisions.labels.item(at),
        probability=decisions.proba.item(at),
        step=decisions.steps.item(at),
        time=time,
        forced=decisions.forced.item(at),
    )

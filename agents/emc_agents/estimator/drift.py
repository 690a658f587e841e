"""Notices a variable that is far from its training range, or has gone missing, in many series."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emc_gym import Series
from emc_gym.data import Schema
from emc_gym.saving.fields import Limits, Shares, require

_SAMPLED_STEPS = 100_000
_TAIL = 0.005  # The share of the training readings that lies beyond each end of the range.
_MARGIN = 0.1  # How far outside its range a reading is far, as a share of the range.
_STEPS_TOLD_APART = 256  # Later ones are taken together.
# "Many" is this many series, and on top of them this share of those in which the variable is measured.
_FEWEST_SERIES = 5
_SHARE_OF_SERIES = 0.2
_SUREST = 0.95  # No variable is counted on to be measured more surely than this.
_SURPRISE = 20  # Minus the log of the chance that series like the training ones have no reading.
_STILL_MEASURED = 0.1  # Of the series that were expected to have a reading.
_FIRST_LOOK = 16  # Steps.
_BLOCKS = (256, 4096)  # Steps. A short block notices a change soon, and a long one that of a rare variable.


@dataclass(frozen=True, eq=False)
class TrainingRanges:
    """What the M features were like in training.

    Attributes:
        low, high: `[M]`, between which nearly all readings lay.
        measured: `[steps, M]`, the share of the series that had a reading at each step.
    """

    low: Limits
    high: Limits
    measured: Shares

    @classmethod
    def of(cls, series: Series, horizon: int) -> Self:
        index, steps = series.places(horizon)
        if len(index) > _SAMPLED_STEPS:
            sample = np.random.default_rng(0).integers(len(index), size=_SAMPLED_STEPS)
            index = index[sample]
            steps = steps[sample]
        places = np.minimum(steps, _STEPS_TOLD_APART) - 1
        n_series = np.bincount(places)
        ranges = []
        measured = []
        for readings in series.readings[series.row(index, steps)].T:
            is_measured = ~np.isnan(readings)
            values = readings[is_measured].astype(float)
            ranges.append(np.quantile(values, [_TAIL, 1 - _TAIL]) if len(values) else [-np.inf, np.inf])
            measured.append(np.bincount(places, is_measured) / (n_series + 1))  # The few longest series prove little.
        low, high = np.array(ranges).T
        return cls(low, high, np.array(measured, np.float32).T)

    def check_loaded(self) -> None:
        require(self.measured.ndim == 2 and len(self.measured) > 0, "the training ranges have no steps")
        require(self.low.shape == self.high.shape == self.measured.shape[1:], "the training ranges do not fit together")


class _Block:
    """The latest live steps, up to `size` of them. They are looked at each time that their number has doubled."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.clear()

    def clear(self) -> None:
        self.series: list[int] = []
        self.steps: list[int] = []
        self.readings: list[np.ndarray] = []
        self.next_look = _FIRST_LOOK


class DriftWatch:
    """Names each variable at most once. Without `ranges`, which older files lack, it names none.

    Attributes:
        named: The variables that it has named.
    """

    def __init__(self, ranges: TrainingRanges | None, features: Sequence[str], schema: Schema) -> None:
        self.named: set[str] = set()
        self._ranges = ranges
        self._features = list(features)
        variable_of = {feature: name for name, _ in schema.categories for feature in schema.features_of([name])}
        self._variables = [variable_of.get(feature, feature) for feature in features]
        self._blocks = [] if ranges is None else [_Block(size) for size in _BLOCKS]

    def check_series(self, series: Series) -> list[str]:
        """The notes on whole series; of many, on an even sample."""
        every = int(series.lengths.sum()) // _SAMPLED_STEPS + 1
        index, steps = series.places()
        chosen = index % min(every, len(series) // _FIRST_LOOK + 1) == 0
        return self._check(index[chosen], steps[chosen], series.readings[series.row(index[chosen], steps[chosen])])

    def add(self, series: list[int], steps: list[int], readings: np.ndarray) -> list[str]:
        """The notes that more live steps bring. `series` has a number for the series of each."""
        notes = []
        for block in self._blocks:
            block.series += series
            block.steps += steps
            block.readings.append(readings)
            if len(block.series) >= block.next_look:
                notes += self._look(block)
        return notes

    def last_notes(self) -> list[str]:
        """On the live steps that have not been looked at yet."""
        return [note for block in self._blocks if block.series for note in self._look(block)]

    def _look(self, block: _Block) -> list[str]:
        notes = self._check(np.array(block.series), np.array(block.steps), np.concatenate(block.readings))
        block.next_look = min(2 * len(block.series), block.size)
        if len(block.series) >= block.size:
            block.clear()
            block.next_look = block.size // 2
        return notes

    def _check(self, series: np.ndarray, steps: np.ndarray, readings: np.ndarray) -> list[str]:
        ranges = self._ranges
        if ranges is None or not len(series):
            return []
        order = np.argsort(series, kind="stable")
        starts = np.flatnonzero(np.diff(series[order], prepend=-1))
        readings = readings[order]
        margin = _MARGIN * (ranges.high - ranges.low)
        is_far = (readings < ranges.low - margin) | (readings > ranges.high + margin)

        # Each of these is [series, M].
        n_measured = np.add.reduceat(~np.isnan(readings), starts, dtype=np.int32)
        mostly_far = 2 * np.add.reduceat(is_far, starts, dtype=np.int32) > n_measured
        usual = ranges.measured[np.minimum(steps[order], len(ranges.measured)) - 1]
        expected = np.minimum(np.maximum.reduceat(usual, starts), _SUREST)

        with_readings = np.count_nonzero(n_measured, axis=0)
        n_far = np.count_nonzero(mostly_far, axis=0)
        surprise = -np.log1p(-expected).sum(axis=0)
        notes = {}
        for m in np.flatnonzero(n_far >= _FEWEST_SERIES + _SHARE_OF_SERIES * with_readings):
            notes[self._variables[m]] = (
                f"{self._features[m]!r} is far from its training range, {ranges.low[m]:.4g} to {ranges.high[m]:.4g}, "
                f"in {n_far[m]:,} of {with_readings[m]:,} series, at about {np.median(readings[is_far[:, m], m]):.4g}. "
                "Has its unit changed?"
            )
        for m in np.flatnonzero((surprise >= _SURPRISE) & (with_readings <= _STILL_MEASURED * expected.sum(axis=0))):
            notes[self._variables[m]] = (
                f"{self._variables[m]!r} has gone missing: {with_readings[m]:,} of {len(starts):,} series have a "
                f"reading, where training would have had {expected[:, m].sum():,.0f} or more."
            )
        new = [note for name, note in notes.items() if name not in self.named]
        self.named.update(notes)
        return new

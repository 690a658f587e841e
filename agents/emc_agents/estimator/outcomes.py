"""Decisions with their series, label and time, one to a row. Of classes, only the one decided has a row."""

from typing import NamedTuple

from emc_gym import Decisions

NO_CLASS = ""  # The label of a series whose class is still open.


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

    @classmethod
    def at(cls, series: str, label: str, time: float, decisions: Decisions, place: tuple[int, int]) -> "Decided":
        """From that place, a row and a label, in `decisions`."""
        assert decisions.forced is not None
        return cls(
            series,
            label,
            decision=decisions.labels.item(place),
            probability=decisions.proba.item(place),
            step=decisions.steps.item(place),
            time=time,
            forced=decisions.forced.item(place),
        )


Outcome = Decided | Undecided

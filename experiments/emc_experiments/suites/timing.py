"""Side-by-side timing on one thread, and the table that shows it."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median

from threadpoolctl import threadpool_limits

from emc_experiments.tables import markdown_table
from emc_gym.threads import one_thread

Call = Callable[[], object]
Timer = Callable[..., list[float]]  # Such as `time_together`.


@dataclass(frozen=True)
class Comparison:
    """Seconds per call of ours and of a baseline."""

    what: str
    baseline: str
    seconds: float
    baseline_seconds: float

    @property
    def speed(self) -> float:
        """How many times as fast as the baseline ours is."""
        return self.baseline_seconds / self.seconds


def time_together(*calls: Call, rounds: int = 7, seconds: float = 0.1) -> list[float]:
    """The median seconds per call of each. They take turns, so that drift touches all alike.

    Each first warms up for `seconds`, and then repeats as often in every round. With `rounds=0` the warm-up itself is
    the measure, which suits calls that take seconds.
    """
    with one_thread(), threadpool_limits(1):
        warm_ups = [_warm_up(call, seconds) for call in calls]
        if rounds == 0:
            return [elapsed / repeats for repeats, elapsed in warm_ups]
        timings: list[list[float]] = [[] for _ in calls]
        for _ in range(rounds):
            for call, (repeats, _), own in zip(calls, warm_ups, timings, strict=True):
                own.append(_seconds_per_call(call, repeats))
    return [median(own) for own in timings]


def comparison_table(comparisons: Iterable[Comparison]) -> str:
    body = [
        [each.what, duration(each.seconds), each.baseline, duration(each.baseline_seconds), f"{each.speed:,.2f}×"]
        for each in comparisons
    ]
    return markdown_table(["What", "Time", "Baseline", "Its time", "Speed"], body)


def duration(seconds: float) -> str:
    if seconds < 1e-3:
        amount = seconds * 1e6
        unit = "µs"
    elif seconds < 1:
        amount = seconds * 1e3
        unit = "ms"
    else:
        amount = seconds
        unit = "s"
    decimals = 0 if amount >= 100 else 1
    return f"{amount:.{decimals}f} {unit}"


def _warm_up(call: Call, seconds: float) -> tuple[int, float]:
    """Repeat `call` for `seconds`, and at least once. Returns how often, and how long that took."""
    repeats = 0
    start = time.perf_counter()
    while True:
        call()
        repeats += 1
        elapsed = time.perf_counter() - start
        if elapsed >= seconds:
            return repeats, elapsed


def _seconds_per_call(call: Call, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - start) / repeats

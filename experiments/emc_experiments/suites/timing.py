"""Side-by-side timing on one thread."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

from threadpoolctl import threadpool_limits

from emc_gym.models.threads import one_thread


@dataclass(frozen=True)
class Comparison:
    """Seconds per call of ours and of a baseline, and the speed ratio that is the target, if any."""

    what: str
    baseline: str
    seconds: float
    baseline_seconds: float
    target: float | None = None

    @property
    def speed(self) -> float:
        """How many times as fast as the baseline ours is."""
        return self.baseline_seconds / self.seconds


def time_together(*calls: Callable[[], object], rounds: int = 7, seconds: float = 0.1) -> list[float]:
    """The median seconds per call of each. They take turns, so that drift touches all alike.

    With `rounds=0` the warm-up itself is the measure, which suits calls that take seconds.
    """
    with one_thread(), threadpool_limits(1):
        repeats, warm_up = [], []
        for call in calls:
            count, start = 0, time.perf_counter()
            while time.perf_counter() - start < seconds:
                call()
                count += 1
            repeats.append(count)
            warm_up.append((time.perf_counter() - start) / count)
        timings = [[_time(call, count) for call, count in zip(calls, repeats, strict=True)] for _ in range(rounds)]
    return [median(column) for column in zip(*timings, strict=True)] or warm_up


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.{0 if seconds * scale >= 100 else 1}f} {unit}"


def _time(call: Callable[[], object], count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count

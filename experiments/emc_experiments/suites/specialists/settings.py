"""What one run of the suite does."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from emc_experiments.suites.timing import Timer

BUDGET = 0.2  # For labels.
DELAY = 0.5  # For the archive's classes: the price of reading a whole series, where an error costs 1.
SPEED_SERIES = 2000
SCALE_SHAPES = (100_000, 128, 6), (40_000, 48, 40)


@dataclass(frozen=True)
class Settings:
    """The arguments of `run`."""

    seeds: Sequence[int]
    workers: int
    out: Path
    datasets: Sequence[str] | None
    speed_series: int
    scale_shapes: Sequence[tuple[int, int, int]]
    timer: Timer

    def wants(self, dataset: str) -> bool:
        return self.datasets is None or dataset in self.datasets

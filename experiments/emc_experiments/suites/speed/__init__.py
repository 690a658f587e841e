"""Each interface beside its baseline, on one thread and in one run."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import track

from emc_experiments.suites.speed import deployment, scaling, targets


def run(seeds: Sequence[int], workers: int, out: Path) -> str:
    """Timing wants the machine to itself, so `workers` is not used."""
    parts = track([targets, deployment, scaling], "Timing", auto_refresh=False, console=Console(stderr=True))
    return "\n\n".join(part.report() for part in parts)

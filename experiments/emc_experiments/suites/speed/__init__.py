"""Each interface beside its baseline, on one thread and in one run."""

from collections.abc import Sequence
from pathlib import Path

from rich.console import Console
from rich.progress import track

from emc_experiments.suites.speed import deployment, envs_and_training, scaling
from emc_experiments.suites.speed.workload import Workload

FULL = Workload()


def run(seeds: Sequence[int], workers: int, out: Path, workload: Workload = FULL) -> str:
    """Timing wants the machine to itself, so `workers` is not used."""
    # A bar that refreshed itself would take time from the calls being timed.
    parts = track([envs_and_training, deployment, scaling], "Timing", auto_refresh=False, console=Console(stderr=True))
    return "\n\n".join(part.report(workload) for part in parts)

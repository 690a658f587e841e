"""The time and the memory of our fit on large generated data."""

import time
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor
from math import nan, prod
from multiprocessing import get_context
from pathlib import Path

from joblib import effective_n_jobs

from emc_experiments.suites.specialists import ours
from emc_experiments.suites.specialists.cells import timed
from emc_experiments.suites.specialists.generated import generate
from emc_experiments.suites.specialists.sections import section
from emc_experiments.suites.specialists.settings import BUDGET, Settings
from emc_experiments.suites.specialists.warm_up import warm_up_ours
from emc_experiments.tables import MISSING, markdown_table, number

_ALL_CORES = -1
_GIGABYTE = 1e9
_KIBIBYTE = 1024
_BYTES_PER_VALUE = 4
_STATUS = Path("/proc/self/status")


def report(settings: Settings) -> str:
    header = ["Series × steps × variables", "Data, GB", "Wall time of a fit", "Peak memory, GB"]
    about = (
        f"Four labels at a budget of {BUDGET}, with all cores ({effective_n_jobs(_ALL_CORES)}), in a fresh process. "
        "The peak is its resident memory, with the data and the libraries, and is measured on Linux only."
    )
    return section("Scale", [markdown_table(header, map(_row, settings.scale_shapes)), about])


def _row(shape: tuple[int, int, int]) -> list[str]:
    about_data = [" × ".join(f"{size:,}" for size in shape), f"{prod(shape) * _BYTES_PER_VALUE / _GIGABYTE:.2f}"]
    try:
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            seconds, peak = fresh.submit(_fit, shape).result()
    except (BrokenExecutor, MemoryError):
        return [*about_data, "The process died, perhaps out of memory", MISSING]
    return [*about_data, f"{seconds:.1f} s", number(peak / _GIGABYTE, ".2f")]


def _fit(shape: tuple[int, int, int]) -> tuple[float, float]:
    warm_up_ours(shape[0])
    X, Y = generate(*shape)
    _, seconds = timed(lambda: ours.for_labels(seed=0, n_jobs=_ALL_CORES).fit(X, Y), time.perf_counter)
    return seconds, _peak_bytes()


def _peak_bytes() -> float:
    """`getrusage` would not do: its peak starts at that of the parent process."""
    if not _STATUS.exists():
        return nan
    lines = _STATUS.read_text(encoding="utf-8").splitlines()
    return next((int(line.split()[1]) * _KIBIBYTE for line in lines if line.startswith("VmHWM:")), nan)

"""Runs the scored fits in worker processes, and keeps each one's numbers so that a run can resume."""

import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from joblib import Parallel, delayed
from rich.console import Console
from rich.progress import track
from threadpoolctl import threadpool_limits

from emc_experiments.output import write_text
from emc_experiments.suites.specialists.settings import Settings

Numbers = dict[str, float]
Result = TypeVar("Result")


class Cell(NamedTuple):
    """One data set and seed, on which both sides are fitted."""

    file: Path
    seed: int
    grouped: bool = True

    @property
    def name(self) -> str:
        return f"{self.file.stem}{'' if self.grouped else '-ungrouped'}-{self.seed}"


class Pair(NamedTuple):
    ours: Numbers
    peer: Numbers


Scorer = Callable[[Cell], Numbers]


def score_both(part: str, cells: Sequence[Cell], ours: Scorer, peer: Scorer, settings: Settings) -> dict[Cell, Pair]:
    """The numbers of each cell. Only those that are not in `settings.out` yet are computed."""
    scorers = {"ours": ours, "peer": peer}

    def file_of(side: str, cell: Cell) -> Path:
        return settings.out / side / part / f"{cell.name}.json"

    def read(side: str, cell: Cell) -> Numbers:
        return json.loads(file_of(side, cell).read_text(encoding="utf-8"))

    missing = [(side, cell) for cell in cells for side in scorers if not file_of(side, cell).exists()]
    if missing:
        parallel = Parallel(settings.workers, return_as="generator_unordered", batch_size=1)
        finished = parallel(delayed(_score)(scorers[side], cell, file_of(side, cell)) for side, cell in missing)
        # A bar that refreshed itself would add to the CPU time of a fit in this process.
        list(track(finished, part, len(missing), auto_refresh=False, console=Console(stderr=True)))
    return {cell: Pair(read("ours", cell), read("peer", cell)) for cell in cells}


def timed(call: Callable[[], Result], clock: Callable[[], float] = time.process_time) -> tuple[Result, float]:
    """The result of one call, and its seconds: by default those of the CPU."""
    start = clock()
    result = call()
    return result, clock() - start


def _score(scorer: Scorer, cell: Cell, file: Path) -> None:
    with threadpool_limits(1):
        numbers = scorer(cell)
    write_text(file, json.dumps({name: float(value) for name, value in numbers.items()}) + "\n")

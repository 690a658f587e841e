"""The live monitor at size, through the code of `predict` on a pipe, in CPU time on one thread."""

import io
import time
import tracemalloc
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from emc_agents import EarlyClassifier
from emc_experiments.commands.following import follow
from emc_experiments.suites.timing import duration
from emc_experiments.tables import markdown_table
from emc_gym import load
from emc_gym.threads import one_thread

MODELS = {"The small LSTM": "lstm-untrained", "The default model": None}
_VARIABLES = 37
_STEPS = 48
_LABELS = 4
_MEASURED_SHARE = 0.2
_FITTED_SERIES = 200
_STEPS_SENT = 6
_PIPE_BYTES = 64 << 10  # What a pipe holds on Linux.
_IDS_AT_ONCE = 5000
_LOOKS_AT_MEMORY = 4


class Workload(NamedTuple):
    open_series: int = 10_000
    lone_rows: int = 500
    ids: int = 1_000_000


FULL_SIZE = Workload()


class _Arrivals:
    """A pipe that gives these pieces, and calls `look` before each and at the end."""

    def __init__(self, pieces: Iterable[bytes], look: Callable[[], float]) -> None:
        self.seen: list[float] = []
        self._pieces = iter(pieces)
        self._look = look

    def read1(self, size: int) -> bytes:
        self.seen.append(self._look())
        return next(self._pieces, b"")


def run(
    seeds: Sequence[int], workers: int, out: Path, size: Workload = FULL_SIZE, models: dict[str, Any] = MODELS
) -> str:
    """Timing takes neither seeds nor workers."""
    with TemporaryDirectory() as scratch, one_thread(), threadpool_limits(1):
        speeds = [row for title, model in models.items() for row in _speeds(title, model, size, Path(scratch))]
        memory = _memory(size.ids, Path(scratch))
    header = [f"{size.open_series:,} open series", "Rows a second", "A lone row", "A checkpoint", "Its size"]
    return f"{markdown_table(header, speeds)}\n\n{markdown_table(['Ids seen', 'Memory'], memory)}"


def _stays(n_series: int, n_steps: int) -> pd.DataFrame:
    """Of ICU's shape, in order of time."""
    rng = np.random.default_rng(0)
    readings = rng.normal(100, 20, (n_steps * n_series, _VARIABLES)).round(1)
    readings[rng.random(readings.shape) > _MEASURED_SHARE] = np.nan
    table = pd.DataFrame(readings).add_prefix("variable")
    table.insert(0, "id", np.tile(np.arange(n_series), n_steps))
    table.insert(1, "time", np.arange(n_steps).repeat(n_series))
    return table


def _as_events(table: pd.DataFrame) -> pd.DataFrame:
    return table.melt(["id", "time"]).dropna().sort_values(["time", "id"], kind="stable")


def _speeds(title: str, model: str | None, size: Workload, folder: Path) -> Iterator[list[str]]:
    labels = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (_FITTED_SERIES, _LABELS))).add_prefix("y")
    labels = labels.rename_axis("id")
    training = _stays(_FITTED_SERIES, _STEPS)
    live = _stays(size.open_series, _STEPS_SENT)
    shapes = {"a row for each step": (training, live, None), "events": (_as_events(training), _as_events(live), 1)}
    for shape, (training_rows, rows, step) in shapes.items():
        # It reads every step, so that all the series stay open.
        classifier = EarlyClassifier("fixed", model=model, budget=1.0).fit(
            load(training_rows, labels=labels, step=step)
        )
        per_row, lone = _through_a_pipe(classifier, rows, size.lone_rows, folder)
        monitor = classifier.monitor()
        monitor.update(rows)
        state = folder / "state"
        start = time.process_time()
        monitor.save(state)
        saving = time.process_time() - start
        megabytes = f"{state.stat().st_size / 1e6:,.0f} MB"
        yield [f"{title}, {shape}", f"{1 / per_row:,.0f}", duration(lone), duration(saving), megabytes]


def _through_a_pipe(classifier: EarlyClassifier, rows: pd.DataFrame, n_lone: int, folder: Path) -> tuple[float, float]:
    """The seconds for each row of a full pipe, and then the median for a row that comes alone and brings a step."""
    is_last_step = rows["time"] == rows["time"].max()
    full = io.BytesIO(rows[~is_last_step].to_csv(index=False).encode())
    pieces = list(iter(lambda: full.read(_PIPE_BYTES), b""))
    lone = rows[is_last_step].drop_duplicates("id")[:n_lone].to_csv(index=False, header=False).encode()
    pipe: Any = _Arrivals([*pieces, *lone.splitlines(keepends=True)], time.process_time)
    follow(classifier, "the pipe", pipe, folder / "decisions.csv")
    per_row = (pipe.seen[len(pieces)] - pipe.seen[0]) / np.count_nonzero(~is_last_step)
    return per_row, median(np.diff(pipe.seen[len(pieces) :]))


def _memory(n_ids: int, folder: Path) -> list[list[str]]:
    """Of Python's and NumPy's objects, while ever new ids come, are decided at once and are never ended."""
    training = pd.DataFrame({"id": range(_FITTED_SERIES), "time": 0, "x": 1.0, "label": np.arange(_FITTED_SERIES) % 2})
    classifier = EarlyClassifier("fixed", model="lstm-untrained", budget=1.0).fit(training)
    at_once = min(_IDS_AT_ONCE, n_ids // _LOOKS_AT_MEMORY)

    def pieces() -> Iterator[bytes]:
        yield b"id,time,x\n"
        for start in range(0, n_ids, at_once):
            yield "".join(f"{number},0,1\n" for number in range(start, start + at_once)).encode()

    pipe: Any = _Arrivals(pieces(), lambda: tracemalloc.get_traced_memory()[0])
    tracemalloc.start()
    follow(classifier, "the pipe", pipe, folder / "decisions.csv")
    tracemalloc.stop()
    counts = [n_ids * look // _LOOKS_AT_MEMORY for look in range(1, _LOOKS_AT_MEMORY + 1)]
    return [[f"{count:,}", f"{pipe.seen[1 + count // at_once] / 1e6:,.0f} MB"] for count in counts]

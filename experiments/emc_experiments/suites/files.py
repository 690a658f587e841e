"""Users' files at size: loading beside pandas, growth with each dimension, and the command's answers."""

import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from emc_agents import EarlyClassifier
from emc_experiments.cli import main
from emc_experiments.suites.timing import duration, time_together
from emc_experiments.tables import markdown_table
from emc_gym import Dataset, load

ROWS = 10_000_000
_ROUNDS = 3
_CPU = 0
_WIDE_VARIABLES = 3
_WIDE_LENGTH = 100
_LABELS = 4
_FITTED_SERIES = 40

_ICU_STAYS = 4000
_ICU_EVENTS = 440  # In a stay.
_ICU_VARIABLES = 37
_HOUR = 60  # A log is timed in minutes.
_ICU_MINUTES = 48 * _HOUR

Columns = dict[str, Any]


def run(seeds: Sequence[int], workers: int, out: Path) -> str:
    """Timing takes neither seeds nor workers."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tables = [
            markdown_table([f"{ROWS:,} rows", "`load`", "`read_csv`", "Ratio", "By the clock"], _beside_pandas(folder)),
            markdown_table(["Size", "`load`", "Its peak memory", "`predict`"], _growth(folder)),
            markdown_table(["Answer", "Time"], [_help(), _refusal(folder)]),
        ]
    return "\n\n".join(tables)


def wide(lengths: np.ndarray) -> Columns:
    rng = np.random.default_rng(0)
    ids = np.arange(len(lengths)).repeat(lengths)
    times = np.concatenate([np.arange(length) for length in lengths])
    readings = {f"x{i}": rng.normal(size=len(ids)).round(3) for i in range(_WIDE_VARIABLES)}
    return {"id": ids, "time": times, **readings}


def event_log(n_series: int) -> Columns:
    """Of the same shape as ICU's."""
    rng = np.random.default_rng(0)
    names = pa.array([f"variable{i}" for i in range(_ICU_VARIABLES)])
    n_events = n_series * _ICU_EVENTS
    return {
        "id": np.arange(n_series).repeat(_ICU_EVENTS),
        "time": np.sort(rng.integers(0, _ICU_MINUTES, (n_series, _ICU_EVENTS))).ravel(),
        "variable": names.take(rng.integers(0, len(names), n_events)),
        "value": rng.normal(100, 20, n_events).round(2),
    }


def _with_dates(log: Columns, seconds_per_unit: int) -> Columns:
    return log | {"time": np.datetime64("2024-01-01", "s") + seconds_per_unit * log["time"]}


def _reordered(columns: Columns, order: np.ndarray) -> Columns:
    return {name: cells[order] for name, cells in columns.items()}


def _write(folder: Path, readings: Columns, n_labels: int = _LABELS) -> tuple[Path, Path]:
    """The files of these readings, and of random labels for them."""
    rng = np.random.default_rng(0)
    ids = np.arange(readings["id"].max() + 1)
    labels = {"id": ids} | {f"y{i}": rng.integers(0, 2, len(ids)) for i in range(n_labels)}
    return _write_csv(folder / "readings.csv", readings), _write_csv(folder / "labels.csv", labels)


def _write_csv(path: Path, columns: Columns) -> Path:
    with path.open("wb") as file:
        file.write(",".join(columns).encode() + b"\n")
        csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=False, quoting_style="none"))
    return path


def _reading_every_step(data: Dataset) -> EarlyClassifier:
    """The small LSTM, made to read every step, leaves the work that grows with the file in plain view."""
    return EarlyClassifier("fixed", model="lstm-untrained", budget=1.0).fit(data.subset(slice(-_FITTED_SERIES, None)))


def _beside_pandas(folder: Path) -> Iterator[list[str]]:
    table = wide(np.full(ROWS // _WIDE_LENGTH, _WIDE_LENGTH))
    log = event_log(ROWS // _ICU_EVENTS + 1)
    cases: list[tuple[str, Columns, Any]] = [
        (f"Wide, {_WIDE_VARIABLES} variables", table, None),
        ("The same, rows shuffled", _reordered(table, np.random.default_rng(0).permutation(ROWS)), None),
        ("Event log, binned", log, _HOUR),
        ("The same, with dates", _with_dates(log, seconds_per_unit=60), "1h"),
    ]
    for title, columns, step in cases:
        readings, labels = _write(folder, columns)
        loading = partial(load, readings, labels=labels, step=step)
        ours, theirs = _seconds(loading, partial(pd.read_csv, readings))
        yield [title, duration(ours[_CPU]), duration(theirs[_CPU]), *(f"{ratio:.1f}×" for ratio in ours / theirs)]


def _seconds(*calls: Callable[[], object], rounds: int = _ROUNDS) -> np.ndarray:
    """`[calls, 2]`, the medians in CPU time and by the clock. They differ where a call uses several threads."""
    seconds = np.zeros((rounds, len(calls), 2))
    for turn in seconds:
        for call, own in zip(calls, turn, strict=True):
            own -= time.process_time(), time.perf_counter()
            call()
            own += time.process_time(), time.perf_counter()
    return np.median(seconds, axis=0)


def _growth(folder: Path) -> Iterator[list[str]]:
    # Each case has its title, its readings, its number of labels and its step.
    cases: list[tuple[str, Callable[[], Columns], int, int | None]] = [
        ("ICU's size", partial(event_log, _ICU_STAYS), _LABELS, _HOUR),
        ("Ten times that", partial(event_log, 10 * _ICU_STAYS), _LABELS, _HOUR),
        ("1,000 series, T=500", partial(wide, np.full(1000, 500)), _LABELS, None),
        ("T=5,000", partial(wide, np.full(1000, 5000)), _LABELS, None),
        ("5,000 series, T=50, L=20", partial(wide, np.full(5000, 50)), 20, None),
        ("L=200", partial(wide, np.full(5000, 50)), 200, None),
        ("L=20, and one more series with T=5,000", partial(wide, np.append(np.full(5000, 50), 5000)), 20, None),
    ]
    model = folder / "model.emc"
    for title, make, n_labels, step in cases:
        readings, labels = _write(folder, make(), n_labels)
        loading = partial(load, readings, labels=labels, step=step)
        _reading_every_step(loading()).save(model)
        predicting = partial(main, ["predict", str(model), str(readings), "--out", str(folder / "decisions.csv")])
        load_seconds, predict_seconds = _seconds(loading, predicting, rounds=1)[:, _CPU]
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            megabytes = fresh.submit(_peak_megabytes, loading).result()
        yield [title, duration(load_seconds), f"{megabytes:,.0f} MB", duration(predict_seconds)]


def _peak_megabytes(call: Callable[[], object]) -> float:
    """Python's and NumPy's peak plus Arrow's, which only a fresh process can tell."""
    tracemalloc.start()
    call()
    _, peak = tracemalloc.get_traced_memory()
    return (peak + pa.default_memory_pool().max_memory()) / 1e6


def _help() -> list[str]:
    command = [sys.executable, "-c", "import emc_experiments.cli as cli; cli.main()", "--help"]
    (seconds,) = time_together(partial(subprocess.check_output, command), rounds=_ROUNDS)
    return ["`emc-gym --help`", duration(seconds)]


def _refusal(folder: Path) -> list[str]:
    readings, labels = _write(folder, _with_dates(event_log(100), seconds_per_unit=40_000))

    def refuse() -> None:
        with suppress(ValueError):
            load(readings, labels=labels, step="1s")

    (seconds,) = time_together(refuse, rounds=_ROUNDS)
    return ["Refusing `--step 1s` over four years", duration(seconds)]

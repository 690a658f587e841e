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
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import csv

from emc_experiments.cli import main
from emc_experiments.tables import markdown_table
from emc_gym import load
from emc_gym.data.tables.new import parser_for

ROWS = 10_000_000
_ICU_STAYS, _ICU_EVENTS = 4000, 440
Columns = dict[str, Any]


def wide(lengths: np.ndarray, variables: int = 3) -> Columns:
    rng, ids = np.random.default_rng(0), np.arange(len(lengths)).repeat(lengths)
    readings = {f"x{i}": rng.normal(size=len(ids)).round(3) for i in range(variables)}
    return {"id": ids, "time": np.arange(len(ids)) - (lengths.cumsum() - lengths)[ids], **readings}


def event_log(series: int, events: int = _ICU_EVENTS) -> Columns:
    """Like ICU's: 37 variables over 48 hours, timed in minutes."""
    rng, names = np.random.default_rng(0), pa.array([f"variable{i}" for i in range(37)])
    return {
        "id": np.arange(series).repeat(events),
        "time": np.sort(rng.integers(0, 48 * 60, (series, events))).ravel(),
        "variable": names.take(rng.integers(0, len(names), series * events)),
        "value": rng.normal(100, 20, series * events).round(2),
    }


def _write(folder: Path, readings: Columns, n_labels: int = 4) -> tuple[Path, Path]:
    ids, rng = np.arange(readings["id"].max() + 1), np.random.default_rng(0)
    labels = {"id": ids} | {f"y{i}": rng.integers(0, 2, len(ids)) for i in range(n_labels)}
    paths = folder / "readings.csv", folder / "labels.csv"
    for columns, path in zip((readings, labels), paths, strict=True):
        with path.open("wb") as file:
            file.write(",".join(columns).encode() + b"\n")
            csv.write_csv(pa.table(columns), file, csv.WriteOptions(include_header=False, quoting_style="none"))
    return paths


def _seconds(*calls: Callable[[], object], rounds: int = 3) -> np.ndarray:
    """The least CPU time and wall time of each call, `[calls, 2]`. They take turns."""

    def once(call: Callable[[], object]) -> tuple[float, float]:
        cpu, wall = time.process_time(), time.perf_counter()
        call()
        return time.process_time() - cpu, time.perf_counter() - wall

    return np.min([[once(call) for call in calls] for _ in range(rounds)], axis=0)


def _beside_pandas(folder: Path) -> Iterator[list[str]]:
    table, log = wide(np.full(ROWS // 100, 100)), event_log(ROWS // _ICU_EVENTS + 1)
    shuffle = np.random.default_rng(0).permutation(ROWS)
    cases: list[tuple[str, Columns, Any]] = [
        ("Wide, 3 variables", table, None),
        ("The same, rows shuffled", {name: column[shuffle] for name, column in table.items()}, None),
        ("Event log, binned", log, 60),
        ("The same, with dates", log | {"time": np.datetime64("2024-01-01", "s") + 60 * log["time"]}, "1h"),
    ]
    for title, columns, step in cases:
        readings, labels = _write(folder, columns)
        ours, theirs = _seconds(partial(load, readings, labels=labels, step=step), partial(pd.read_csv, readings))
        yield [title, f"{ours[0]:.2f} s", f"{theirs[0]:.2f} s", *(f"{ratio:.2f}×" for ratio in ours / theirs)]


def _peak_megabytes(readings: Path, options: dict[str, Any]) -> float:
    """NumPy's peak plus Arrow's, which only a fresh process can tell."""
    tracemalloc.start()
    load(readings, **options)
    return (tracemalloc.get_traced_memory()[1] + pa.default_memory_pool().max_memory()) / 1e6


def _growth(folder: Path) -> Iterator[list[str]]:
    from emc_agents import EarlyClassifier

    cases: list[tuple[str, Callable[[], Columns], int, Any]] = [
        ("ICU's size", partial(event_log, _ICU_STAYS), 4, 60),
        ("Ten times that", partial(event_log, 10 * _ICU_STAYS), 4, 60),
        ("1,000 series, T=500", partial(wide, np.full(1000, 500)), 4, None),
        ("T=5,000", partial(wide, np.full(1000, 5000)), 4, None),
        ("5,000 series, T=50, L=20", partial(wide, np.full(5000, 50)), 20, None),
        ("L=200", partial(wide, np.full(5000, 50)), 200, None),
        ("L=20, and one more series with T=5,000", partial(wide, np.append(np.full(5000, 50), 5000)), 20, None),
    ]
    for title, make, n_labels, step in cases:
        readings, labels = _write(folder, make(), n_labels)
        options, model = {"labels": labels, "step": step}, folder / "model.emc"
        # The small LSTM, made to read every step, leaves the work that grows with the file in plain view.
        sample = load(readings, **options).subset(slice(-40, None))
        EarlyClassifier("fixed", model="lstm-untrained", budget=1.0).fit(sample).save(model)
        command = ["predict", str(model), str(readings), "--out", str(folder / "decisions.csv")]
        seconds = _seconds(partial(load, readings, **options), partial(main, command), rounds=2)[:, 0]
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            megabytes = fresh.submit(_peak_megabytes, readings, options).result()
        yield [title, f"{seconds[0]:.2f} s", f"{megabytes:,.0f} MB", f"{seconds[1]:.2f} s"]


def _answers(folder: Path) -> Iterator[list[str]]:
    command = [sys.executable, "-c", "import emc_experiments.cli as cli; cli.main()", "--help"]
    yield ["`emc-gym --help`", f"{_seconds(partial(subprocess.check_output, command))[0, 1]:.2f} s"]

    log = event_log(100)
    readings, labels = _write(folder, log | {"time": np.datetime64("2020-01-01", "s") + 40_000 * log["time"]})

    def refusal() -> None:
        with suppress(ValueError):
            load(readings, labels=labels, step="1s")

    yield ["Refusing `--step 1s` over four years", f"{_seconds(refusal)[0, 1]:.2f} s"]

    from emc_agents import EarlyClassifier
    from emc_experiments.commands.predict import from_pipe

    table = wide(np.full(1000, 50))
    readings, labels = _write(folder, {name: cells[table["time"].argsort()] for name, cells in table.items()})
    classifier = EarlyClassifier("fixed", model="lstm-untrained", budget=1.0).fit(load(readings, labels=labels))
    lines = readings.read_bytes().splitlines(keepends=True)

    def pipe(rows: int, at_once: int) -> None:
        blocks = (b"".join(lines[start : start + at_once]) for start in range(0, rows, at_once))
        source: Any = SimpleNamespace(read1=lambda size: next(blocks, b""))
        for batch in from_pipe(classifier, parser_for(classifier.schema_, classifier.feature_names_), source):
            list(batch)

    for title, rows, at_once in (("comes alone", 1000, 1), ("comes with 2,000 others", 50_000, 2000)):
        yield [f"A row on a pipe that {title}", f"{_seconds(partial(pipe, rows, at_once))[0, 0] / rows * 1e6:,.0f} µs"]


def run(seeds: Sequence[int], workers: int, out: Path) -> str:
    """Timing takes neither seeds nor workers."""
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        tables = [
            markdown_table(
                [f"{ROWS:,} rows", "`load`, CPU", "`read_csv`, CPU", "Ratio", "By the clock"], _beside_pandas(folder)
            ),
            markdown_table(["Size", "`load`, CPU", "Its peak memory", "`predict`, CPU"], _growth(folder)),
            markdown_table(["Answer", "Time"], _answers(folder)),
        ]
    return "\n\n".join(tables)

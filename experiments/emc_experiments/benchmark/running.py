"""The main job: run a plan's cells, keep each as it finishes, and report."""

import hashlib
import sys
import textwrap
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd
from rich import progress
from rich.console import Console

from emc_experiments import report, suites
from emc_experiments.benchmark import plan
from emc_experiments.benchmark.cells import FRESH_SERIES, Cell
from emc_experiments.benchmark.results import save_cell, save_results, saved_cell
from emc_experiments.benchmark.scheduling import Failure, run_cells
from emc_experiments.commands.describing import describe
from emc_experiments.output import write_text
from emc_experiments.overwriting import check_apart
from emc_experiments.rows import Row, to_frame
from emc_experiments.tables import escape_markdown
from emc_gym.files import check_writable

_SAVE_SECONDS = 10  # Between rewrites of results.json and results.csv while cells run.
_SUITE_SEEDS = 5  # For a suite that has no TOML file to say.
_FOLDER_NAME_LENGTH = 12
# Those that a run or its report writes, and that could be a user's table.
_RESULT_FILES = ("results.csv", "summary.csv", "failures.txt")


def run_suite(name: str, seeds: int | None, out: Path | None, jobs: int, scheduler: str | None) -> None:
    """Run one of the `suites` package's experiments. Its docstring describes their two kinds."""
    plan_file = Path(suites.__file__).with_name(f"{name}.toml")
    module_name = f"{suites.__name__}.{name}"
    if plan_file.exists():
        own_report = import_module(module_name).report if find_spec(module_name) else None
        run_plan(plan.read_plan(plan_file), seeds, out, jobs, scheduler, own_report)
        return
    if scheduler:
        raise ValueError(f"The suite {name} has no cells, so it takes no --scheduler.")
    out = out or Path("results", name)
    text = import_module(module_name).run(seeds=range(seeds or _SUITE_SEEDS), workers=jobs, out=out)
    _publish(text, out)


def run_plan(
    runs: Sequence[plan.Run],
    seeds: int | None,
    out: Path | None,
    jobs: int,
    scheduler: str | None,
    own_report: Callable[[pd.DataFrame, Path], str] | None = None,
) -> None:
    """Run, and print the report. Afterwards, cells that failed raise a `ChildProcessError`."""
    if seeds:
        runs = [run | {"seeds": seeds} for run in runs]
    cells = plan.cells(runs)
    out = out or _default_folder(cells)
    check_apart((out / name for name in _RESULT_FILES), plan.input_paths(runs))
    try:
        rows, n_failed = collect(cells, out, jobs, scheduler)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"; the finished cells are in {out}, and the same command resumes") from None
    except BrokenExecutor:
        raise ChildProcessError(
            f"A worker process died, perhaps out of memory. The finished cells are in {out}; resume with fewer --jobs."
        ) from None
    if own_report and not n_failed:  # A suite's own report needs every cell.
        _publish(own_report(to_frame(rows), out), out)
    elif rows:
        frame = to_frame(rows)
        report.write_frontier(frame, out)
        _publish(f"{_about_the_data(cells)}\n\n{report.markdown(frame)}", out)
    if n_failed:
        raise ChildProcessError(f"{n_failed} of {len(cells)} cells failed; {out / 'failures.txt'} has the tracebacks.")


def collect(cells: Sequence[Cell], out: Path, jobs: int = 1, scheduler: str | None = None) -> tuple[list[Row], int]:
    """The rows of all cells in the plan's order, and how many cells failed. Cells stored in `out` are not run again."""
    check_writable(out / "results.json")
    rows_of = {cell.key: saved_cell(cell.key, out) for cell in cells}
    missing = [cell for cell in cells if not rows_of[cell.key]]
    n_stored = len(cells) - len(missing)
    if n_stored:
        print(f"{n_stored} of {len(cells)} cells are already in {out}.", file=sys.stderr)

    def save() -> list[Row]:
        rows = [row for cell in cells for row in rows_of[cell.key]]
        if rows:
            save_results(rows, _shared_settings(cells), out)
        return rows

    failures = []
    (out / "failures.txt").unlink(missing_ok=True)
    next_save = time.monotonic()
    try:
        with _progress_display() as display, closing(run_cells(missing, jobs, scheduler)) as outcomes:
            bar = display.add_task("", total=len(cells), completed=n_stored)
            for cell, outcome in outcomes:
                if isinstance(outcome, Failure):
                    print(f"Failed: {cell}: {outcome.message}", file=sys.stderr)
                    failures.append(f"{cell}\n{outcome.traceback}")
                    write_text(out / "failures.txt", "\n".join(failures))
                else:
                    save_cell(cell.key, outcome, out)
                    rows_of[cell.key] = outcome
                display.advance(bar)
                if time.monotonic() >= next_save:
                    save()
                    next_save = time.monotonic() + _SAVE_SECONDS
    finally:
        rows = save()
    return rows, len(failures)


def _default_folder(cells: Sequence[Cell]) -> Path:
    """The same plan gets the same folder, so that repeating a command resumes it."""
    digest = hashlib.sha256("".join(cell.key for cell in cells).encode()).hexdigest()
    return Path("results", digest[:_FOLDER_NAME_LENGTH])


def _progress_display() -> progress.Progress:
    return progress.Progress(
        progress.TextColumn("Cells"),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
    )


def _about_the_data(cells: Sequence[Cell]) -> str:
    """What only the run knows, since its rows do not hold the data."""
    paragraphs = []
    for name, data in {cell.dataset: cell.data for cell in cells}.items():
        scored_on = f"{FRESH_SERIES:,} fresh series" if data.task else "the test split"
        paragraphs.append(escape_markdown(f"Data set {name}: {data}. Scored on {scored_on}."))
        if data.ids is not None:
            # Indented, it is a code block, in which the user's names stay text.
            paragraphs.append(textwrap.indent(describe(data), "    "))
    return "\n\n".join(paragraphs)


def _publish(text: str, out: Path) -> None:
    write_text(out / "report.md", text + "\n")
    print(f"{text}\n\nResults are in {out}")


def _shared_settings(cells: Sequence[Cell]) -> dict[str, Any]:
    """Those that are the same in all cells. Each row holds its own."""
    first, *others = map(_settings, cells)
    return {name: value for name, value in first.items() if all(other[name] == value for other in others)}


def _settings(cell: Cell) -> dict[str, Any]:
    return {
        "dataset": cell.dataset,
        "data_sha256": cell.data.fingerprint,
        "cost": asdict(cell.cost),
        "grouped": cell.grouped,
    }

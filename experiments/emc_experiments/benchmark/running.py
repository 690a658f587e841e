"""The main job: run a plan's cells, keep each as it finishes, and report."""

import hashlib
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import BrokenExecutor
from contextlib import closing
from dataclasses import asdict
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from rich import progress as bars
from rich.console import Console

from emc_experiments import suites, tables
from emc_experiments.benchmark import plan
from emc_experiments.benchmark.cells import FRESH_SERIES, Cell
from emc_experiments.benchmark.results import Row, read_rows, save_results, write_rows, write_text
from emc_experiments.benchmark.scheduling import Failure, run_cells
from emc_experiments.commands.describing import describe
from emc_experiments.report import plots
from emc_gym.files import check_writable

_SAVE_SECONDS = 10


def run_suite(name: str, seeds: int | None, out: Path | None, jobs: int, scheduler: str | None) -> None:
    """A suite is a TOML file, with a module of the same name if it has its own report; or only a module."""
    file = Path(suites.__file__).with_name(f"{name}.toml")
    module = import_module(found.name) if (found := find_spec(f"{suites.__name__}.{name}")) else None
    if file.exists():
        run_plan(plan.read_plan(file), seeds, out, jobs, scheduler, getattr(module, "report", None))
    elif scheduler:
        raise ValueError(f"The suite {name} has no cells, so it takes no --scheduler.")
    elif module:
        out = out or Path("results", name)
        _publish(module.run(seeds=range(seeds or 5), workers=jobs, out=out), out)


def run_plan(
    runs: Sequence[plan.Run],
    seeds: int | None,
    out: Path | None,
    jobs: int,
    scheduler: str | None,
    own_report: Callable[[Sequence[Row], Path], str] | None = None,
) -> None:
    """Run, and print the report. Afterwards, cells that failed raise a `ChildProcessError`."""
    cells = plan.cells([run | {"seeds": seeds} if seeds else run for run in runs])
    # The same plan gets the same folder, so that repeating a command resumes it.
    out = out or Path("results", hashlib.sha256("".join(cell.key for cell in cells).encode()).hexdigest()[:12])
    try:
        rows, failures = collect(cells, out, jobs, scheduler)
    except KeyboardInterrupt:
        raise KeyboardInterrupt(f"; the finished cells are in {out}, and the same command resumes") from None
    except BrokenExecutor:
        raise ChildProcessError(
            f"A worker process died, perhaps out of memory. The finished cells are in {out}; resume with fewer --jobs."
        ) from None
    if rows:
        _publish(own_report(rows, out) if own_report and not failures else _report(cells, rows, out), out)
    if failures:
        raise ChildProcessError(f"{failures} of {len(cells)} cells failed; {out / 'failures.txt'} has the tracebacks.")


def collect(cells: Sequence[Cell], out: Path, jobs: int = 1, scheduler: str | None = None) -> tuple[list[Row], int]:
    """The rows of all cells in the plan's order, and how many cells failed. Cells stored in `out` are not run again."""
    check_writable(out / "results.json")
    done = {cell.key: rows for cell in cells if (rows := _stored(cell, out))}
    missing, failures = [cell for cell in cells if cell.key not in done], list[str]()
    if done:
        print(f"{len(done)} of {len(cells)} cells are already in {out}.", file=sys.stderr)

    def save() -> list[Row]:
        rows = [row for cell in cells for row in done.get(cell.key, [])]
        if rows:
            save_results(rows, _settings(cells), out)
        return rows

    columns = bars.TextColumn("Cells"), bars.BarColumn(), bars.MofNCompleteColumn(), bars.TaskProgressColumn()
    display, saved = bars.Progress(*columns, bars.TimeElapsedColumn(), console=Console(stderr=True)), 0.0
    (out / "failures.txt").unlink(missing_ok=True)
    try:
        with display, closing(run_cells(missing, jobs, scheduler)) as outcomes:
            bar = display.add_task("", total=len(cells), completed=len(done))
            for cell, outcome in outcomes:
                if isinstance(outcome, Failure):
                    print(f"Failed: {cell}: {outcome.message}", file=sys.stderr)
                    failures.append(f"{cell}\n{outcome.traceback}")
                    write_text(out / "failures.txt", "\n".join(failures))
                else:
                    write_rows(outcome, {}, _path(cell, out))
                    done[cell.key] = outcome
                display.advance(bar)
                if time.monotonic() > saved + _SAVE_SECONDS:
                    save()
                    saved = time.monotonic()
    finally:
        rows = save()
    return rows, len(failures)


def _report(cells: Sequence[Cell], rows: Sequence[Row], out: Path) -> str:
    """A table for each data set and cost. It also draws `frontier.png`."""
    sections, datasets = [], {cell.dataset: cell.data for cell in cells}
    groups = tables.by_problem(rows)
    with plots.figure(out / "frontier.png", rows=len(groups), size=(7.5, 4.5)) as grid:
        for axes, (title, group) in zip(grid, groups.items(), strict=True):
            plots.draw_frontier(axes, group, title)
            data, seeds = datasets[group[0].dataset], {row.seed for row in group}
            scored_on = f"{FRESH_SERIES:,} fresh series" if data.task else "the test split"
            spread = f"; mean ± standard deviation over {len(seeds)} seeds" if len(seeds) > 1 else ""
            sections += ["" if data.ids is None else describe(data), f"{title}: {data}\nScored on {scored_on}{spread}."]
            sections += [tables.scores_table(group), "\n".join(tables.notes(group))]
    return "\n\n".join(filter(None, sections))


def _publish(report: str, out: Path) -> None:
    write_text(out / "report.md", report.replace("<", r"\<") + "\n")  # A name must not become HTML.
    print(f"{report}\n\nResults are in {out}")


def _path(cell: Cell, out: Path) -> Path:
    return out / "cells" / f"{cell.key}.json"


def _stored(cell: Cell, out: Path) -> list[Row]:
    try:
        return read_rows(_path(cell, out))
    except (FileNotFoundError, ValueError):
        return []


def _settings(cells: Sequence[Cell]) -> dict[str, Any]:
    """Those that all cells share. Each row holds its own."""
    each = [
        {"dataset": c.dataset, "data_sha256": c.data.fingerprint, "cost": asdict(c.cost), "grouped": c.grouped}
        for c in cells
    ]
    return {name: value for name, value in each[0].items() if all(other[name] == value for other in each)}

"""`emc-gym predict` on rows that keep arriving: from a pipe, through the classifier's monitor, to CSV."""

import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from io import BufferedIOBase
from pathlib import Path
from typing import Any

from emc_agents import EarlyClassifier
from emc_agents.estimator.monitor import Monitor
from emc_agents.estimator.outcomes import Decided
from emc_experiments.commands.autosave import Autosave
from emc_experiments.commands.replay import Journal, journal_path
from emc_experiments.commands.writing import DecisionLog, DecisionWriter
from emc_experiments.messages import note
from emc_experiments.options import spelt
from emc_gym.data.errors import OptionError
from emc_gym.data.tables.header import NoHeaderError
from emc_gym.data.tables.parsing import layout_of
from emc_gym.data.tables.pipes import Pipe, Row
from emc_gym.files import is_stream


def follow(
    classifier: EarlyClassifier,
    source: str,
    stream: BufferedIOBase,
    out: Path | None,
    state: Path | None = None,
    **options: Any,
) -> None:
    """`options` are the monitor's. If it has skipped any row, that is raised at the end."""
    resume = state if state is not None and state.exists() and state.stat().st_size else None
    monitor = classifier.monitor(resume, report=lambda message: note(spelt(message)), **options)
    try:
        pipe = Pipe(source, stream, layout_of(monitor.parser.schema))
    except NoHeaderError as error:
        raise OptionError(*error.args, " To follow a file from its header on, use tail -n +1 -f.") from None
    _read(monitor, pipe, [])  # It checks the columns, before any output is touched.

    with ExitStack() as files:
        writer = _open_writer(out, monitor, files)
        if state is None:
            for rows in pipe:
                writer.write(_read(monitor, pipe, rows))
            writer.write(monitor.close())
            writer.write(monitor.undecided())
        else:
            _follow_with_state(monitor, pipe, writer, state)
    for text in monitor.last_notes():
        note(text)
    if monitor.skipped:
        raise ValueError(f"Rows that were skipped: {monitor.skipped:,}. All the others were read.")


def _follow_with_state(monitor: Monitor, pipe: Pipe, writer: DecisionWriter, state: Path) -> None:
    """The end of the input is only a pause, so open series stay as they are."""
    n_rows = monitor.bookmark.get("rows", 0)
    if n_rows:
        note(f"resuming {len(monitor.ids):,} open series from {state}, after {n_rows:,} rows.")
        if not journal_path(state).exists():
            note(f"{journal_path(state)} is missing, so the input must go on from there, with no row replayed.")

    def save() -> None:
        # All that the state counts on is on the disk before it is.
        monitor.bookmark = {"rows": journal.n_rows, "out": writer.checkpoint()}
        journal.sync()
        monitor.save(state)

    with closing(Journal(journal_path(state), n_rows)) as journal, closing(Autosave(save)) as autosave:
        for rows in pipe:
            with autosave.change():
                writer.write(_read(monitor, pipe, journal.unread(rows)))
    if journal.n_replayed:
        note(f"passed over {journal.n_replayed:,} rows that had been read before.")


def _read(monitor: Monitor, pipe: Pipe, rows: Sequence[Row]) -> list[Decided]:
    unit_rows = pipe.unit_rows
    sheet, errors = pipe.sheet(rows)
    if pipe.unit_rows > unit_rows:
        note(f"left out {pipe.unit_rows - unit_rows} rows (units).")
    for error in errors:
        monitor.skip(error)
    return monitor.read(sheet)


def _open_writer(out: Path | None, monitor: Monitor, files: ExitStack) -> DecisionWriter:
    format_time = monitor.parser.times.format
    if out is None:
        return DecisionWriter(sys.stdout, format_time)
    if is_stream(out):
        return DecisionWriter(files.enter_context(out.open("a", newline="", encoding="utf-8")), format_time)
    return files.enter_context(closing(DecisionLog(out, format_time, monitor.bookmark.get("out"))))

"""`emc-gym predict`: a row for each series and label, from files or, as each decision is made, from a pipe."""

import sys
from collections.abc import Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import Any, TextIO, cast

from emc_agents import EarlyClassifier
from emc_agents.estimator.drift import DriftWatch
from emc_experiments.commands.deciding import decide
from emc_experiments.commands.following import follow
from emc_experiments.commands.opening import open_model
from emc_experiments.commands.replay import journal_path
from emc_experiments.commands.tracing import write_trace
from emc_experiments.commands.writing import DecisionWriter
from emc_experiments.messages import note
from emc_experiments.options import flag, spelt
from emc_experiments.overwriting import STANDARD_STREAM, check_apart
from emc_gym.data.arrays import holds_arrays, read_array_series
from emc_gym.data.errors import OptionError
from emc_gym.data.tables.parsing import EVENTS_UNTOLD
from emc_gym.data.tables.sources import is_plain_text
from emc_gym.data.tables.unlabelled import parser_for, read_series
from emc_gym.files import atomic, check_writable, is_stream


def predict(
    model: Path,
    sources: Sequence[str],
    reading: dict[str, Any],
    live: dict[str, Any],
    ongoing: bool,
    out: Path | None,
    module: str | None,
    trace: bool = False,
) -> None:
    """With any of the `live` options, a file is read as a pipe would be."""
    _check_outputs(out, live.get("state"), [model, *sources, reading.get("static"), reading.get("labels")])
    single = len(sources) == 1
    path = Path(sources[0]).expanduser()
    if live and not (single and is_plain_text(path)):
        raise ValueError(f"{flag(next(iter(live)))} is for rows in order of time: from a pipe, or one plain text file.")
    if trace and single and (live or sources[0] == STANDARD_STREAM or path.is_fifo()):
        raise ValueError("--trace reads whole files, not live rows. Give the file's name, without the live options.")
    classifier = open_model(model, module)
    if single and sources[0] == STANDARD_STREAM:
        if sys.stdin is None:
            raise ValueError("Standard input is closed, so there are no rows to read.")
        follow(classifier, "stdin", cast(BufferedIOBase, sys.stdin.buffer), out, **live, **reading)
    elif single and (live or path.is_fifo()):
        with path.open("rb") as stream:
            follow(classifier, str(path), stream, out, **live, **reading)
    else:
        _predict_files(classifier, sources, reading, ongoing, out, trace)


def _check_outputs(out: Path | None, state: Path | None, inputs: list[Any]) -> None:
    files = [] if out is None else [out]
    if state is not None:
        if is_stream(state):
            raise ValueError(f"--state must be a file that can be read again, which {state} is not.")
        files += [state, journal_path(state)]
    if len({file.resolve() for file in files}) < len(files):
        raise ValueError(f"--out and --state would both write {out}.")
    check_apart([*files, STANDARD_STREAM] if out is None else files, inputs)
    for file in files:
        check_writable(file)


def _predict_files(
    classifier: EarlyClassifier,
    sources: Sequence[str],
    reading: dict[str, Any],
    ongoing: bool,
    out: Path | None,
    trace: bool,
) -> None:
    features = classifier.feature_names_
    parser = parser_for(classifier.schema_, features, **reading)
    path = Path(sources[0]).expanduser()
    if len(sources) == 1 and holds_arrays(path):
        series = read_array_series(path, parser.schema.axes, classifier.dtype_).with_variables(features)
    else:
        series = read_series(sources, parser, classifier.agent_.model_.step_limit, ongoing, classifier.dtype_)

    left_out = [f"left out {entry}." for entry in series.schema.left_out] if series.schema else []
    untold = [spelt(OptionError(*EVENTS_UNTOLD))] if parser.events_untold else []
    drift = DriftWatch(classifier.ranges_, features, parser.schema).check_series(series)
    for text in (*left_out, *untold, *parser.new_notes(), *parser.last_notes(), *drift):
        note(text)

    def write(file: TextIO) -> None:
        if trace:
            write_trace(file, classifier, series, ongoing, parser.times.format)
        else:
            outcomes = decide(classifier, series, ongoing)  # First, so that a failure leaves no lone header.
            DecisionWriter(file, parser.times.format).write(outcomes)

    if out is None:
        write(sys.stdout)
        return
    with atomic(out) as scratch, scratch.open("w", newline="", encoding="utf-8") as file:
        write(file)

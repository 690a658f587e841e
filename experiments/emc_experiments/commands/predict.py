"""`emc-gym predict`: a row for each series and label, from files or, as each decision is made, from a pipe."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, nullcontext
from io import BufferedIOBase
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, cast

from emc_agents import EarlyClassifier
from emc_experiments.commands.deciding import Monitor, Outcome, decide
from emc_experiments.commands.writing import DecisionWriter
from emc_gym.data.arrays import holds_arrays, read_array_series
from emc_gym.data.matching import key, listing
from emc_gym.data.tables.header import NoHeaderError
from emc_gym.data.tables.live import LiveSteps
from emc_gym.data.tables.parsing import Parser, header_names
from emc_gym.data.tables.text import read_pipe
from emc_gym.data.tables.unlabelled import parser_for, read_series
from emc_gym.files import atomic
from emc_gym.saving.objects import MissingModuleError


def _load(model: Path, module: str | None) -> EarlyClassifier:
    try:
        modules = [] if module is None else [resolve_name(module)]
    except AttributeError as error:
        raise ValueError(f"Cannot import {module!r}: {error}.") from None
    try:
        return EarlyClassifier.load(model, modules)
    except MissingModuleError as error:
        raise ValueError(f"{model} holds the weights of a torch module. Give --module my_module:{error.name}") from None


def predict(
    model: Path, sources: Sequence[str], reading: dict[str, Any], ongoing: bool, out: Path | None, module: str | None
) -> None:
    classifier = _load(model, module)
    parser = parser_for(classifier.schema_, classifier.feature_names_, **reading)
    single = len(sources) == 1
    path = Path(sources[0])
    if single and sources[0] == "-":
        _write(from_pipe(classifier, parser, cast(BufferedIOBase, sys.stdin.buffer)), parser, out)
        return
    if single and path.is_fifo():
        with path.open("rb") as pipe:
            _write(from_pipe(classifier, parser, pipe), parser, out)
        return

    if single and holds_arrays(path):
        series = read_array_series(path, parser.schema.axes).with_variables(classifier.feature_names_)
    else:
        series = read_series(sources, parser, classifier.horizon_, ongoing)
    with nullcontext() if out is None else atomic(out) as scratch:
        _write([decide(classifier, series, ongoing)], parser, scratch)


def from_pipe(classifier: EarlyClassifier, parser: Parser, pipe: BufferedIOBase) -> Iterator[Iterable[Outcome]]:
    """The decisions, in a batch for each arrival of rows; and at the end, the labels that are still open."""
    live = LiveSteps(parser, classifier.horizon_)
    monitor = Monitor(classifier)
    try:
        for sheet in read_pipe("stdin", pipe, header_names(parser.schema)):
            yield from map(monitor.update, live.add(sheet))
            yield []  # Even with no decision, the output's header answers the input's.
    except NoHeaderError as error:
        raise ValueError(f"{error.problem} To follow a file from its header on, use tail -n +1 -f.") from None
    yield from map(monitor.update, live.close())
    yield monitor.undecided()


def _write(batches: Iterable[Iterable[Outcome]], parser: Parser, out: Path | None) -> None:
    """An event log may leave out some variables and hold others. Both are noted, lest a misspelt name go unseen."""
    variables = {key(name): name for name in parser.schema.variables}
    accounted_for = set(variables)
    with closing(DecisionWriter(out, parser.times.format)) as writer:
        for batch in batches:
            ignored = [name for name_key, name in parser.events.items() if name_key not in accounted_for]
            if ignored:
                _note(f"ignoring {listing(ignored)}, which the model does not know.")
                accounted_for.update(parser.events)
            writer.write(batch)
        writer.begin()
    absent = [name for name_key, name in variables.items() if name_key not in parser.events]
    if parser.events and absent:
        _note(f"no event measures {listing(absent)}.")


def _note(text: str) -> None:
    print(f"emc-gym: note: {text}", file=sys.stderr)

"""`emc-gym predict`: a row for each series and label, from files or, as each decision is made, from a pipe."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cache, lru_cache
from io import BufferedIOBase
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from emc_agents import EarlyClassifier
from emc_experiments.commands.deciding import Decision, Watch, decide
from emc_gym import Dataset
from emc_gym.data.arrays import holds_arrays, read_arrays
from emc_gym.data.matching import key, listing
from emc_gym.data.tables.live import LiveSteps
from emc_gym.data.tables.new import parser_for, read_new
from emc_gym.data.tables.rows import Parser, header_names
from emc_gym.data.tables.steps import Steps
from emc_gym.data.tables.text import read_pipe
from emc_gym.files import atomic, spreadsheet_text

COLUMNS = ("series", "label", "decision", "probability", "step", "time", "forced")
Batches = Iterator[Iterable[Decision]]


def predict(model: Path, sources: Sequence[str], reading: dict[str, Any], ongoing: bool, out: Path | None) -> None:
    classifier = EarlyClassifier.load(model)
    parser, path = parser_for(classifier.schema_, classifier.feature_names_, **reading), Path(sources[0])
    with ExitStack() as stack:
        if len(sources) == 1 and (sources[0] == "-" or path.is_fifo()):
            pipe: Any = sys.stdin.buffer if sources[0] == "-" else stack.enter_context(path.open("rb"))
            batches = from_pipe(classifier, parser, pipe)
        else:
            if len(sources) == 1 and holds_arrays(path):
                steps = _from_arrays(path, classifier, parser.schema.axes)
            else:
                steps = read_new(sources, parser, classifier.horizon_, ongoing)
            batches = iter([decide(classifier, steps, ongoing)])
            out = out and stack.enter_context(atomic(out))
        _write(_noting_events(batches, parser), parser, out, stack)


def from_pipe(classifier: EarlyClassifier, parser: Parser, pipe: BufferedIOBase) -> Batches:
    live, watch = LiveSteps(parser, classifier.horizon_), Watch(classifier)
    for sheet in read_pipe("stdin", pipe, header_names(parser.schema)):
        yield from map(watch.feed, live.add(sheet))
        yield ()  # So that the output's header answers the input's.
    yield from map(watch.feed, live.close())
    yield watch.undecided()


def _from_arrays(path: Path, classifier: EarlyClassifier, axes: str) -> Steps:
    """Series and times are positions, from 0."""
    arrays = {name: array for name, array in read_arrays(path, axes).items() if name not in ("Y", "label_names")}
    data = Dataset(Y=np.zeros(arrays["X"].shape[:1]), **arrays).with_variables(classifier.feature_names_)
    names = list(map(str, range(len(data))))
    return Steps(names, data.lengths, data.readings, data.rows() - data.starts.repeat(data.lengths).astype(float))


def _write(batches: Batches, parser: Parser, out: Path | None, stack: ExitStack) -> None:
    """`out` is not opened until there is a row for it, so that a pipe that fails at once leaves it as it was."""

    text, spell = lru_cache(4096)(spreadsheet_text), lru_cache(4096)(parser.times.spell)

    @cache
    def opened() -> tuple[TextIO, Any]:
        file = sys.stdout if out is None else stack.enter_context(out.open("w", newline="", encoding="utf-8"))
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        return file, writer

    for batch in batches:
        for series, label, made in batch:
            cells = made and (
                made.label,
                f"{made.proba:.4f}",
                made.step,
                spell(made.time),
                int(made.forced),
            )
            opened()[1].writerow([text(series), text(label), *(cells or [""] * 5)])
        if out is None or opened.cache_info().currsize:
            opened()[0].flush()
    opened()


def _noting_events(batches: Batches, parser: Parser) -> Batches:
    """An event log may leave out some variables and hold others, but a misspelt name should not go unseen."""
    known = {key(name): name for name in parser.schema.variables}
    noted = set(known)
    for batch in batches:
        if ignored := [name for spelling, name in parser.events.items() if spelling not in noted]:
            print(f"emc-gym: note: ignoring {listing(ignored)}, which the model does not know.", file=sys.stderr)
            noted |= set(parser.events)
        yield batch
    if parser.events and (absent := [name for spelling, name in known.items() if spelling not in parser.events]):
        print(f"emc-gym: note: no event measures {listing(absent)}.", file=sys.stderr)

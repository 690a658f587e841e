"""Decisions as CSV."""

import csv
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import TextIO

from emc_experiments.commands.deciding import Decided, Outcome
from emc_gym.files import spreadsheet_text

COLUMNS = ("series", "label", "decision", "probability", "step", "time", "forced")
_CACHED_CELLS = 4096


class DecisionWriter:
    """Writes to `path`, or else to standard output.

    The file is not opened until there is a row for it, so that a pipe that fails at once leaves it as it was.
    """

    def __init__(self, path: Path | None, format_time: Callable[[float], str]) -> None:
        self._path = path
        self._file: TextIO | None = None
        # The same names and times come again and again.
        self._format_name = lru_cache(_CACHED_CELLS)(spreadsheet_text)
        self._format_time = lru_cache(_CACHED_CELLS)(format_time)

    def write(self, outcomes: Iterable[Outcome]) -> None:
        """Write these rows, and flush them for whoever is reading along."""
        for outcome in outcomes:
            self.begin()
            self._csv.writerow(self._cells(outcome))
        if self._path is None:  # Standard output has nothing to lose, so its header need not wait for a row.
            self.begin()
        if self._file is not None:
            self._file.flush()

    def begin(self) -> None:
        """Open the output and write its header, unless that is done."""
        if self._file is None:
            self._file = sys.stdout if self._path is None else self._path.open("w", newline="", encoding="utf-8")
            self._csv = csv.writer(self._file, lineterminator="\n")
            self._csv.writerow(COLUMNS)

    def close(self) -> None:
        if self._file is not None and self._path is not None:
            self._file.close()

    def _cells(self, outcome: Outcome) -> list[object]:
        names: list[object] = [self._format_name(outcome.series), self._format_name(outcome.label)]
        if not isinstance(outcome, Decided):
            return names + [""] * (len(COLUMNS) - len(names))
        time = self._format_time(outcome.time)
        return [*names, outcome.decision, f"{outcome.probability:.4f}", outcome.step, time, int(outcome.forced)]

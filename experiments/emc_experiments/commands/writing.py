"""Decisions as CSV."""

import csv
import io
import os
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, TextIO

from emc_agents.estimator.outcomes import Decided, Outcome
from emc_gym.files import spreadsheet_text

COLUMNS = Decided._fields
_HEADER = f"{','.join(COLUMNS)}\n"
_CACHED_CELLS = 4096

Cells = list[str]


class DecisionWriter:
    """Writes to an open file, and flushes it for whoever is reading along."""

    def __init__(self, file: TextIO, format_time: Callable[[float], str], header: bool = True) -> None:
        self._file = file
        self._csv = csv.writer(file, lineterminator="\n")
        # The same names and times come again and again.
        self._format_name = lru_cache(_CACHED_CELLS)(spreadsheet_text)
        self._format_time = lru_cache(_CACHED_CELLS)(format_time)
        if header:
            file.write(_HEADER)

    def write(self, outcomes: Iterable[Outcome]) -> None:
        self._csv.writerows(cells for cells in map(self._cells, outcomes) if self._is_wanted(cells))
        self._file.flush()

    def checkpoint(self) -> dict[str, Any] | None:
        """What a later run needs in order to write no decision twice. A stream cannot be read back, so it has none."""
        return None

    def _is_wanted(self, cells: Cells) -> bool:
        return True

    def _cells(self, outcome: Outcome) -> Cells:
        names = [self._format_name(outcome.series), self._format_name(outcome.label)]
        if not isinstance(outcome, Decided):
            return names + [""] * (len(COLUMNS) - len(names))
        decision = [str(outcome.decision), f"{outcome.probability:.4f}"]
        return [*names, *decision, str(outcome.step), self._format_time(outcome.time), str(int(outcome.forced))]


class DecisionLog(DecisionWriter):
    """Adds to a file of decisions, and never takes one away.

    Args:
        resumed: An earlier run's `checkpoint`. The decisions that it wrote after that will be made again when its
            input is replayed, and are then not written a second time.
    """

    def __init__(self, path: Path, format_time: Callable[[float], str], resumed: dict[str, Any] | None) -> None:
        path.touch()
        with path.open("r+b") as file:
            first_line = file.readline(2 * len(_HEADER)).decode("utf-8-sig", "replace").rstrip()
            if first_line not in ("", _HEADER.rstrip()) or (not first_line and file.tell()):
                raise ValueError(f"{path} holds something other than decisions. Live ones are added to such a file.")
            self._written = Counter() if resumed is None else _written_since(file, resumed)
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                file.write(b"\n")
        super().__init__(path.open("a", newline="", encoding="utf-8"), format_time, header=size == 0)

    def checkpoint(self) -> dict[str, Any]:
        self._file.flush()
        os.fsync(self._file)
        return {"size": os.fstat(self._file.fileno()).st_size, "written": list(self._written.elements())}

    def close(self) -> None:
        self._file.close()

    def _is_wanted(self, cells: Cells) -> bool:
        if not self._written or _identity(cells) not in self._written:
            return True
        self._written[_identity(cells)] -= 1
        if not self._written[_identity(cells)]:
            del self._written[_identity(cells)]
        return False


def _identity(cells: Cells) -> tuple[str, ...]:
    """Without the probability, whose last digit may depend on the batch that it was computed in."""
    series, label, _, _, step, time, _ = cells
    return series, label, step, time


def _written_since(file: io.BufferedRandom, checkpoint: dict[str, Any]) -> Counter[tuple[str, ...]]:
    """The decisions in the file that the checkpoint does not know to be made. Half of a last one is removed."""
    start = min(checkpoint["size"], file.seek(0, os.SEEK_END))
    file.seek(start)
    since = file.read()
    whole = since[: since.rfind(b"\n") + 1]
    file.truncate(start + len(whole))
    rows = csv.reader(io.StringIO(whole.decode(errors="replace"), newline=""))
    written = Counter(_identity(cells) for cells in rows if len(cells) == len(COLUMNS) and tuple(cells) != COLUMNS)
    return written + Counter(map(tuple, checkpoint["written"]))

"""Cells as numbers, with a decimal point or a decimal comma. Arrow parses the plain ones, and Python the rest."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.errors import MessagePart, Option
from emc_gym.data.tables.table import Categories, RawTable, as_text, end_to_end, is_text

BLANK = ("", "na", "n/a", "#n/a", "nan", "<na>", "null")
NOT_MEASURED = (*BLANK, "none")
YES = ("yes", "y", "true")
NO = ("no", "n", "false")

_WORDS = dict.fromkeys(NOT_MEASURED, np.nan) | dict.fromkeys(YES, 1.0) | dict.fromkeys(NO, 0.0)
_SAMPLED_CELLS = 100_000  # From all the columns together.
_SAMPLED_NUMBERS = 4000
_LARGEST = float(np.finfo(np.float32).max)
_OTHER_MARK = {".": ",", ",": "."}
# Besides the other mark, spaces and apostrophes may separate thousands.
_THOUSANDS = {mark: re.compile(f"[{other} \xa0\u202f']") for mark, other in _OTHER_MARK.items()}
_NUMBERS = {
    mark: re.compile(
        rf"[-+−]?((\d+|[1-9]\d{{0,2}}({thousands.pattern}\d{{3}})+)(\{mark}\d*)?|\{mark}\d+)([eE][-+−]?\d+)?", re.ASCII
    )
    for mark, thousands in _THOUSANDS.items()
}
_AMBIGUOUS = re.compile(r"[-+−]?[1-9]\d{0,2}([.,])\d{3}")  # Such as 1,234.

Problem = tuple[MessagePart, ...]


def is_number(text: str) -> bool:
    """With either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBERS.values())


class NumberReader:
    """Reads one source's numbers. What its cells have shown of their spelling holds for the rest of a pipe.

    Args:
        mark: The decimal mark, if the user gave it.
        usual: That of the training file, which settles cells that can be read either way.

    Attributes:
        separates_thousands: Is the other mark known to do that?
    """

    def __init__(self, mark: str | None = None, usual: str | None = None) -> None:
        self.mark = mark
        self.separates_thousands = mark is not None
        self._usual = usual

    def learn_mark(self, table: RawTable, names: Sequence[str]) -> None:
        """Settle the decimal mark from the top of these columns together, if they show it."""
        if self.mark is not None:
            return
        tops = [cells[: _SAMPLED_CELLS // len(names)] for cells in map(table.column, names) if is_text(cells)]
        if tops:
            cells = end_to_end(tops)
            marked = cells.filter(pc.match_substring_regex(cells, "[.,]")).unique()
            self._learn(as_text(marked[:: len(marked) // _SAMPLED_NUMBERS + 1]).to_pylist(), table)

    def read(
        self, table: RawTable, names: Sequence[str], missing: Sequence[str] = (), skip: np.ndarray | None = None
    ) -> np.ndarray:
        """`[rows, names]`, with NaN for blank cells, the `missing` values and the rows that the mask `skip` marks."""
        columns = [table.column(name) for name in names]
        if any(cells.type != columns[0].type for cells in columns):
            return np.hstack([self.read(table, [name], missing, skip) for name in names])
        cells = end_to_end(columns)  # Together, so that a lone row does not pay for a call in each column.
        if skip is not None and skip.any():
            cells = pc.if_else(np.tile(skip, len(names)), None, cells)
        if pa.types.is_temporal(cells.type):
            problem = ("is a date or duration, not a number. See ", Option("ignore"), ".")
            _refuse(table, names, cells.is_valid().to_numpy(), problem)
        values = self._parse(table, names, cells, missing) if is_text(cells) else _floats(cells)
        for text in missing:
            with suppress(ValueError):  # As a number, -1 also stands for -1.0.
                values = np.where(values == float(text.replace(",", ".")), np.nan, values)
        too_large = (values > _LARGEST) | (values < -_LARGEST)
        _refuse(table, names, too_large, ("is infinite or too large. Leave it blank if not measured.",))
        return values.reshape(len(names), -1).T

    def _parse(
        self, table: RawTable, names: Sequence[str], cells: pa.ChunkedArray, missing: Sequence[str]
    ) -> np.ndarray:
        # Arrow takes every point for the decimal mark.
        if self.mark == "." or not pc.any(pc.match_substring(cells, ".")).as_py():
            with suppress(pa.ArrowInvalid):
                return self._plain(cells)
        texts = pc.utf8_trim_whitespace(cells)
        decimals = rf"(\{self.mark}\d+)?" if self.mark else ""
        is_plain = pc.match_substring_regex(texts, rf"^-?\d+{decimals}([eE][-+]?\d+)?$")
        values = self._plain(pc.if_else(is_plain, texts, None)).copy()

        is_other = pc.invert(is_plain).fill_null(False)
        others, codes = Categories.of(texts.filter(is_other))
        self._learn(others, table)
        words = _WORDS | {text.casefold(): np.nan for text in missing}
        found = [words[text.casefold()] if text.casefold() in words else self._number(text) for text in others]
        places = np.flatnonzero(is_other.to_numpy())
        problem = next((each for each in found if isinstance(each, tuple)), None)
        if problem:
            bad = np.zeros(len(values), bool)
            bad[places] = np.array([each == problem for each in found])[codes]
            _refuse(table, names, bad, problem)
        values[places] = np.array(found, float)[codes]
        return values

    def _plain(self, texts: pa.ChunkedArray) -> np.ndarray:
        return _floats(pc.replace_substring(texts, ",", ".") if self.mark == "," else texts)

    def _number(self, text: str) -> float | Problem:
        """Its value, or why it has none."""
        ambiguous = _AMBIGUOUS.fullmatch(text)
        if ambiguous and ambiguous[1] != self.mark and not self.separates_thousands:
            choice = (Option("decimal", "."), " or ", Option("decimal", ","))
            return ("may have decimals or thousands. Pass ", *choice, " to say which.")
        mark = self.mark or "."
        if _NUMBERS[mark].fullmatch(text):
            return float(_THOUSANDS[mark].sub("", text).replace(mark, ".").replace("−", "-"))
        if is_number(text):
            return (f"is not a number with the decimal mark {mark!r}, which other cells have.",)
        remedies = (Option("missing"), ", ", Option("categorical"), " and ", Option("ignore"))
        return ("is not a number. Correct it; or, for a variable, see ", *remedies, ".")

    def _learn(self, texts: Sequence[str], table: RawTable) -> None:
        fitting = {mark: set(filter(pattern.fullmatch, texts)) for mark, pattern in _NUMBERS.items()}
        # A cell proves a mark if it is a number with that mark alone, as 0,5 and 1.234,5 are.
        proofs = {mark: fitting[mark] - fitting[other] for mark, other in _OTHER_MARK.items()}
        if self.mark is None:
            likelier = max(proofs, key=lambda mark: len(proofs[mark]))
            seen = [mark for mark in _OTHER_MARK if any(mark in text for text in fitting[mark])]
            customary = "," if table.sheets[0].separator == ";" else "."
            if proofs[likelier]:
                self.mark = likelier
            elif len(seen) == 1 and seen[0] in (customary, self._usual):
                self.mark = seen[0]
        if self.mark is not None and any(_OTHER_MARK[self.mark] in text for text in proofs[self.mark]):
            self.separates_thousands = True


def _floats(cells: pa.ChunkedArray) -> np.ndarray:
    return cells.cast(pa.float64(), safe=False).to_numpy()


def _refuse(table: RawTable, names: Sequence[str], bad: np.ndarray, problem: Problem) -> None:
    """If the mask `bad` marks any cell of these columns end to end, refuse those of the first column that has one."""
    if bad.any():
        column = int(bad.argmax()) // len(table)
        table.refuse(names[column], bad.reshape(len(names), -1)[column], *problem)

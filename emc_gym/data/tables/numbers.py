"""Cells as numbers, with a decimal point or a decimal comma."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.errors import Option
from emc_gym.data.tables.table import RawTable, as_text, is_text

BLANK = ("", "na", "n/a", "#n/a", "nan", "<na>", "null")
NOT_MEASURED = (*BLANK, "none")
YES = ("yes", "y", "true")
NO = ("no", "n", "false")

_SAMPLED_CELLS = 4000  # From all the columns together.
_FEWEST_SAMPLED_CELLS = 100  # From each column.
_LARGEST = float(np.finfo(np.float32).max)
_OTHER_MARK = {".": ",", ",": "."}
_SPACES = r"[ \x{a0}\x{202f}']"  # Besides the other mark, these may separate thousands.


class NumberReader:
    """Reads one source's numbers. What its cells have shown of their spelling holds for the rest of a pipe.

    Args:
        mark: The decimal mark, if the user gave it.
        usual: That of the training file, which settles cells that can be read either way.
    """

    def __init__(self, mark: str | None = None, usual: str | None = None) -> None:
        self.mark = mark
        self._usual = usual
        self._separates_thousands = mark is not None  # Is the other mark known to do that?

    def learn_mark(self, table: RawTable, names: Sequence[str]) -> None:
        """Settle the decimal mark from the top of these columns together, if they show it."""
        if self.mark is not None:
            return
        size = max(_SAMPLED_CELLS // len(names), _FEWEST_SAMPLED_CELLS)
        samples = [table.sample(name, size) for name in names if is_text(table.column(name))]
        texts = pa.chunked_array([chunk for sample in samples for chunk in sample.chunks], pa.string())
        self._learn(_with_ascii_minus(texts), table)

    def read(
        self, table: RawTable, name: str, dtype: type, missing: Sequence[str] = (), skip: np.ndarray | None = None
    ) -> np.ndarray:
        """A column, with NaN for blank cells, the `missing` values and the rows that the mask `skip` marks."""
        cells = table.column(name)
        if skip is not None and skip.any():
            cells = pc.if_else(skip, None, cells)
        if pa.types.is_temporal(cells.type):
            filled = cells.is_valid().to_numpy()
            table.refuse(name, filled, "is a date or duration, not a number. See ", Option("ignore"), ".")
        if is_text(cells):
            cells = self._parse(table, name, _measured_texts(cells, missing))
        with np.errstate(over="ignore"):  # Overflow gives inf, which is reported below.
            values = cells.cast(pa.float64(), safe=False).to_numpy().astype(dtype)
        for text in missing:
            with suppress(ValueError):  # As a number, -1 also stands for -1.0.
                values[values == float(text)] = np.nan
        too_large = np.abs(values) > _LARGEST
        if too_large.any():
            table.refuse(name, too_large, "is infinite or too large. Leave it blank if not measured.")
        return values

    def _parse(self, table: RawTable, name: str, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        """Arrow parses the numbers. Those that are not plain enough for it are checked and respelt first."""
        # Arrow takes every point for the decimal mark.
        if self.mark == "." or not _contains(texts, "."):
            with suppress(pa.ArrowInvalid):
                return self._with_decimal_points(texts).cast(pa.float64())
        texts = _with_ascii_minus(texts)
        texts = pc.if_else(pc.is_in(texts, pa.array(YES)), "1", texts)
        texts = pc.if_else(pc.is_in(texts, pa.array(NO)), "0", texts)
        self._learn(texts, table)
        self._check(table, name, texts)
        thousands = rf"\{_OTHER_MARK[self.mark or '.']}|{_SPACES}"
        return self._with_decimal_points(pc.replace_substring_regex(texts, thousands, "")).cast(pa.float64())

    def _with_decimal_points(self, texts: pa.ChunkedArray) -> pa.ChunkedArray:
        return pc.replace_substring(texts, ",", ".") if self.mark == "," else texts

    def _learn(self, texts: pa.ChunkedArray, table: RawTable) -> None:
        fitting = {mark: _is_number(texts, mark) for mark in _OTHER_MARK}
        # A cell proves a mark if it is a number with that mark alone, as 0,5 and 1.234,5 are.
        proofs = {mark: fitting[mark] & ~fitting[other] for mark, other in _OTHER_MARK.items()}
        if self.mark is None:
            likelier = max(proofs, key=lambda mark: proofs[mark].sum())
            seen = [mark for mark in _OTHER_MARK if _contains(texts.filter(fitting[mark]), mark)]
            customary = "," if table.sheets[0].separator == ";" else "."
            if proofs[likelier].any():
                self.mark = likelier
            elif len(seen) == 1 and seen[0] in (customary, self._usual):
                self.mark = seen[0]
        if self.mark is not None and _contains(texts.filter(proofs[self.mark]), _OTHER_MARK[self.mark]):
            self._separates_thousands = True

    def _check(self, table: RawTable, name: str, texts: pa.ChunkedArray) -> None:
        """Refuse the first cell that is no number, or that could be either of two."""
        if not self._separates_thousands:
            doubtful_marks = ".," if self.mark is None else _OTHER_MARK[self.mark]
            ambiguous = _matches(texts, rf"^[-+]?[1-9]\d{{0,2}}[{doubtful_marks}]\d{{3}}$")  # Such as 1,234.
            if ambiguous.any():
                choice = (Option("decimal", "."), " or ", Option("decimal", ","))
                table.refuse(name, ambiguous, "may have decimals or thousands. Pass ", *choice, " to say which.")
        mark = self.mark or "."
        bad = texts.is_valid().to_numpy() & ~_is_number(texts, mark)
        if not bad.any():
            return
        with_other_mark = bad & _is_number(texts, _OTHER_MARK[mark])
        if with_other_mark.any():
            problem = f"is not a number with the decimal mark {mark!r}, which other cells have."
            table.refuse(name, with_other_mark, problem)
        remedies = (Option("missing"), " and ", Option("ignore"))
        table.refuse(name, bad, "is not a number. Correct it; or, for a variable, see ", *remedies, ".")


def _measured_texts(cells: pa.ChunkedArray, missing: Sequence[str]) -> pa.ChunkedArray:
    """The cells in lower case, with null for each that says that nothing was measured."""
    lower = pc.ascii_lower if "".join(missing).isascii() else pc.utf8_lower  # The first is several times as fast.
    texts = lower(as_text(cells))
    not_measured = pc.is_in(texts, lower(pa.array([*NOT_MEASURED, *missing])))
    return pc.if_else(not_measured, None, texts) if pc.any(not_measured).as_py() else texts


def _is_number(texts: pa.ChunkedArray, mark: str) -> np.ndarray:
    """Which texts are numbers with this decimal mark."""
    in_thousands = rf"[1-9]\d{{0,2}}((\{_OTHER_MARK[mark]}|{_SPACES})\d{{3}})+"
    digits = rf"(\d+|{in_thousands})(\{mark}\d*)?|\{mark}\d+"
    return _matches(texts, rf"^[-+]?({digits})([eE][-+]?\d+)?$")


def _matches(texts: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _contains(texts: pa.ChunkedArray, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(texts, mark)).as_py())


def _with_ascii_minus(texts: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.replace_substring(texts, "−", "-")

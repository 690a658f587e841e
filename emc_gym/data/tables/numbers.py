"""Cells as numbers, with a decimal point or a decimal comma."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.tables.table import Table, as_text, is_text
from emc_gym.data.tables.threads import convert

BLANK = ("", "na", "n/a", "#n/a", "nan", "<na>", "null")
NOT_MEASURED = (*BLANK, "none")
YES, NO = ("yes", "y", "true"), ("no", "n", "false")
_SAMPLED_CELLS = 4000
_LARGEST = float(np.finfo(np.float32).max)
_OTHER_MARK = {".": ",", ",": "."}
_EITHER_WAY = r"^[-+]?[1-9]\d{0,2}[%s]\d{3}$"  # 1,234 is about one, or about a thousand.
_SPACES = r"[ \x{a0}\x{202f}']"


def _spelling(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}((\{_OTHER_MARK[mark]}|{_SPACES})\d{{3}})+"
    return rf"^[-+]?((\d+|{grouped})(\{mark}\d*)?|\{mark}\d+)([eE][-+]?\d+)?$"


def _match(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def _holds(cells: pa.ChunkedArray, mark: str) -> bool:
    return bool(pc.any(pc.match_substring(cells, mark)).as_py())


def _blanked(cells: pa.Array, missing: Sequence[str]) -> pa.Array:
    words = [case(word) for word in (*NOT_MEASURED, *missing) for case in (str, str.lower, str.upper, str.title)]
    return pc.if_else(pc.is_in(cells, pa.array(words)), None, cells)


def _swap_marks(cells: pa.Array) -> pa.Array:
    """Commas for points and points for commas, several times as fast as `replace_substring`."""
    valid, offsets, text = cells.buffers()
    swapped = pa.py_buffer(text.to_pybytes().translate(bytes.maketrans(b".,", b",.")))
    return pa.Array.from_buffers(cells.type, len(cells), [valid, offsets, swapped], offset=cells.offset)


class Numbers:
    """Reads one source's numbers. What its cells have shown of their spelling holds for the rest of a pipe.

    Args:
        mark: The decimal mark, if the user gave it.
        usual: That of the training file, which settles cells that can be read either way.
    """

    def __init__(self, mark: str | None = None, usual: str | None = None) -> None:
        self.mark, self._usual = mark, usual
        self._grouped = mark is not None  # Is the other mark known to separate thousands?

    def learn(self, table: Table, names: Sequence[str]) -> None:
        """Settle the decimal mark from the top of these columns together."""
        if self.mark is None:
            size = max(_SAMPLED_CELLS // max(len(names), 1), 100)
            samples = [table.sample(name, size) for name in names if is_text(table.column(name))]
            cells = pa.chunked_array([chunk for sample in samples for chunk in sample.chunks], pa.string())
            self._learn(pc.replace_substring(cells, "−", "-"), table)

    def _learn(self, cells: pa.ChunkedArray, table: Table) -> None:
        fits = {mark: _match(cells, _spelling(mark)) for mark in ".,"}
        sure = {mark: fits[mark] & ~fits[other] for mark, other in _OTHER_MARK.items()}
        if self.mark is None and (sure["."] | sure[","]).any():
            self.mark = max(sure, key=lambda mark: sure[mark].sum())
        elif self.mark is None:
            seen = [mark for mark in ".," if _holds(cells.filter(fits[mark]), mark)]
            customary = "," if table.sheets[0].separator == ";" else "."
            self.mark = seen[0] if seen in ([customary], [self._usual]) else None
        if self.mark:
            self._grouped |= _holds(cells.filter(sure[self.mark]), _OTHER_MARK[self.mark])

    def read(
        self, table: Table, name: str, out: np.ndarray, missing: Sequence[str] = (), skip: np.ndarray | None = None
    ) -> np.ndarray:
        """Fill `out` from a column, with NaN for blank cells, the `missing` values and the rows to `skip`."""
        cells = table.column(name)
        if skip is not None and skip.any():
            cells = pc.if_else(skip, None, cells)
        if pa.types.is_temporal(cells.type):
            table.refuse(name, cells.is_valid().to_numpy(), "is a date or duration, not a number. See --ignore.")
        # Each way is slower than the one before, and most files need only the first.
        for tidy in (lambda x: x, lambda x: _blanked(x, missing), lambda x: _blanked(as_text(x), missing)):
            with suppress(pa.ArrowInvalid):
                convert(partial(self._plain, tidy), cells, out)
                break
        else:
            plain = self._spelt_out(table, name, _blanked(pc.ascii_lower(as_text(cells)), missing))
            convert(lambda chunk: chunk.cast(pa.float64()), plain, out)
        for text in missing:
            with suppress(ValueError):
                out[out == float(text)] = np.nan
        if max(np.fmax.reduce(out), -np.fmin.reduce(out)) > _LARGEST:
            table.refuse(name, np.abs(out) > _LARGEST, "is infinite or too large. Leave it blank if not measured.")
        return out

    def _plain(self, tidy: Callable[[pa.Array], pa.Array], cells: pa.Array) -> pa.Array:
        """Numbers that have no thousands separators. Until the mark is known, only whole ones."""
        if not is_text(cells):
            return cells.cast(pa.float64(), safe=False)
        cells = tidy(cells)
        return (_swap_marks(cells) if self.mark == "," else cells).cast(pa.float64() if self.mark else pa.int64())

    def _spelt_out(self, table: Table, name: str, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Any other numbers, as plain text."""
        for words, digit in ((YES, "1"), (NO, "0")):
            cells = pc.if_else(pc.is_in(cells, pa.array(words)), digit, cells)
        cells = pc.replace_substring(cells, "−", "-")
        self._learn(cells, table)
        mark = self.mark or "."
        unsure = _match(cells, _EITHER_WAY % (_OTHER_MARK[mark] if self.mark else ".,"))
        if unsure.any() and not self._grouped:
            table.refuse(name, unsure, "may have decimals or thousands. Pass --decimal . or --decimal , to say which.")
        bad = cells.is_valid().to_numpy() & ~_match(cells, _spelling(mark))
        if (other_way := bad & _match(cells, _spelling(_OTHER_MARK[mark]))).any():
            table.refuse(name, other_way, f"is not a number with the decimal mark {mark!r}, which other cells have.")
        if bad.any():
            table.refuse(name, bad, "is not a number. Correct it; or, for a variable, see --missing and --ignore.")
        cells = pc.replace_substring_regex(cells, rf"\{_OTHER_MARK[mark]}|{_SPACES}", "")
        return pc.replace_substring(cells, ",", ".")

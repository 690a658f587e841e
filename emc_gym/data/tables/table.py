"""Cells under named columns, each of which can say where in the user's files it stands."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.matching import key, listing
from emc_gym.data.tables.threads import convert

_FEW_TEXTS = 4


def picked_by(patterns: Sequence[str], names: Sequence[str], option: str) -> list[str]:
    """The `names` that the patterns pick, in the patterns' order. `*` stands for any text."""
    picked = []
    for pattern in patterns:
        wildcard = key(pattern).replace("[", "[[]").replace("?", "[?]")
        found = [pattern] if pattern in names else [name for name in names if fnmatchcase(key(name), wildcard)]
        if not found:
            raise ValueError(f"{option} names {pattern!r}, but there are only {listing(names)}.")
        picked += found
    return list(dict.fromkeys(picked))


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each cell without the spaces around it; `""` where it is blank."""
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # Arrow would write an id that was stored as a float with an exponent.
            cells = cells.cast(pa.int64())
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def sort_texts(texts: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The different texts, with `s2` before `s10`, and the place of each of `texts` among them."""
    different = pc.unique(texts)
    number = pc.utf8_ltrim(pc.replace_substring_regex(different, r"(?s)^.*\D", ""), "0")
    stem = pc.utf8_rtrim(different, "0123456789")
    parts = pa.table([stem, pc.utf8_length(number), number, pc.utf8_length(different)], list("abcd"))
    different = different.take(pc.sort_indices(parts, [(name, "ascending") for name in parts.column_names]))
    return different, pc.index_in(texts, different)


@lru_cache(maxsize=64)
def _sort_few(cells: tuple[str | None, ...]) -> tuple[pa.Array, pa.Array]:
    """Label columns hold the same few texts, over and over."""
    return sort_texts(as_text(pa.array(cells, pa.string())))


def _blank(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.ascii_is_space(cells).fill_null(True) if is_text(cells) else cells.is_null()


@dataclass(frozen=True)
class Sheet:
    """One file, or one block of a pipe. `rows` holds the row numbers that a spreadsheet would show."""

    source: str
    names: list[str]
    columns: list[pa.ChunkedArray]
    rows: np.ndarray
    separator: str = ""

    def find(self, name: str) -> int | None:
        """The column's position. Case counts only where it tells two columns apart."""
        found = [i for i, other in enumerate(self.names) if other == name] or self._positions.get(key(name), [])
        if len(found) > 1:
            raise ValueError(f"{self.source}: {len(found)} columns are named {name!r}. Rename all but one.")
        return found[0] if found else None

    def without_blank_rows(self) -> Self:
        blank = None
        for cells in self.columns:
            blank = _blank(cells) if blank is None else pc.and_(blank, _blank(cells))
            if not pc.any(blank).as_py():
                return self
        kept = pc.invert(blank)
        return replace(self, columns=[cells.filter(kept) for cells in self.columns], rows=self.rows[kept.to_numpy()])

    def halves(self) -> list[Self]:
        parts = slice(len(self.rows) // 2), slice(len(self.rows) // 2, None)
        return [replace(self, columns=[cells[part] for cells in self.columns], rows=self.rows[part]) for part in parts]

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for i, name in enumerate(self.names):
            positions.setdefault(key(name), []).append(i)
        return positions


class Places:
    """Puts a row's address into words. It holds no cells, so it can outlive its table."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self._sources = [sheet.source for sheet in sheets]
        self.starts = np.cumsum([0, *(sheet.rows.max(initial=0) + 1 for sheet in sheets[:-1])])

    def __call__(self, address: int) -> str:
        sheet = self.starts.searchsorted(address, "right") - 1
        return f"{self._sources[sheet]}, row {address - self.starts[sheet]}"


class Table:
    """Sheets end to end, with their columns matched by name."""

    def __init__(self, sheets: Iterable[Sheet]) -> None:
        self.sheets = [sheet.without_blank_rows() for sheet in sheets]
        self.source, self.place = self.sheets[0].source, Places(self.sheets)
        self.names = list(self.sheets[0].names)
        self._distinct: dict[str, tuple[list[str], np.ndarray]] = {}
        for sheet in self.sheets[1:]:
            known = set(map(key, self.names))
            self.names += [name for name in sheet.names if key(name) not in known]

    def __len__(self) -> int:
        return sum(len(sheet.rows) for sheet in self.sheets)

    def find(self, *names: str | None) -> str | None:
        """The first of `names` that the table has, as the table spells it."""
        found = ((sheet, sheet.find(name)) for name in names if name for sheet in self.sheets)
        return next((sheet.names[i] for sheet, i in found if i is not None), None)

    def require(self, names: Sequence[str], advice: str = "") -> None:
        for sheet in self.sheets:
            if absent := [name for name in names if sheet.find(name) is None]:
                raise ValueError(
                    f"{sheet.source} has no column {listing(absent)}; it has {listing(filter(None, sheet.names))}."
                    + (advice and f" {advice}")
                )

    def require_rows(self) -> None:
        if not len(self):
            raise ValueError(f"{self.source} has a header but no rows.")

    def column(self, name: str) -> pa.ChunkedArray:
        self.require([name])
        parts = [sheet.columns[sheet.find(name) or 0] for sheet in self.sheets]
        if len({part.type for part in parts}) > 1:
            parts = [part.cast(pa.string()) for part in parts]
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)

    def sample(self, name: str, size: int = 2000) -> pa.ChunkedArray:
        """The text of some cells from the top of a column, none of them empty."""
        return as_text(self.column(name)[:50_000].drop_null()[:size])

    def distinct(self, name: str) -> tuple[list[str], np.ndarray]:
        """The different texts in a column, sorted, and which of them each row holds."""
        if name not in self._distinct:
            raw = pc.dictionary_encode(self.column(name), null_encoding="encode")
            cells = raw.chunks[-1].dictionary
            few = len(cells) <= _FEW_TEXTS and is_text(cells)
            texts, places = _sort_few(tuple(cells.to_pylist())) if few else sort_texts(as_text(cells))
            codes = convert(lambda chunk: places.take(chunk.indices), raw, np.empty(len(raw), np.int32))
            self._distinct[name] = texts.to_pylist(), codes
        return self._distinct[name]

    @cached_property
    def addresses(self) -> np.ndarray:
        """A rising number for each row, which `place` puts into words."""
        if len(self.sheets) == 1:
            return self.sheets[0].rows
        return np.concatenate([sheet.rows + start for sheet, start in zip(self.sheets, self.place.starts, strict=True)])

    def refuse(self, name: str, bad: np.ndarray, problem: str) -> NoReturn:
        """Report the first cell of a column that the mask `bad` marks."""
        row = int(bad.argmax())
        text = as_text(self.column(name).slice(row, 1))[0].as_py()
        cell = repr(text[:60]) if text else "a blank cell"
        raise ValueError(f"{self.place(self.addresses[row])}, column {name!r}: {cell} {problem}")

    def required_texts(self, name: str, what: str) -> tuple[list[str], np.ndarray]:
        """`distinct` for a column in which no cell may be blank."""
        texts, codes = self.distinct(name)
        if texts[0] == "":
            self.refuse(name, codes == 0, f"is not {what}.")
        return texts, codes

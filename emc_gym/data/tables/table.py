"""Cells under named columns, each of which can say where in the user's files it stands."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import NamedTuple, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.errors import MessagePart, OptionError
from emc_gym.data.matching import key, listing

_CHARACTERS_SHOWN = 60
MOST_UNIT_ROWS = 3
_PLAIN_NUMBER = re.compile(r"[-+]?[\d.,]*\d")
_TEXT_TYPES = (pa.string(), pa.large_string())
_BLANK = pa.scalar("")


def is_text(cells: pa.ChunkedArray) -> bool:
    return cells.type in _TEXT_TYPES


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each cell without the spaces around it; `""` where it is blank."""
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # Arrow would write an id that was stored as a float with an exponent.
            cells = cells.cast(pa.int64())
    if pa.types.is_timestamp(cells.type) and cells.type.tz:
        # Arrow would look the zone up in a database, which Windows lacks.
        in_utc = cells.cast(pa.timestamp(cells.type.unit)).cast(pa.string())
        cells = pc.binary_join_element_wise(in_utc, "Z", "")
    texts = pc.utf8_trim_whitespace(cells if cells.type == pa.string() else cells.cast(pa.string()))
    return pc.coalesce(texts, _BLANK) if texts.null_count else texts


def end_to_end(parts: Sequence[pa.ChunkedArray]) -> pa.ChunkedArray:
    """As text, if the parts differ in type. Nothing else is copied."""
    if len(parts) == 1:
        return parts[0]
    if len({part.type for part in parts}) > 1:
        parts = [as_text(part) for part in parts]
    return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pa.ChunkedArray]:
    """The columns of rows of text, with null for an empty cell."""
    # One call for all the columns, since a lone row would otherwise pay for one in each.
    by_column = [cell or None for cell in chain.from_iterable(zip(*rows, strict=True))]
    cells = pa.chunked_array([pa.array(by_column, pa.string())])
    return [cells.slice(position * len(rows), len(rows)) for position in range(width)]


class Categories(NamedTuple):
    """The different `texts` of a column, and for each row the position of its own among them."""

    texts: list[str]
    codes: np.ndarray

    @classmethod
    def of(cls, cells: pa.ChunkedArray) -> Self:
        if not len(cells):
            return cls([], np.zeros(0, np.int32))
        chunks = cells.dictionary_encode("encode").chunks
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in chunks])
        # Cells that differ only in the spaces around them become one text.
        texts = as_text(chunks[-1].dictionary).dictionary_encode()
        if len(texts.dictionary) < len(texts):
            codes = texts.indices.to_numpy()[codes]
        return cls(texts.dictionary.to_pylist(), codes)


@dataclass(frozen=True)
class Sheet:
    """One file, or one batch of a pipe's rows. `row_numbers` are those that a spreadsheet would show."""

    source: str
    names: list[str]
    columns: list[pa.ChunkedArray]
    row_numbers: np.ndarray
    separator: str = ""

    def __len__(self) -> int:
        return len(self.row_numbers)

    def __getitem__(self, rows: slice) -> Self:
        return replace(self, columns=[cells[rows] for cells in self.columns], row_numbers=self.row_numbers[rows])

    def find(self, name: str) -> int | None:
        """The column's position. Case counts only where it tells two columns apart."""
        by_name, by_key = self._positions
        found = by_name.get(name) or by_key.get(key(name), [])
        if len(found) > 1:
            raise ValueError(f"{self.source}: {len(found)} columns are named {name!r}. Rename all but one.")
        return found[0] if found else None

    def without(self, unwanted: np.ndarray) -> Self:
        """Without the rows that this mask marks."""
        kept = pa.array(~unwanted)
        columns = [cells.filter(kept) for cells in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[~unwanted])

    def without_blank_rows(self) -> Self:
        blank = np.ones(len(self), bool)
        for cells in self.columns:
            blank_cells = pc.ascii_is_space(cells).fill_null(True) if is_text(cells) else cells.is_null()
            blank &= blank_cells.to_numpy()
            if not blank.any():
                return self
        return self.without(blank)

    def count_unit_rows(self, time: str) -> int:
        """Rows of units stand under the header. They have no digit for a time, and no number."""
        position = self.find(time)
        if position is None or not is_text(self.columns[position]):
            return 0
        for row in range(min(len(self), MOST_UNIT_ROWS)):
            if re.search(r"\d", self.columns[position][row].as_py() or ""):
                return row
            if any(_PLAIN_NUMBER.fullmatch(str(cells[row].as_py()).strip()) for cells in self.columns):
                return row
        return min(len(self), MOST_UNIT_ROWS)

    @cached_property
    def _positions(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        return _positions(tuple(self.names))


@lru_cache(maxsize=16)  # Every batch of a pipe has the same header.
def _positions(names: tuple[str, ...]) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
    """Where the columns stand, by their names and by the `key`s of those."""
    by_name: dict[str, list[int]] = {}
    by_key: dict[str, list[int]] = {}
    for position, name in enumerate(names):
        by_name.setdefault(name, []).append(position)
        by_key.setdefault(key(name), []).append(position)
    return by_name, by_key


class Locator:
    """Says where a table's rows stand in the user's files. It holds no cells, so it can outlive its table."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self._sources = [sheet.source for sheet in sheets]
        self._row_numbers = [sheet.row_numbers for sheet in sheets]

    def sheet_of(self, rows: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self._first_rows, rows, "right") - 1

    def describe(self, row: int) -> str:
        sheet = int(self.sheet_of(row))
        return f"{self._sources[sheet]}, row {self._row_numbers[sheet][row - self._first_rows[sheet]]}"

    @cached_property
    def _first_rows(self) -> np.ndarray:
        return np.cumsum([0, *map(len, self._row_numbers[:-1])])


class Refusal(NamedTuple):
    """The cells of a column that the mask `bad` marks, and what is wrong with them."""

    column: str
    bad: np.ndarray
    problem: tuple[MessagePart, ...]


class RawTable:
    """Sheets end to end, with their columns matched by name and their cells not yet parsed.

    Attributes:
        left_out: The files and rows that were passed over on the way here, each with its reason.
        refusal: What `refuse` was called for, if it was. A live reader goes on without those rows.
    """

    def __init__(self, sheets: Iterable[Sheet], left_out: Iterable[str] = ()) -> None:
        self.sheets = list(sheets)
        self.left_out = list(left_out)
        self.refusal: Refusal | None = None
        self.source = self.sheets[0].source
        self.locator = Locator(self.sheets)
        self.names = list(self.sheets[0].names)
        for sheet in self.sheets[1:]:
            if sheet.names != self.names:
                known = set(map(key, self.names))
                self.names += [name for name in sheet.names if key(name) not in known]
        self._categories: dict[str, Categories] = {}

    def __len__(self) -> int:
        return sum(map(len, self.sheets))

    def find(self, *names: str | None) -> str | None:
        """The first of `names` that the table has, as the table spells it."""
        for name in filter(None, names):
            for sheet in self.sheets:
                position = sheet.find(name)
                if position is not None:
                    return sheet.names[position]
        return None

    def require(self, names: Sequence[str], *advice: MessagePart) -> None:
        """Every sheet must have these columns."""
        for sheet in self.sheets:
            absent = [name for name in names if sheet.find(name) is None]
            if absent:
                present = listing(filter(None, sheet.names))
                raise OptionError(f"{sheet.source} has no column {listing(absent)}; it has {present}.", *advice)

    def require_rows(self) -> None:
        if not len(self):
            raise ValueError(f"{self.source} has a header but no rows.")

    def column(self, name: str) -> pa.ChunkedArray:
        """Its cells in every sheet; as text, if the sheets differ in its type."""
        parts = []
        for sheet in self.sheets:
            position = sheet.find(name)
            if position is None:
                self.require([name])
            else:
                parts.append(sheet.columns[position])
        return end_to_end(parts)

    def categories(self, name: str) -> Categories:
        if name not in self._categories:
            self._categories[name] = Categories.of(self.column(name))
        return self._categories[name]

    def required_categories(self, name: str, what: str) -> Categories:
        """The categories of a column in which every cell must be `what`, so that none may be blank."""
        found = self.categories(name)
        if "" in found.texts:
            self.refuse(name, found.codes == found.texts.index(""), f"is not {what}.")
        return found

    def refuse(self, name: str, bad: np.ndarray, *problem: MessagePart) -> NoReturn:
        """Report the first cell of a column that the mask `bad` marks."""
        self.refusal = Refusal(name, bad, problem)
        raise next(self.errors(self.refusal))

    def errors(self, refusal: Refusal) -> Iterator[OptionError]:
        """One for each bad cell."""
        cells = self.column(refusal.column)
        for row in np.flatnonzero(refusal.bad).tolist():
            text = as_text(cells.slice(row, 1))[0].as_py()
            cell = repr(text[:_CHARACTERS_SHOWN]) if text else "a blank cell"
            yield OptionError(f"{self.locator.describe(row)}, column {refusal.column!r}: {cell} ", *refusal.problem)

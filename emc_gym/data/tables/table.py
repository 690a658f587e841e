"""Cells under named columns, each of which can say where in the user's files it stands."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, NoReturn, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from emc_gym.data.errors import MessagePart, OptionError
from emc_gym.data.matching import key, listing

_SAMPLED_ROWS = 50_000
_CHARACTERS_SHOWN = 60


def is_text(cells: pa.ChunkedArray) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def as_text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each cell without the spaces around it; `""` where it is blank."""
    if pa.types.is_floating(cells.type):
        with suppress(pa.ArrowInvalid):  # Arrow would write an id that was stored as a float with an exponent.
            cells = cells.cast(pa.int64())
    return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")


def text_columns(rows: Sequence[Sequence[str]], width: int) -> list[pa.ChunkedArray]:
    """The columns of rows of text, with null for an empty cell."""
    return [pa.chunked_array([[row[position] or None for row in rows]], pa.string()) for position in range(width)]


class Categories(NamedTuple):
    """The different `texts` of a column, and for each row the position of its own among them."""

    texts: list[str]
    codes: np.ndarray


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
        found = [position for position, other in enumerate(self.names) if other == name]
        if not found:
            found = self._positions_by_key.get(key(name), [])
        if len(found) > 1:
            raise ValueError(f"{self.source}: {len(found)} columns are named {name!r}. Rename all but one.")
        return found[0] if found else None

    def without_blank_rows(self) -> Self:
        blank = np.ones(len(self), bool)
        for cells in self.columns:
            blank_cells = pc.ascii_is_space(cells).fill_null(True) if is_text(cells) else cells.is_null()
            blank &= blank_cells.to_numpy()
            if not blank.any():
                return self
        kept = pa.array(~blank)
        columns = [cells.filter(kept) for cells in self.columns]
        return replace(self, columns=columns, row_numbers=self.row_numbers[~blank])

    @cached_property
    def _positions_by_key(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names):
            positions.setdefault(key(name), []).append(position)
        return positions


class Locator:
    """Puts a row's address into words. It holds no cells, so it can outlive its table.

    An address is a row's number plus its sheet's offset, so addresses rise through all the sheets of a table.
    """

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self._sources = [sheet.source for sheet in sheets]
        spans = [sheet.row_numbers.max(initial=0) + 1 for sheet in sheets[:-1]]
        self.offsets = np.cumsum([0, *spans])

    def describe(self, address: int) -> str:
        sheet = self.offsets.searchsorted(address, "right") - 1
        return f"{self._sources[sheet]}, row {address - self.offsets[sheet]}"


class RawTable:
    """Sheets end to end, with their columns matched by name and their cells not yet parsed."""

    def __init__(self, sheets: Iterable[Sheet]) -> None:
        self.sheets = [sheet.without_blank_rows() for sheet in sheets]
        self.source = self.sheets[0].source
        self.locator = Locator(self.sheets)
        self.names = list(self.sheets[0].names)
        for sheet in self.sheets[1:]:
            known = set(map(key, self.names))
            self.names += [name for name in sheet.names if key(name) not in known]
        self._categories: dict[str, Categories] = {}

    def __len__(self) -> int:
        return sum(map(len, self.sheets))

    @cached_property
    def addresses(self) -> np.ndarray:
        """A rising number for each row, which `locator` puts into words."""
        offsets = self.locator.offsets
        return np.concatenate([sheet.row_numbers + offset for sheet, offset in zip(self.sheets, offsets, strict=True)])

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
        if len({part.type for part in parts}) > 1:
            parts = [part.cast(pa.string()) for part in parts]
        return pa.chunked_array([chunk for part in parts for chunk in part.chunks], parts[0].type)

    def sample(self, name: str, size: int) -> pa.ChunkedArray:
        """The text of some cells from the top of a column, none of them empty."""
        return as_text(self.column(name)[:_SAMPLED_ROWS].drop_null()[:size])

    def categories(self, name: str) -> Categories:
        if name not in self._categories:
            cells = self.column(name)
            different = pc.unique(cells)
            # Cells that differ only in the spaces around them become one text.
            texts = as_text(different).dictionary_encode()
            codes = texts.indices.to_numpy()[pc.index_in(cells, different).to_numpy()]
            self._categories[name] = Categories(texts.dictionary.to_pylist(), codes)
        return self._categories[name]

    def required_categories(self, name: str, what: str) -> Categories:
        """The categories of a column in which every cell must be `what`, so that none may be blank."""
        found = self.categories(name)
        if "" in found.texts:
            self.refuse(name, found.codes == found.texts.index(""), f"is not {what}.")
        return found

    def refuse(self, name: str, bad: np.ndarray, *problem: MessagePart) -> NoReturn:
        """Report the first cell of a column that the mask `bad` marks."""
        row = int(bad.argmax())
        text = as_text(self.column(name).slice(row, 1))[0].as_py()
        cell = repr(text[:_CHARACTERS_SHOWN]) if text else "a blank cell"
        raise OptionError(f"{self.locator.describe(self.addresses[row])}, column {name!r}: {cell} ", *problem)

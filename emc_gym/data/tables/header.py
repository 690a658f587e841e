"""Finding the column names under whatever title or notes stand above them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import key, listing

SPACE = " "  # As a separator, it stands for any run of spaces and tabs.
TOP_ROWS = 100
_DATA_ROWS = 8  # After this many rows of numbers, no header will come. A pipe should not wait for one.
_SURE_MATCHES = 2  # A title may hold one column's name by chance, but hardly two.
_NAMES_SHOWN = 5
_STARTS_AS_NUMBER = re.compile(r"\s*-?\d")

Splits = dict[str, list[str]]
"""A row's cells under each separator that its file may have."""


class Layout(NamedTuple):
    """What is known of a table before it is opened.

    Attributes:
        wanted: The columns by which its header is known.
        time: The column of times, if it is a table of readings.
        unwanted: A column that it should not have, given a choice of sheets.
        columns: The names of its first columns, should it have no header.
    """

    wanted: Sequence[str]
    encoding: str = "utf-8"
    time: str | None = None
    unwanted: str | None = None
    columns: Sequence[str] = ()


class NoHeaderError(OptionError):
    """No row names any of the wanted columns."""


class Header(NamedTuple):
    """`row` counts from 1, and `matches` is how many of the wanted columns are among the `names`."""

    row: int
    names: list[str]
    separator: str
    matches: int

    def check(self, source: str, wanted: Sequence[str]) -> None:
        if not any(self.names):
            raise NoHeaderError(f"{source} is empty.")
        if self.matches:
            return
        expected = " or ".join(map(repr, wanted[:_SURE_MATCHES]))
        problem = f"{source} has no header with a column {expected}; found {listing(self.names, _NAMES_SHOWN)}."
        if len(wanted) == 1:  # Only a table that is joined to the readings is known by its ids alone.
            raise NoHeaderError(problem, " Tables are joined by ", Option("id"), ", never by position.")
        advice = (" Name yours with ", Option("id"), " and ", Option("time"))
        raise NoHeaderError(problem, *advice, " or, if it has no header, give ", Option("columns"), ".")


def find_header(rows: Iterable[Splits], layout: Layout) -> Header:
    """The first row that names two of the wanted columns, after which none is read; or else the nearest to that."""
    keys = set(map(key, layout.wanted))
    enough = min(_SURE_MATCHES, len(keys))
    best = Header(row=0, names=[], separator="", matches=0)
    spaced = None
    data_rows = 0
    for number, splits in enumerate(islice(rows, TOP_ROWS), 1):
        headers = {separator: _header(number, cells, separator, keys) for separator, cells in splits.items()}
        if not any(any(header.names) for header in headers.values()):
            continue
        if layout.columns:
            return _first_row_or_given(list(headers.values()), layout.columns, keys)
        # Any title is words between spaces, so those are names only if the next row has as many.
        if spaced and len(spaced.names) == len(splits[SPACE]):
            best = max(best, spaced, key=_merit)
        spaced = headers.pop(SPACE, None)
        if any(len(header.names) > 1 for header in headers.values()):
            spaced = None
        best = max(best, *headers.values(), key=_merit)
        if any(map(looks_like_data, splits.values())):
            data_rows += 1
        if best.matches >= enough or data_rows == _DATA_ROWS:
            break
    return max(best, spaced, key=_merit) if spaced and not best.matches else best


def looks_like_data(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if _STARTS_AS_NUMBER.match(cell)]
    return len(numbers) > 1


def _header(row: int, cells: Sequence[str], separator: str, keys: set[str]) -> Header:
    names = [cell.strip() for cell in cells]
    return Header(row, names, separator, len(keys & set(map(key, names))))


def _merit(header: Header) -> tuple[int, int]:
    """More wanted names win, and then more names of any kind."""
    return header.matches, len([name for name in header.names if name])


def _first_row_or_given(first_row: list[Header], columns: Sequence[str], keys: set[str]) -> Header:
    """The first row if it is a header after all. Otherwise the `columns`, and after them `column4` and so on."""
    named = max(first_row, key=_merit)
    if named.matches >= _SURE_MATCHES or named.names[: len(columns)] == list(columns):
        return named
    data = next((split for split in first_row if len(split.names) > 1), first_row[0])
    numbered = [f"column{number}" for number in range(len(columns) + 1, len(data.names) + 1)]
    return _header(data.row - 1, [*columns, *numbered], data.separator, keys)

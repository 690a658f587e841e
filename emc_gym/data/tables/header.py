"""Finding the column names under whatever title or notes stand above them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.matching import key, listing

_TOP_ROWS = 100
_DATA_ROWS = 8  # After this many rows of numbers, no header will come. A pipe should not wait for one.
_SURE_MATCHES = 2  # A title may hold one column's name by chance, but hardly two.
_NAMES_SHOWN = 5
_STARTS_AS_NUMBER = re.compile(r"\s*-?\d")


class NoHeaderError(OptionError):
    """No row names any of the wanted columns."""

    @property
    def problem(self) -> str:
        """The message without its advice, for a caller that knows better advice."""
        return self.args[0]


class Header(NamedTuple):
    """`row` counts from 1, and `matches` is how many of the wanted columns are among the `names`."""

    row: int
    names: list[str]
    separator: str
    matches: int

    def check(self, source: str, wanted: Sequence[str]) -> None:
        if not any(self.names):
            raise ValueError(f"{source} is empty.")
        if self.matches:
            return
        expected = " or ".join(map(repr, wanted[:_SURE_MATCHES]))
        problem = f"{source} has no header with a column {expected}; found {listing(self.names, _NAMES_SHOWN)}."
        if len(wanted) == 1:  # Only a table of labels is known by its ids alone.
            raise NoHeaderError(problem, " Labels are joined by ", Option("id"), ", never by position.")
        raise NoHeaderError(problem, " Name yours with ", Option("id"), " and ", Option("time"), ".")


def find_header(rows: Iterable[dict[str, list[str]]], wanted: Sequence[str]) -> Header:
    """The first row that names two of the `wanted` columns, after which none is read; or else the nearest to that.

    Each row comes as its cells under each separator that the file may have.
    """
    keys = set(map(key, wanted))
    best = Header(row=0, names=[], separator="", matches=0)
    data_rows = 0
    for number, splits in enumerate(islice(rows, _TOP_ROWS), 1):
        for separator, cells in splits.items():
            names = [cell.strip() for cell in cells]
            matches = len(keys & set(map(key, names)))
            best = max(best, Header(number, names, separator, matches), key=_merit)
        if any(map(_looks_like_data, splits.values())):
            data_rows += 1
        if best.matches >= min(_SURE_MATCHES, len(keys)) or data_rows == _DATA_ROWS:
            break
    return best


def _merit(header: Header) -> tuple[int, int]:
    """More wanted names win, and then more names of any kind."""
    return header.matches, len([name for name in header.names if name])


def _looks_like_data(cells: list[str]) -> bool:
    numbers = [cell for cell in cells if _STARTS_AS_NUMBER.match(cell)]
    return len(numbers) > 1

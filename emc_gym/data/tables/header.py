"""Finding the column names under whatever title or notes stand above them."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from emc_gym.data.matching import key, listing

_TOP_ROWS = 100
_DATA_ROWS = 8  # After this many rows of numbers, no header will come. A pipe should not wait for one.


class Header(NamedTuple):
    row: int
    names: list[str]
    separator: str
    matches: int

    def check(self, source: str, wanted: Sequence[str]) -> None:
        if not any(self.names):
            raise ValueError(f"{source} is empty.")
        if not self.matches:
            advice = (
                "Name yours with --id and --time." if wanted[1:] else "Labels are joined by --id, never by position."
            )
            if source == "stdin":
                advice = "To follow a file from its header on, use tail -n +1 -f."
            keys = " or ".join(map(repr, wanted[:2]))
            raise ValueError(f"{source} has no header with a column {keys}; found {listing(self.names, 5)}. {advice}")


def find_header(rows: Iterable[dict[str, list[str]]], wanted: Sequence[str]) -> Header:
    """The first row that names two of the `wanted` columns, after which none is read; or else the nearest to that.

    Each row comes as its cells under each separator that the file may have.
    """
    keys, best, data_rows = set(map(key, wanted)), Header(0, [], "", 0), 0
    for number, splits in enumerate(islice(rows, _TOP_ROWS), 1):
        for separator, cells in splits.items():
            header = Header(number, [cell.strip() for cell in cells], separator, len(keys & set(map(key, cells))))
            best = max(best, header, key=lambda header: (header.matches, sum(map(bool, header.names))))
        data_rows += any(sum(bool(re.match(r"\s*-?\d", cell)) for cell in cells) > 1 for cells in splits.values())
        if best.matches >= min(2, len(keys)) or data_rows == _DATA_ROWS:
            break
    return best

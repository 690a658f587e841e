"""The sheet of an xlsx workbook that holds a table."""

import warnings
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import openpyxl

from emc_gym.data.matching import key, listing
from emc_gym.data.tables.header import TOP_ROWS, Header, Layout, find_header
from emc_gym.data.tables.table import Sheet, text_columns
from emc_gym.files import check_zip_expansion

_FORMULA = "f"
_TEXT_RESULT = "str"  # The type of a formula that gave text, even if that is empty.

Place = tuple[int, int]  # A cell's row and column, from 1.


def read_workbook(path: Path, layout: Layout) -> Sheet:
    """The one sheet that fits best. Of the others, only the top rows are read."""

    def fit(header: Header) -> tuple[int, bool, bool]:
        has_unwanted = layout.unwanted is not None and key(layout.unwanted) in map(key, header.names)
        return header.matches, any(header.names), not has_unwanted

    check_zip_expansion(path)
    with _opened(path, results=True) as book:
        headers = {sheet.title: _header(sheet, layout) for sheet in book.worksheets}
        best_fit = max(map(fit, headers.values()))
    titles = [title for title, header in headers.items() if fit(header) == best_fit]
    header = headers[titles[0]]
    header.check(str(path), layout.wanted)
    if len(titles) > 1:
        raise ValueError(f"{path}: the sheets {listing(titles)} all fit. Save each as a file of its own.")

    rows = _rows(path, titles[0], header)
    return Sheet(str(path), header.names, text_columns(list(rows.values()), len(header.names)), np.array(list(rows)))


@contextmanager
def _opened(path: Path, results: bool) -> Iterator[Any]:
    """With the formulas, or with the `results` that were saved for them."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # They are about styles.
        try:
            with closing(openpyxl.load_workbook(stream, read_only=True, data_only=results)) as book:
                for sheet in book.worksheets:
                    sheet.reset_dimensions()  # Or else one stray cell pads every row out to itself.
                yield book
        except Exception as error:  # Damage can surface as any error of zipfile's, XML's or openpyxl's.
            raise ValueError(f"{path} is not an .xlsx file, or is damaged ({error}).") from None


def _header(sheet: Any, layout: Layout) -> Header:
    top_rows = islice(sheet.iter_rows(values_only=True), TOP_ROWS)
    header = find_header(({"": list(map(_text, row))} for row in top_rows), layout)
    width = max((position for position, name in enumerate(header.names, 1) if name), default=0)
    return header._replace(names=header.names[:width])


def _rows(path: Path, title: str, header: Header) -> dict[int, list[str]]:
    """The text of the rows below the header that have any, by their numbers."""
    rows: dict[int, list[str]] = {}
    formulas: set[Place] = set()
    with _opened(path, results=False) as book:
        for cell in _cells(book[title], header):
            if cell.value is not None:
                if cell.row not in rows:
                    rows[cell.row] = [""] * len(header.names)
                rows[cell.row][cell.column - 1] = _text(cell.value)
            if cell.data_type == _FORMULA:
                formulas.add((cell.row, cell.column))
    if not formulas:
        return rows

    with _opened(path, results=True) as book:
        results = [cell for cell in _cells(book[title], header) if (cell.row, cell.column) in formulas]
    for cell in results:
        if cell.value is None and cell.data_type != _TEXT_RESULT:
            raise ValueError(
                f"{path}, cell {cell.coordinate}: the formula has no saved result. "
                "Open the workbook in a spreadsheet program and save it again."
            )
        rows[cell.row][cell.column - 1] = _text(cell.value)
    return rows


def _cells(sheet: Any, header: Header) -> Iterator[Any]:
    """Those that are stored under the header's names."""
    for row in sheet.iter_rows(min_row=header.row + 1):
        yield from (cell for cell in row[: len(header.names)] if hasattr(cell, "row"))


def _text(value: Any) -> str:
    return "" if value is None else str(value)

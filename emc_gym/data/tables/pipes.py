"""Delimited text that keeps arriving. No row waits for a later one, and a faulty row spoils no other."""

import codecs
import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from emc_gym.data.errors import OptionError
from emc_gym.data.tables.header import SPACE, Layout
from emc_gym.data.tables.table import MOST_UNIT_ROWS, Sheet, text_columns
from emc_gym.data.tables.text import LONGEST_ROW, UNCLOSED, csv_reader, fitted, not_decodable, read_header

_READ_SIZE = 256 << 10
_UNDECODED = re.compile("[\udc80-\udcff]")  # What `surrogateescape` makes of a byte that it cannot decode.

Row = tuple[int, str]
"""A row's number and its text."""


class Pipe:
    """Waits for the header. Iterating then gives the whole rows that have arrived, at once and after each read.

    Attributes:
        unit_rows: How many rows of units have been left out, under the header.
    """

    def __init__(self, source: str, stream: io.BufferedIOBase, layout: Layout) -> None:
        self.unit_rows = 0
        self._source = source
        self._layout = layout
        self._arrivals = _arrivals(stream, layout.encoding)
        try:
            self._header, self._first_lines = read_header(source, self._arrivals, layout)
        except UnicodeError:
            raise not_decodable(source, layout.encoding) from None
        if any(map(_UNDECODED.search, self._header.names)):
            raise not_decodable(source, layout.encoding)
        self._header.check(source, layout.wanted)
        self._blank = f" \t{self._header.separator}"
        self._number = self._header.row
        self._open: list[str] = []  # The lines of a row whose quote is still open.
        self._open_length = 0

    def __iter__(self) -> Iterator[list[Row]]:
        for lines in chain([self._first_lines], self._arrivals):
            rows: list[Row] = []
            for line in lines:
                self._take(line, rows)
            yield rows
        if self._open:
            yield [self._close()]

    def sheet(self, rows: Sequence[Row]) -> tuple[Sheet, list[OptionError]]:
        """The cells of these rows, and an error for each row that cannot be split."""
        numbers = []
        cells = []
        errors = []
        for number, text in rows:
            try:
                cells.append(fitted(self._split(text), self._header))
                numbers.append(number)
            except UnicodeError:
                errors.append(not_decodable(f"{self._source}, row {number}", self._layout.encoding))
            except ValueError as error:
                errors.append(OptionError(f"{self._source}, row {number}: {error}"))
        names = self._header.names
        columns = text_columns(cells, len(names))
        sheet = Sheet(self._source, names, columns, np.array(numbers, int), self._header.separator)
        is_top = numbers[:1] == [self._header.row + self.unit_rows + 1]
        if is_top and self._layout.time:
            count = sheet[: MOST_UNIT_ROWS - self.unit_rows].count_unit_rows(self._layout.time)
            self.unit_rows += count
            sheet = sheet[count:]
        return sheet, errors

    def _take(self, line: str, rows: list[Row]) -> None:
        """Add the row that this line ends, if it ends one."""
        toggles_quote = line.count('"') % 2 == 1
        if self._open:
            # A quoted cell may have several lines. But if one is a whole row itself, the row above it was cut short.
            is_row = not toggles_quote and line.count(self._header.separator) >= len(self._header.names) - 1
            if not is_row and self._open_length <= LONGEST_ROW:
                self._keep_open(line)
                if toggles_quote and self._cells("\n".join(self._open)) is not None:
                    rows.append(self._close())
                return
            rows.append(self._close())
        if toggles_quote and self._cells(line) is None:
            self._keep_open(line)
            return
        self._number += 1
        if line.strip(self._blank):
            rows.append((self._number, line))

    def _keep_open(self, line: str) -> None:
        self._open.append(line)
        self._open_length += len(line) + 1

    def _close(self) -> Row:
        text = "\n".join(self._open)
        self._open = []
        self._open_length = 0
        self._number += 1
        return self._number, text

    def _split(self, text: str) -> list[str]:
        if not text.isascii() and _UNDECODED.search(text):
            raise UnicodeError
        cells = self._cells(text)
        if cells is None or len(text) > LONGEST_ROW:
            raise ValueError(UNCLOSED)
        return cells

    def _cells(self, text: str) -> list[str] | None:
        """None if a quote is left open."""
        separator = self._header.separator
        if '"' not in text:
            return text.split(None if separator == SPACE else separator)
        reader = csv_reader([text, ""], separator)  # Only an open quote makes it read the second line.
        with suppress(csv.Error):
            cells = next(reader)
            return cells if reader.line_num == 1 else None
        return None


def _arrivals(stream: io.BufferedIOBase, encoding: str) -> Iterator[list[str]]:
    """The lines that each read completes."""
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)("surrogateescape"), translate=True)
    unfinished = ""
    while arrived := stream.read1(_READ_SIZE):
        *lines, unfinished = (unfinished + decoder.decode(arrived)).split("\n")
        unfinished = unfinished[: LONGEST_ROW + 1]  # That is enough to refuse it by.
        yield lines
    yield (unfinished + decoder.decode(b"", final=True)).split("\n")

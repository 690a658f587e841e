"""Delimited text, split into cells.

Arrow splits a tidy file. Python's `csv` gives the same cells more slowly, but forgives more and can say which row is at
fault. Neither guesses types, so `007` stays as typed.
"""

import csv
import io
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, TextIO

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from emc_gym.data.errors import Option, OptionError
from emc_gym.data.tables.header import SPACE, Header, Layout, Splits, find_header
from emc_gym.data.tables.table import Sheet, end_to_end, text_columns

LONGEST_ROW = 4 << 20  # Bytes.
UNCLOSED = f"a quote is never closed, or the row is longer than {LONGEST_ROW:,} bytes."
_SEPARATORS = ("\t", ";", "|", ",", SPACE)  # Those that are the least likely to stand inside a cell come first.
_BYTE_ORDER_MARK = "\ufeff"
_CHARACTERS_AT_ONCE = 1 << 16
_ROWS_AT_ONCE = 20_000


def read_text(source: str, file: TextIO, layout: Layout) -> Sheet:
    """All the rows below the header."""
    header, lines = read_header(source, ([line] for line in lines_of(file)), layout)
    header.check(source, layout.wanted)
    body = bytearray("".join(lines).encode())
    while piece := file.read(_CHARACTERS_AT_ONCE):  # Arrow wants UTF-8. In pieces, the text is held only once.
        body += piece.encode()
    if not body.endswith(b"\n"):
        body += b"\n"
    columns = _split_tidy(body, header) or _split_untidy(source, body, header)
    first_row = header.row + 1
    return Sheet(
        source,
        header.names,
        columns,
        np.arange(first_row, first_row + len(columns[0]), dtype=np.uint32),
        header.separator,
    )


def lines_of(file: TextIO) -> Iterator[str]:
    """Never more than the longest row at once, since the file may be no text at all."""
    return iter(lambda: file.readline(LONGEST_ROW), "")


def read_header(source: str, arrivals: Iterator[list[str]], layout: Layout) -> tuple[Header, list[str]]:
    """The likeliest header among lines that come in batches, and those lines below it that had to be taken."""
    taken: list[str] = []

    def top_rows() -> Iterator[Splits]:
        for lines in arrivals:
            if lines and not taken:
                lines[0] = lines[0].removeprefix(_BYTE_ORDER_MARK)
            taken.extend(lines)
            for line in lines:
                yield {separator: next(csv_reader([line], separator), []) for separator in _SEPARATORS}

    try:
        header = find_header(top_rows(), layout)
    except csv.Error:
        raise ValueError(f"{source} is not a table: {UNCLOSED}") from None
    return header, taken[header.row :]


def not_decodable(source: str, encoding: str) -> OptionError:
    examples = (Option("encoding", "cp1252"), " or ", Option("encoding", "utf-16"))
    return OptionError(f"{source} is not {encoding.upper()} text. Name its encoding, such as ", *examples, ".")


def csv_reader(lines: Iterable[str], separator: str) -> Any:
    if csv.field_size_limit() < LONGEST_ROW:  # The module has one limit for all readers, so it is only ever raised.
        csv.field_size_limit(LONGEST_ROW)
    if separator == SPACE:
        lines = (line.replace("\t", SPACE).strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def fitted(cells: list[str], header: Header) -> list[str]:
    """As many cells as the header has. Lines of spaces, and separators at the end of a row or header, are harmless."""
    width = len(header.names)
    if len(cells) == width:
        return cells
    named = max(position for position, name in enumerate(header.names, 1) if name)
    misplaced = cells if len(cells) < named else cells[width:]
    if any(map(str.strip, misplaced)):
        raise ValueError(f"the header has {named} cells, but this row has {len(cells)}.")
    return (cells + [""] * width)[:width]


def _split_tidy(body: bytearray, header: Header) -> list[pa.ChunkedArray] | None:
    """The columns by Arrow; or None if the text has a fault, or anything that Arrow would read otherwise than `csv`."""
    has_quotes = b'"' in body
    if has_quotes and f'{header.separator} "'.encode() in body:  # Arrow would keep a quote after a space as text.
        return None
    types = {str(position): pa.string() for position in range(len(header.names))}
    try:
        columns = arrow_csv.read_csv(
            pa.py_buffer(body),
            arrow_csv.ReadOptions(column_names=list(types), block_size=LONGEST_ROW, use_threads=False),
            arrow_csv.ParseOptions(delimiter=header.separator, newlines_in_values=has_quotes, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(check_utf8=False, column_types=types, null_values=[""], strings_can_be_null=True),
        ).columns
    except pa.ArrowInvalid:
        return None
    if header.separator == SPACE and any(cells.null_count for cells in columns):  # Arrow took two spaces for a cell.
        return None
    # Arrow lets a quote that is never closed run to the end, so that the last cell takes in the last line end.
    last_cell = columns[-1][-1].as_py() or ""
    return None if last_cell.endswith("\n") else columns


def _split_untidy(source: str, body: bytearray, header: Header) -> list[pa.ChunkedArray]:
    rows = _rows(source, body, header)
    width = len(header.names)
    parts = [text_columns([], width)]
    while some := list(islice(rows, _ROWS_AT_ONCE)):  # Python's strings take many times the memory of Arrow's.
        parts.append(text_columns(some, width))
    return [end_to_end(pieces) for pieces in zip(*parts, strict=True)]


def _rows(source: str, body: bytearray, header: Header) -> Iterator[list[str]]:
    # The empty line that is added is a row of its own, unless an open quote takes it in.
    lines = io.TextIOWrapper(io.BytesIO(body + b"\n"), "utf-8")
    last_line = body.count(b"\n") + 1
    reader = csv_reader(lines, header.separator)
    number = header.row + 1
    try:
        for cells in reader:
            if cells and reader.line_num == last_line:
                raise csv.Error
            yield fitted(cells, header)
            number += 1
    except csv.Error:
        raise ValueError(f"{source}, row {number}: {UNCLOSED}") from None
    except ValueError as error:
        raise ValueError(f"{source}, row {number}: {error}") from None

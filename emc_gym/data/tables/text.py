"""Delimited text, split into cells.

Python's `csv` reads pipes and untidy files, since it can stop after any row and say which one is at fault.
Arrow reads a tidy file to the same cells, many times as fast. Neither guesses types, so `007` stays as typed.
"""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from emc_gym.data.tables.header import Header, find_header
from emc_gym.data.tables.table import Sheet, text_columns

_SEPARATORS = ",;\t|"
_LINE_ENDS = (b"\n", b"\r")
_LONGEST_ROW = 4 << 20  # Bytes.
_READ_SIZE = 256 << 10


def read_file(source: str, file: io.BufferedIOBase, wanted: Sequence[str]) -> Sheet:
    """All the rows below the header, which is the row that names the `wanted` columns."""
    with _explained(source):
        lines = _Lines(file)
        header = _read_header(source, lines, wanted)
        body = lines.rest()
        cells = _split_tidy(body, header)
        if cells is None:
            cells = pa.concat_tables(_split_as_they_arrive(source, _Lines(io.BytesIO(body)), header))
    return _sheet(source, header, cells, header.row + 1)


def read_pipe(source: str, pipe: io.BufferedIOBase, wanted: Sequence[str]) -> Iterator[Sheet]:
    """Whatever rows have arrived, each time that any have. Those above a faulty row come before its report."""
    with _explained(source):
        lines = _Lines(pipe)
        header = _read_header(source, lines, wanted)
        first_row = header.row + 1
        for cells in _split_as_they_arrive(source, lines, header):
            yield _sheet(source, header, cells, first_row)
            first_row += len(cells)


class _Lines:
    """A stream's lines, without ever waiting for one while others are ready.

    Attributes:
        ready: The whole lines that have arrived. Whoever uses one removes it.
    """

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self.ready: list[bytes] = []
        self._stream = stream
        self._unfinished = b""
        self._after_return = False
        self._ended = False

    def wait(self) -> bool:
        """Take in whatever arrives next. False if the stream had already ended."""
        if self._ended:
            return False
        arrived = self._stream.read1(_READ_SIZE)
        self._ended = not arrived
        lines = (self._unfinished + self._after_split_crlf(arrived)).splitlines(keepends=True)
        self._after_return = arrived.endswith(b"\r")
        self._unfinished = b""
        if lines and not lines[-1].endswith(_LINE_ENDS) and not self._ended:
            self._unfinished = lines.pop()
        if len(self._unfinished) > _LONGEST_ROW:
            raise csv.Error(f"a row is longer than {_LONGEST_ROW:,} bytes")
        self.ready += lines
        return True

    def rest(self) -> bytes:
        """Everything that has not been used, to the end of the stream."""
        unread = self._after_split_crlf(self._stream.read())
        return b"".join([*self.ready, self._unfinished, unread])

    def _after_split_crlf(self, arrived: bytes) -> bytes:
        """A CRLF may come in two parts. The LF then belongs to the line before, and is no line of its own."""
        if not (self._after_return and arrived.startswith(b"\n")):
            return arrived
        if self.ready:
            self.ready[-1] += b"\n"
        return arrived[1:]


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8', .xlsx or Parquet.") from None
    except csv.Error as error:
        raise ValueError(f"{source} is not a table ({error}).") from None


def _sheet(source: str, header: Header, cells: pa.Table, first_row: int) -> Sheet:
    return Sheet(source, header.names, cells.columns, np.arange(first_row, first_row + len(cells)), header.separator)


def _read_header(source: str, lines: _Lines, wanted: Sequence[str]) -> Header:
    """Find the header, and use up the lines down to it."""

    def top_rows() -> Iterator[dict[str, list[str]]]:
        seen = 0
        while lines.wait():
            for line in lines.ready[seen:]:
                text = line.decode("utf-8-sig")
                yield {separator: next(_csv_reader([text], separator), []) for separator in _SEPARATORS}
            seen = len(lines.ready)

    header = find_header(top_rows(), wanted)
    header.check(source, wanted)
    del lines.ready[: header.row]
    return header


def _split_tidy(body: bytes, header: Header) -> pa.Table | None:
    """The cells by Arrow; or None if the text has a fault, or anything that Arrow would read otherwise than `csv`."""
    if b'"' in body and f'{header.separator} "'.encode() in body:  # Arrow would keep a quote after a space as text.
        return None
    if not body.endswith(_LINE_ENDS):
        body += b"\n"
    types = {str(position): pa.string() for position in range(len(header.names))}
    try:
        cells = arrow_csv.read_csv(
            pa.py_buffer(body),
            arrow_csv.ReadOptions(column_names=list(types), block_size=_LONGEST_ROW, use_threads=False),
            arrow_csv.ParseOptions(delimiter=header.separator, newlines_in_values=True, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(column_types=types, null_values=[""], strings_can_be_null=True),
        )
    except pa.ArrowInvalid:
        return None
    # Arrow lets a quote that is never closed run to the end, so that the last cell takes in the last line end.
    last_cell = cells.columns[-1][-1].as_py() or ""
    return None if last_cell.encode().endswith(_LINE_ENDS) else cells


def _split_as_they_arrive(source: str, lines: _Lines, header: Header) -> Iterator[pa.Table]:
    """The cells by `csv`, a batch of rows at a time. The first batch comes at once, even if it is empty."""
    width = len(header.names)
    next_row = header.row + 1
    while True:
        rows, fault = _take_rows(lines.ready, header)
        yield pa.table(text_columns(rows, width), names=[str(position) for position in range(width)])
        next_row += len(rows)
        if fault:
            raise ValueError(f"{source}, row {next_row}: {fault}")
        if not lines.wait():
            break
    if lines.ready:
        raise ValueError(f"{source}, row {next_row}: a quote is never closed.")


def _take_rows(lines: list[bytes], header: Header) -> tuple[list[list[str]], str | None]:
    """Remove the whole rows from `lines`, and return their cells down to the first faulty row, and its fault.

    A row is not whole while one of its quotes is open.
    """
    width = len(header.names)
    named = max(position for position, name in enumerate(header.names, 1) if name)
    # The empty line at the end is a row of its own, unless an open quote takes it in.
    reader = _csv_reader([*map(bytes.decode, lines), "\n"], header.separator)
    rows: list[list[str]] = []
    used = 0
    try:
        for cells in reader:
            if reader.line_num > len(lines):
                break
            if len(cells) != width:
                # Lines of spaces, and separators at the end of a row or of the header, are harmless.
                misplaced = cells if len(cells) < named else cells[width:]
                if any(map(str.strip, misplaced)):
                    return rows, f"the header has {named} cells, but this row has {len(cells)}."
                cells = (cells + [""] * width)[:width]
            rows.append(cells)
            used = reader.line_num
    except csv.Error:
        return rows, f"a quote is never closed, or a cell is longer than {_LONGEST_ROW:,} bytes."
    del lines[:used]
    return rows, None


def _csv_reader(lines: list[str], separator: str) -> Any:
    if csv.field_size_limit() < _LONGEST_ROW:  # The module has one limit for all readers, so it is only ever raised.
        csv.field_size_limit(_LONGEST_ROW)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)

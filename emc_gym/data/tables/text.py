"""Delimited text. Files and pipes alike are read in blocks of whole rows."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from io import BufferedIOBase
from itertools import chain

import numpy as np
import pyarrow as pa
from pyarrow import csv as arrow_csv

from emc_gym.data.tables.header import Header, find_header
from emc_gym.data.tables.table import Sheet
from emc_gym.data.tables.threads import each

_SEPARATORS = ",;\t|"
_LINE = re.compile(rb"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_QUOTED_CELL = re.compile(rb'(?<![^,;\t|\r\n])"[^"]*(?:""[^"]*)*("|\Z)')
_BLOCK = 1 << 22  # Bytes. No row may be longer.


def read_file(source: str, file: BufferedIOBase, wanted: Sequence[str]) -> Sheet:
    with _explained(source):
        header, blocks = _split_header(source, file.read, wanted)
        tables, row = [], header.row + 1
        for table, fault in each(lambda block: _parse(block, header), blocks):
            tables.append(table)
            row += len(table)
            _report(source, row, fault)
    return Sheet(
        source,
        header.names,
        pa.concat_tables(tables).columns,
        np.arange(header.row + 1, row, dtype=np.int32),
        header.separator,
    )


def read_pipe(source: str, pipe: BufferedIOBase, wanted: Sequence[str]) -> Iterator[Sheet]:
    """Whatever rows have arrived, each time that any have. Those above a faulty row come before its report."""
    with _explained(source):
        header, blocks = _split_header(source, pipe.read1, wanted)
        row = header.row + 1
        for block in blocks:
            table, fault = _parse(block, header)
            yield Sheet(source, header.names, table.columns, row + np.arange(len(table)), header.separator)
            row += len(table)
            _report(source, row, fault)


def _report(source: str, row: int, fault: str) -> None:
    if fault:
        raise ValueError(f"{source}, row {row}: {fault}")


@contextmanager
def _explained(source: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text. Save it as 'CSV UTF-8', .xlsx or Parquet.") from None
    except (pa.ArrowInvalid, csv.Error) as error:
        raise ValueError(f"{source} is not a table ({error}).") from None


def _blocks(read: Callable[[int], bytes]) -> Iterator[bytes]:
    pending, after_return = b"", False
    while len(pending) <= _BLOCK and (arrived := read(_BLOCK)):
        pending += arrived.removeprefix(b"\n") if after_return else arrived  # A CRLF may come in two parts.
        block = pending[: _after_last_line(pending, len(pending))]
        if (quote := _open_quote(block)) is not None:
            block = block[: _after_last_line(block, quote)]
        pending = pending[len(block) :]
        after_return = block.endswith(b"\r") and not pending
        yield block
    if len(pending) > _BLOCK and _open_quote(pending) is None:
        raise csv.Error(f"a row is longer than {_BLOCK:,} bytes")
    yield pending


def _after_last_line(text: bytes, before: int) -> int:
    newline = text.rfind(b"\n", 0, before)
    return max(newline, text.rfind(b"\r", newline + 1, before)) + 1


def _open_quote(text: bytes) -> int | None:
    """Where a quoted cell begins that does not end."""
    if b'"' not in text or text.count(b'"') % 2 == 0:
        return None
    return next((cell.start() for cell in _QUOTED_CELL.finditer(text) if not cell[1]), None)


def _split_header(source: str, read: Callable[[int], bytes], wanted: Sequence[str]) -> tuple[Header, Iterator[bytes]]:
    """The header, and the blocks below it."""
    blocks, top, line_ends = _blocks(read), b"", []

    def lines() -> Iterator[dict[str, list[str]]]:
        nonlocal top
        for block in blocks:
            start, top = len(top), top + block
            for line in _LINE.finditer(top, start):
                line_ends.append(line.end())
                yield {separator: _cells(line[0].decode("utf-8-sig"), separator) for separator in _SEPARATORS}

    header = find_header(lines(), wanted)
    header.check(source, wanted)
    return header, chain([top[line_ends[header.row - 1] :]], filter(None, blocks))


def _cells(line: str, separator: str) -> list[str]:
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])


def _parse(block: bytes, header: Header) -> tuple[pa.Table, str]:
    """The cells, as text, of the rows above the first faulty one; and its fault."""
    width, named = len(header.names), max(i for i, name in enumerate(header.names, 1) if name)
    table, misfits = _tokenise(block, width, header.separator)
    count = len(table) + len(misfits)
    faults = {count - 1: "a quote is never closed."} if _open_quote(block) is not None else {}
    for row, cells in misfits.items():  # Lines of spaces, and separators at the end of a row, are harmless.
        if any(map(str.strip, cells[width:] if len(cells) >= named else cells)):
            faults.setdefault(row, f"the header has {named} cells, but this row has {len(cells)}.")
    if misfits:
        columns = zip(
            *([cell or None for cell in [*cells, *[""] * width][:width]] for cells in misfits.values()), strict=True
        )
        table = pa.concat_tables([table, pa.table(list(map(list, columns)), schema=table.schema)])
        table = table.take(np.argsort(np.append(np.delete(np.arange(count), list(misfits)), list(misfits))))
    return (table[: min(faults)], faults[min(faults)]) if faults else (table, "")


def _tokenise(block: bytes, width: int, separator: str) -> tuple[pa.Table, dict[int, list[str]]]:
    """The rows that have `width` cells, and the others by their position.

    This is pandas' `pyarrow` engine. Called directly, it guesses no types, so that `007` stays as typed and no cell's
    meaning depends on its block, and it does not pad a row that was cut short.
    """
    misfits = {}

    def set_aside(row: arrow_csv.InvalidRow) -> str:
        misfits[row.number - 1] = _cells(row.text, separator)
        return "skip"

    types = pa.schema({str(i): pa.string() for i in range(width)})
    if not block:
        return types.empty_table(), {}
    if not block.isascii():
        block.decode()  # Only to check it.
    table = arrow_csv.read_csv(
        pa.py_buffer(block),
        arrow_csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=types.names),
        arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False, invalid_row_handler=set_aside),
        arrow_csv.ConvertOptions(column_types=types, check_utf8=False, null_values=[""], strings_can_be_null=True),
    )
    return table, misfits

"""Files of each format, folders of them and DataFrames, as tables."""

import gzip
import io
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow import parquet

from emc_gym.data.frames import as_pandas
from emc_gym.data.matching import listing
from emc_gym.data.tables.archives import is_archive, read_archive
from emc_gym.data.tables.header import Layout, looks_like_data
from emc_gym.data.tables.table import RawTable, Sheet
from emc_gym.data.tables.text import csv_reader, lines_of, not_decodable, read_header, read_text
from emc_gym.files import check_expansion, expansion_limit

_WORKBOOKS = (".xlsx", ".xlsm")
_PARQUET = (".parquet", ".pq")
_TABLES = (".csv", ".tsv", ".psv", ".gz", ".ts", *_PARQUET, *_WORKBOOKS)
_OTHER_FORMATS = {".xls", ".ods", ".numbers", ".json", ".zip", ".tar", ".tgz", ".npy", ".npz", ".emc"}
_HIDDEN = (".", "~$", "__MACOSX")  # Excel's lock files begin with ~$.
_NEVER_DATA = re.compile(r"(readme|licen[cs]e)\b.*", re.IGNORECASE)
_ROWS_TRIED = 8
_BYTES_IN_A_VALUE = 8
_GREATEST_GZIP_RATIO = 1032


def open_table(source: Any, layout: Layout, skip: Sequence[Any] = ()) -> RawTable:
    """A DataFrame of any library, a file, a folder or a list of files, less the files in `skip`."""
    source = as_pandas(source)
    if isinstance(source, pd.Series):
        source = source.to_frame("label" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return RawTable([_frame_sheet("the DataFrame", source, first_row=0).without_blank_rows()])

    files, others = _files(source, layout, skip)
    left_out = [f"{listing(others)} (not a table)"] if others else []
    sheets = [_file_sheet(file, layout).without_blank_rows() for file in files]
    unit_rows = [sheet.count_unit_rows(layout.time) if layout.time else 0 for sheet in sheets]
    if any(unit_rows):
        left_out.append(f"{sum(unit_rows):,} rows (units)")
    return RawTable(
        (sheet[count:] if count else sheet for sheet, count in zip(sheets, unit_rows, strict=True)), left_out
    )


def is_plain_text(path: Path) -> bool:
    """By its name, can it be read a row at a time?"""
    return not path.is_dir() and path.suffix.lower() not in (".gz", ".ts", *_PARQUET, *_WORKBOOKS, *_OTHER_FORMATS)


def may_be_table(path: Path) -> bool:
    """Could this file of a folder be read? Neither a saved model is, whatever its name, nor an empty file."""
    if path.suffix.lower() in _OTHER_FORMATS or not path.is_file() or not path.stat().st_size:
        return False
    return path.suffix.lower() in _TABLES or not zipfile.is_zipfile(path)


def file_names(sources: Sequence[str]) -> list[str]:
    """Without their format; and without their folders, unless those are needed to tell them apart."""
    paths = [Path(os.path.abspath(re.sub(r"(?i)\.gz$", "", source))).with_suffix("") for source in sources]
    names = [path.name for path in paths]
    if len(set(names)) < len(names):
        shared = os.path.commonpath([path.parent for path in paths])
        names = [path.relative_to(shared).as_posix() for path in paths]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"Files without an id column go by their names, and several are {listing(repeated)}.")
    return names


def _files(source: Any, layout: Layout, skip: Sequence[Any]) -> tuple[list[Path], list[Path]]:
    """The tables, and the other files in their folders."""
    paths = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(item, str | os.PathLike):
            raise ValueError(f"Expected one table with named columns, or paths of files; got {type(item).__name__}.")
        paths.append(Path(item).expanduser())
    skipped = {Path(path).expanduser().resolve() for path in skip if isinstance(path, str | os.PathLike)}
    if len(paths) == 1 and not paths[0].is_dir():  # One workbook may hold the readings and the labels.
        return paths, []

    tables = []
    others = []
    for path in paths:
        for file in files_in(path) if path.is_dir() else [path]:
            if any(map(file.resolve().is_relative_to, skipped)):
                continue
            if file is path or _holds_table(file, layout):
                tables.append(file)
            else:
                others.append(file)
    if not tables and others:
        _file_sheet(others[0], layout)  # It says best what is wrong.
    if not tables:
        raise ValueError(f"There is no table in {listing(paths)}.")
    return tables, others


def files_in(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    """At any depth, without hidden ones. A link may lead back to a folder `above`, and is then not followed."""
    above |= {folder.resolve()}
    files = []
    for path in sorted(folder.iterdir()):
        if path.name.startswith(_HIDDEN) or _NEVER_DATA.fullmatch(path.name):
            continue
        if path.is_file():
            files.append(path)
        elif path.is_dir() and path.resolve() not in above:
            files += files_in(path, above)
    return files


def _holds_table(path: Path, layout: Layout) -> bool:
    """Where the suffix does not tell, as `.txt` and `.dat` do not, a table has a header and rows of data under it."""
    suffix = path.suffix.lower()
    if suffix in _TABLES or suffix in _OTHER_FORMATS:
        return suffix in _TABLES
    # Faulty bytes are reported when the table is read.
    with path.open(encoding=layout.encoding, errors="replace") as file:
        try:
            header, lines = read_header(str(path), ([line] for line in lines_of(file)), layout)
            top_lines = list(islice(chain(lines, lines_of(file)), _ROWS_TRIED))
        except ValueError:
            return False
    if not header.matches or len(header.names) < 2:
        return False
    rows: Iterator[list[str]] = (next(csv_reader([line], header.separator), []) for line in top_lines)
    return (header.matches > 1 and not layout.columns) or layout.time is None or any(map(looks_like_data, rows))


def _file_sheet(path: Path, layout: Layout) -> Sheet:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS or path.name.lower().endswith(".tar.gz"):
        raise ValueError(f"{path} is not read as a table. Unpack it, or save it as CSV, .xlsx or Parquet.")
    if suffix in _WORKBOOKS:
        from emc_gym.data.tables.workbooks import read_workbook  # openpyxl is slow to import.

        return read_workbook(path, layout)
    try:
        if suffix in _PARQUET:
            return _parquet_sheet(path)
        with _open_text(path, layout.encoding) as file:
            if not layout.columns and is_archive(path, file):
                return read_archive(path, file)
            return read_text(str(path), file, layout)
    except UnicodeError:
        raise not_decodable(str(path), layout.encoding) from None
    except (pa.ArrowException, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is not a {suffix} file, or is damaged ({error}).") from None


def _open_text(path: Path, encoding: str) -> TextIO:
    if path.suffix.lower() != ".gz":
        return path.open(encoding=encoding)
    limit = expansion_limit(path)
    if _GREATEST_GZIP_RATIO * path.stat().st_size > limit:
        with gzip.open(path) as file:  # Seeking measures it without keeping any of it.
            check_expansion(path, file.seek(limit + 1))
    return io.TextIOWrapper(gzip.open(path), encoding)


def _parquet_sheet(path: Path) -> Sheet:
    metadata = parquet.read_metadata(path)
    stored = sum(metadata.row_group(group).total_byte_size for group in range(metadata.num_row_groups))
    check_expansion(path, max(stored, metadata.num_rows * metadata.num_columns * _BYTES_IN_A_VALUE))
    return _frame_sheet(str(path), pd.read_parquet(path), first_row=1)


def _frame_sheet(source: str, frame: pd.DataFrame, first_row: int) -> Sheet:
    """A named index counts as columns, unless it only repeats one."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named = [(name, frame.index.get_level_values(name)) for name in levels] + list(frame.items())
    names = [str(name).strip() for name, _ in named]
    columns = [_cells(values) for _, values in named]
    return Sheet(source, names, columns, first_row + np.arange(len(frame)))


def _cells(values: pd.Series | pd.Index) -> pa.ChunkedArray:
    """Numbers, dates and durations keep their type, and all else becomes text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if values.dtype.kind in "iufbmM":
        cells = pa.array(values if values.dtype.kind in "mM" else values.values, from_pandas=True)
    elif pd.api.types.infer_dtype(values) == "string":
        cells = pa.array(values, pa.large_string(), from_pandas=True)
    else:
        cells = pa.array(list(map(_object_text, values)), pa.string(), mask=np.asarray(values.isna()))
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])


def _object_text(cell: Any) -> str:
    if isinstance(cell, np.ndarray):  # Parquet's lists, such as one of label names.
        return str(cell.tolist())
    if isinstance(cell, bytes):  # The text of an array of records.
        return cell.decode(errors="backslashreplace")
    return str(cell)

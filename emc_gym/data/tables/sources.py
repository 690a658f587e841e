"""Files of each format, folders of them and DataFrames, as tables."""

import gzip
import os
import warnings
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from emc_gym.data.frames import as_pandas
from emc_gym.data.matching import key, listing
from emc_gym.data.tables.header import Header, find_header
from emc_gym.data.tables.table import RawTable, Sheet, text_columns
from emc_gym.data.tables.text import read_file

_TABLES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
_OTHER_FORMATS = {".xls", ".ods", ".numbers", ".json", ".zip", ".tar", ".tgz", ".npy", ".npz"}
_HIDDEN = (".", "~$")  # Excel's lock files begin with ~$.


def open_table(source: Any, wanted: Sequence[str], unwanted: str | None = None, skip: Any = None) -> RawTable:
    """A DataFrame of any library, a file, a folder or a list of files, less the file `skip`.

    The header, and a workbook's sheet, are those with the `wanted` columns and, given a choice, not the `unwanted`.
    """
    source = as_pandas(source)
    if isinstance(source, pd.Series):
        source = source.to_frame("label" if source.name is None else source.name)
    if isinstance(source, pd.DataFrame):
        return RawTable([_frame_sheet("the DataFrame", source, first_row=0)])
    return RawTable(_file_sheet(file, wanted, unwanted) for file in _files(source, skip))


def file_name(source: str) -> str:
    """Without its folder and format."""
    path = Path(source)
    if path.suffix.lower() == ".gz":
        path = path.with_suffix("")
    return path.stem


def _files(source: Any, skip: Any) -> list[Path]:
    paths = []
    for item in source if isinstance(source, list | tuple) else [source]:
        if not isinstance(item, str | os.PathLike):
            raise ValueError(f"Expected one table with named columns, or paths of files; got {type(item).__name__}.")
        paths.append(Path(item).expanduser())
    files = []
    for path in paths:
        files += _tables_in(path) if path.is_dir() else [path]
    if len(files) > 1 and isinstance(skip, str | os.PathLike):
        skipped = Path(skip).expanduser().resolve()
        files = [file for file in files if file.resolve() != skipped]
    if not files:
        raise ValueError(f"There is no table ({', '.join(_TABLES)}) in {listing(paths)}.")
    return files


def _tables_in(folder: Path) -> list[Path]:
    visible = (file for file in folder.iterdir() if not file.name.startswith(_HIDDEN))
    return sorted(file for file in visible if file.suffix.lower() in _TABLES)


def _file_sheet(path: Path, wanted: Sequence[str], unwanted: str | None) -> Sheet:
    if not path.exists():
        raise FileNotFoundError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if suffix in _OTHER_FORMATS or path.name.lower().endswith(".tar.gz"):
        raise ValueError(f"{path} is not read as a table. Unpack it, or save it as CSV, .xlsx or Parquet.")
    if suffix in (".xlsx", ".xlsm"):
        return _workbook_sheet(path, wanted, unwanted)
    try:
        if suffix in (".parquet", ".pq"):
            return _frame_sheet(str(path), pd.read_parquet(path), first_row=1)
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            return read_file(str(path), file, wanted)
    except (pa.ArrowException, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise ValueError(f"{path} is not a {suffix} file, or is damaged ({error}).") from None


def _workbook_sheet(path: Path, wanted: Sequence[str], unwanted: str | None) -> Sheet:
    """The one sheet that fits best."""

    def fit(header: Header) -> tuple[int, bool, bool]:
        has_unwanted = unwanted is not None and key(unwanted) in map(key, header.names)
        return header.matches, any(header.names), not has_unwanted

    sheets = _read_workbook(path)
    headers = {title: find_header(({"": row} for row in rows), wanted) for title, rows in sheets.items()}
    best_fit = max(map(fit, headers.values()))
    titles = [title for title, header in headers.items() if fit(header) == best_fit]
    header = headers[titles[0]]
    header.check(str(path), wanted)
    if len(titles) > 1:
        raise ValueError(f"{path}: the sheets {listing(titles)} all fit. Save each as a file of its own.")
    body = sheets[titles[0]][header.row :]
    return Sheet(str(path), header.names, text_columns(body, len(header.names)), header.row + 1 + np.arange(len(body)))


def _read_workbook(path: Path) -> dict[str, list[list[str]]]:
    """Each sheet's rows of text, by its title."""
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # They are about styles.
        try:
            book = pd.read_excel(stream, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
        except Exception as error:  # Damage can surface as any error of zipfile's, XML's or openpyxl's.
            raise ValueError(f"{path} is not an .xlsx file, or is damaged ({error}).") from None
    return {title: grid.map(_workbook_text).to_numpy().tolist() for title, grid in book.items()}


def _workbook_text(cell: Any) -> str:
    """pandas gives NaN for an error such as #DIV/0!, which must not pass for a blank."""
    return "#ERROR" if pd.isna(cell) else str(cell)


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
        cells = pa.array(values, from_pandas=True)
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

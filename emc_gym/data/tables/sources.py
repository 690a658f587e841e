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

from emc_gym.data.matching import key, listing
from emc_gym.data.tables.header import find_header
from emc_gym.data.tables.table import Sheet, Table
from emc_gym.data.tables.text import read_file

_TABLES = (".csv", ".tsv", ".txt", ".gz", ".parquet", ".xlsx")
_OTHER_FORMATS = {".xls", ".ods", ".numbers", ".json", ".zip", ".tar", ".tgz", ".npy", ".npz"}


def open_table(source: Any, wanted: Sequence[str], unwanted: str = "", but: Any = None) -> Table:
    """A DataFrame, a file, a folder or a list of files, less the file `but`.

    The header, and a workbook's sheet, are those with the `wanted` columns and, given a choice, not the `unwanted`.
    """
    if isinstance(source, pd.DataFrame | pd.Series):
        return Table([_frame_sheet("the DataFrame", source, first_row=0)])
    paths = [Path(path).expanduser() for path in (source if isinstance(source, list | tuple) else [source])]
    files = [file for path in paths for file in (_tables_in(path) if path.is_dir() else [path])]
    if len(files) > 1 and isinstance(but, str | os.PathLike):
        files = [file for file in files if file.resolve() != Path(but).expanduser().resolve()]
    if not files:
        raise ValueError(f"There is no table ({', '.join(_TABLES)}) in {listing(paths)}.")
    return Table(_file_sheet(file, wanted, unwanted) for file in files)


def file_name(source: str) -> str:
    """Without its folder and format."""
    path = Path(source)
    return Path(path.stem if path.suffix.lower() == ".gz" else path).stem


def _tables_in(folder: Path) -> list[Path]:
    files = (file for file in folder.iterdir() if not file.name.startswith((".", "~$")))
    return sorted(file for file in files if file.suffix.lower() in _TABLES)


def _file_sheet(path: Path, wanted: Sequence[str], unwanted: str) -> Sheet:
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


def _workbook_sheet(path: Path, wanted: Sequence[str], unwanted: str) -> Sheet:
    with path.open("rb") as stream, warnings.catch_warnings(action="ignore"):  # They are about styles.
        try:
            book = pd.read_excel(stream, None, header=None, dtype=object, na_filter=False, engine="openpyxl")
        except Exception as error:  # Damage can surface as any error of zipfile's, XML's or openpyxl's.
            raise ValueError(f"{path} is not an .xlsx file, or is damaged ({error}).") from None
    grids = {name: grid.map(lambda cell: "#ERROR" if cell != cell else str(cell)) for name, grid in book.items()}
    headers = {name: find_header(({"": list(row)} for row in grid.to_numpy()), wanted) for name, grid in grids.items()}
    fit = {
        name: (header.matches, any(header.names), not unwanted or key(unwanted) not in map(key, header.names))
        for name, header in headers.items()
    }
    name, *rivals = [name for name in fit if fit[name] == max(fit.values())]
    header = headers[name]
    header.check(str(path), wanted)
    if rivals:
        raise ValueError(f"{path}: the sheets {listing([name, *rivals])} all fit. Save each as a file of its own.")
    body = grids[name].to_numpy()[header.row :]
    columns = [pa.chunked_array([pa.array(cells, pa.string(), mask=cells == "")]) for cells in body.T]
    return Sheet(str(path), header.names, columns, header.row + 1 + np.arange(len(body)))


def _frame_sheet(source: str, frame: pd.DataFrame | pd.Series, first_row: int) -> Sheet:
    """A named index counts as columns, unless it only repeats one."""
    frame = frame.to_frame("label" if frame.name is None else frame.name) if isinstance(frame, pd.Series) else frame
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    named = [*((name, frame.index.get_level_values(name)) for name in levels), *frame.items()]
    names, columns = [str(name).strip() for name, _ in named], [_cells(values) for _, values in named]
    return Sheet(source, names, columns, first_row + np.arange(len(frame)))


def _cells(values: pd.Series | pd.Index) -> pa.ChunkedArray:
    """Numbers, dates and durations keep their type, and all else becomes text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    if values.dtype.kind in "iufbmM" or isinstance(values.dtype, pd.StringDtype):
        cells = pa.array(values, from_pandas=True)
    else:
        texts = (str(cell.tolist() if isinstance(cell, np.ndarray) else cell) for cell in values)
        cells = pa.array(list(texts), pa.string(), mask=np.asarray(values.isna()))
    return cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])

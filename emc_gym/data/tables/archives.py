"""The UCR and UEA archives' files, which have a whole series on each line, as tables with a row for each step."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa

from emc_gym.data.tables.table import Sheet

_ARCHIVE_NAME = re.compile(r"(.*\.ts|.*_(train|test)\.tsv)(\.gz)?", re.IGNORECASE)
_TS_SETTING = re.compile(r"@(\w+)\s*(\w*).*")
_UNREAD_SETTINGS = {"timestamps": "times beside its values", "targetlabel": "numbers to predict in place of classes"}


class _Line(NamedTuple):
    """One series: the texts of each variable's values, and its class if it has one."""

    number: int
    variables: list[list[str]]
    label: str | None


def is_archive(path: Path, file: TextIO) -> bool:
    """A `.ts` file, or one such as `GunPoint_TRAIN.tsv` that has nothing but numbers after its first cell."""
    if not _ARCHIVE_NAME.fullmatch(path.name):
        return False
    if _is_ts(path):
        return True
    first_line = file.readline()
    file.seek(0)
    with suppress(ValueError):
        return bool([float(cell) for cell in first_line.split()[1:]])
    return False


def read_archive(path: Path, lines: Iterable[str]) -> Sheet:
    """The columns are `id`, `time` (from 1), `x1` and so on, and `label`."""
    series = list(_ts_lines(path, lines) if _is_ts(path) else _tsv_lines(lines))
    if not series:
        raise ValueError(f"{path} holds no series.")
    width = len(series[0].variables)
    readings = [_readings(path, line, width) for line in series]
    lengths = [len(steps) for steps in readings]
    index = np.repeat(np.arange(len(series)), lengths)

    name = path.name.removesuffix(".gz").rpartition(".")[0]
    columns = {
        "id": pa.array([f"{name}/{number}" for number in range(1, len(series) + 1)]).take(index),
        "time": np.concatenate([np.arange(1, length + 1) for length in lengths]),
    }
    for number, values in enumerate(np.concatenate(readings).T, 1):
        columns[f"x{number}"] = pa.array(values, from_pandas=True)
    if series[0].label is not None:
        columns["label"] = pa.array([_class_name(line.label or "") for line in series]).take(index)
    line_numbers = np.array([line.number for line in series])
    return Sheet(str(path), list(columns), pa.table(columns).columns, line_numbers[index])


def _is_ts(path: Path) -> bool:
    return ".ts" in (suffix.lower() for suffix in path.suffixes[-2:])


def _tsv_lines(lines: Iterable[str]) -> Iterator[_Line]:
    for number, line in enumerate(lines, 1):
        if cells := line.lstrip("\ufeff").split():
            yield _Line(number, [cells[1:]], cells[0])


def _ts_lines(path: Path, lines: Iterable[str]) -> Iterator[_Line]:
    has_classes = False
    for number, line in enumerate(lines, 1):
        text = line.lstrip("\ufeff").strip()
        if setting := _TS_SETTING.fullmatch(text.lower()):
            name, value = setting.groups()
            if name in _UNREAD_SETTINGS and value == "true":
                raise ValueError(f"{path} has {_UNREAD_SETTINGS[name]}, which is not read. Save it as a table.")
            has_classes |= name == "classlabel" and value == "true"
        elif text and not text.startswith(("#", "%")):
            parts = text.split(":")
            label = parts.pop().strip() if has_classes else None
            yield _Line(number, [part.replace("?", "nan").split(",") for part in parts], label)


def _readings(path: Path, line: _Line, width: int) -> np.ndarray:
    """`[steps, variables]`, without the NaN that pads a short series."""
    if len(line.variables) != width:
        raise ValueError(f"{path}, row {line.number} has {len(line.variables)} variables, but the first has {width}.")
    readings = np.full((max(map(len, line.variables), default=0), width), np.nan)
    try:
        for position, texts in enumerate(line.variables):
            readings[: len(texts), position] = list(map(float, texts))
    except ValueError as error:
        raise ValueError(f"{path}, row {line.number}: {error}.") from None
    measured = np.flatnonzero(~np.isnan(readings).all(axis=1))
    if not len(measured):
        raise ValueError(f"{path}, row {line.number} has no reading.")
    return readings[: measured[-1] + 1]


def _class_name(text: str) -> str:
    """A class that is a number is written plainly: 3, not 3.0000000e+00."""
    try:
        return f"{float(text):.15g}"
    except ValueError:
        return text

"""Data sets by name, from files or from DataFrames."""

import os
from collections.abc import Iterable
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from emc_gym.data.arrays import KEYWORDS, holds_arrays, read_arrays
from emc_gym.data.checks import whole_number
from emc_gym.data.dataset import Dataset
from emc_gym.data.public import PUBLIC, public_file
from emc_gym.data.schema import Schema
from emc_gym.data.tasks import TASKS

_TASK_OPTIONS = ("n_series", "length", "n_labels", "noise_channels", "seed")
_SCHEMA_OPTIONS = [field.name for field in fields(Schema) if field.name not in ("axes", "left_out")]
_TABLE_OPTIONS = (*_SCHEMA_OPTIONS, "labels", "label_columns", "blank_is_no", "group", "ignore", "horizon")


def load(source: Any, **options: Any) -> Dataset:
    """Load a data set by name, or read a user's own.

    Args:
        source: A generated task (`"evidence"`, `"cascade"`); a public data set (`"har"`, `"extrasensory"`, `"icu"`);
            a `.npz` file with the arrays `X` and `Y` and, optionally, any of `Dataset`'s keywords; a `.npy` file of
            `X`; or a table: a DataFrame, a CSV, TSV, gzip, Parquet or xlsx file, or a folder or list of such files.
        **options: For a generated task: `n_series` (20,000), `length` (20), `n_labels` (6), `noise_channels` (0) and
            `seed` (0). For arrays: `labels` (a `.npy` file), `axes` (`"NMT"` for aeon's order) and `Dataset`'s
            keywords, which replace the file's. For a table: those of docs/files.md, such as `labels`, `id` and `step`.
    """
    if isinstance(source, list | tuple) and len(source) == 1:
        (source,) = source
    if isinstance(source, str) and source in TASKS:
        return _generate(source, **_checked(options, _TASK_OPTIONS, "a generated task"))
    if not isinstance(source, str | os.PathLike):
        return _from_table(source, **_checked(options, _TABLE_OPTIONS, "a table"))
    path = public_file(source) if isinstance(source, str) and source in PUBLIC else Path(source).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{str(source)!r} is neither a file nor one of: {', '.join([*TASKS, *PUBLIC])}.")
    if holds_arrays(path):
        return _from_arrays(path, source in PUBLIC, **_checked(options, (*KEYWORDS, "labels", "axes"), "arrays"))
    return _from_table(path, **_checked(options, _TABLE_OPTIONS, "a table"))


def _checked(options: dict[str, Any], known: Iterable[str], kind: str) -> dict[str, Any]:
    if unknown := [name for name in options if name not in known]:
        raise ValueError(f"The option {unknown[0]!r} does not apply to {kind}; these do: {', '.join(known)}.")
    return options


@lru_cache(maxsize=2)
def _generate(name: str, n_series: int = 20_000, seed: int = 0, **shape: int) -> Dataset:
    return TASKS[name].resized(**shape).sample(n_series, seed)


def _from_arrays(path: Path, public: bool, labels: Any = None, axes: str = "NTM", **keywords: Any) -> Dataset:
    schema = Schema(axes=axes)
    if labels is not None:
        if not isinstance(labels, str | os.PathLike) or not holds_arrays(Path(labels).expanduser()):
            raise ValueError(f"{path} holds arrays, so its labels must be a .npy file with a row for each series.")
        keywords = read_arrays(Path(labels).expanduser(), needed=("Y",)) | keywords
    arguments = read_arrays(path, axes, ("X",) if "Y" in keywords else ("X", "Y")) | keywords
    if "Y" not in arguments:
        raise ValueError(f"{path} holds only readings. Give --labels, a .npy file with a row for each series.")
    if public:  # These are not padded: an hour without a reading at the end of a stay is a step like any other.
        n_series, n_steps = arguments["X"].shape[:2]
        arguments.setdefault("lengths", np.full(n_series, n_steps))
    try:
        data = Dataset(**arguments)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    data.schema = schema
    return data


def _from_table(source: Any, **options: Any) -> Dataset:
    from emc_gym.data.tables.reading import read_dataset  # It imports pandas.

    options = {name: value for name, value in options.items() if value is not None}
    for name in options.keys() & {"variables", "label_columns", "ignore", "missing"}:
        several = isinstance(options[name], Iterable) and not isinstance(options[name], str)
        options[name] = tuple(map(str, options[name] if several else [options[name]]))
    if "step" in options:
        options["step"] = str(options["step"])
    schema = Schema(**{name: options.pop(name) for name in _SCHEMA_OPTIONS if name in options})
    if "horizon" in options and whole_number(options["horizon"], "horizon") > (schema.window or np.inf):
        raise ValueError(f"The horizon cannot be longer than the window, {schema.window} steps.")
    return read_dataset(source, schema, **options)

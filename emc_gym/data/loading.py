"""Data sets by name, from files or from DataFrames."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import fields
from functools import lru_cache
from pathlib import Path
from typing import Any

from emc_gym.data.arrays import KEYWORDS, holds_arrays, read_arrays
from emc_gym.data.checks import whole_number
from emc_gym.data.dataset import Dataset
from emc_gym.data.errors import Option, OptionError, separated
from emc_gym.data.public import PUBLIC, public_arrays
from emc_gym.data.schema import Schema
from emc_gym.data.tasks import TASKS, Task, find_task, names_task

_TASK_OPTIONS = ("n_series", "length", "n_labels", "noise_channels", "seed")
_FOUND = ("left_out", "categories", "counted", "joined_by", "longest_gap", "numeric_times", "restarts", "label_names")
_ROLE_OPTIONS = ("labels", "label_columns", "static", "group", "ignore", "categorical")
_SCHEMA_OPTIONS = [field.name for field in fields(Schema) if field.name not in (*_FOUND, *_ROLE_OPTIONS, "axes")]
_TABLE_OPTIONS = (*_SCHEMA_OPTIONS, *_ROLE_OPTIONS, "horizon", "lead")
_ARRAY_OPTIONS = (*KEYWORDS, "labels", "axes", "split")
_LIST_OPTIONS = ("variables", "label_columns", "ignore", "missing", "columns", "sum", "static_columns", "categorical")


def load(source: Any, **options: Any) -> Dataset:
    """Load a data set by name, or read a user's own.

    Args:
        source: A generated task (`"evidence"`, `"cascade"`, `"cue"`, `"shared"`, `"chain"`), a `Task` of your own or
            its import path (`"my_module:MyTask"`); a public data set (`"har"`, `"extrasensory"`, `"icu"`, `"sepsis"`);
            a `.npz` file with the arrays `X` and `Y` and, optionally, any of `Dataset`'s keywords; a `.npy` file of
            `X`; or a table: a pandas, Polars or Arrow table, an array of records, a file of delimited text, which may
            be gzipped, a Parquet, xlsx or `.ts` file, or a folder or list of such files.
        **options: For a generated task: `n_series` (20,000), `length`, `n_labels`, `noise_channels` and
            `seed` (0). For arrays: `labels` (a `.npy` file), `axes` (`"NMT"` for aeon's order) and `Dataset`'s
            keywords, which replace the file's. For a table: those of docs/files.md, such as `labels`, `id` and `step`.
    """
    if isinstance(source, list | tuple) and len(source) == 1:
        (source,) = source
    if isinstance(source, Task) or names_task(source):
        _check_options(options, _TASK_OPTIONS, "a generated task")
        return _generate_named(source, **options) if source in list(TASKS) else _generate(source, **options)
    if isinstance(source, str) and source in PUBLIC:
        _check_options(options, KEYWORDS, "a public data set")
        data = Dataset(**(public_arrays(source) | options))
        data.schema = Schema()
        return data
    if isinstance(source, str | os.PathLike):
        path = Path(source).expanduser()
        if not path.exists():
            raise FileNotFoundError(f"{str(source)!r} is neither a file nor one of: {', '.join([*TASKS, *PUBLIC])}.")
        if holds_arrays(path):
            _check_options(options, _ARRAY_OPTIONS, "arrays")
            return _from_arrays(path, **options)
    _check_options(options, _TABLE_OPTIONS, "a table")
    return _from_table(source, **options)


def _check_options(options: dict[str, Any], known: Sequence[str], kind: str) -> None:
    unknown = [name for name in options if name not in known]
    if unknown:
        choices = separated(map(Option, known), ", ")
        raise OptionError("The option ", Option(unknown[0]), f" does not apply to {kind}; these do: ", *choices, ".")


def _generate(source: Task | str, n_series: int = 20_000, seed: int = 0, **sizes: int) -> Dataset:
    task = source if isinstance(source, Task) else find_task(source)
    return task.resized(**sizes).sample(n_series, seed)


_generate_named = lru_cache(maxsize=2)(_generate)


def _from_arrays(
    path: Path, labels: Any = None, axes: str = "NTM", split: str | None = None, **keywords: Any
) -> Dataset:
    schema = Schema(axes=axes, split=split)
    if labels is not None:
        if not isinstance(labels, str | os.PathLike) or not holds_arrays(Path(labels).expanduser()):
            raise ValueError(f"{path} holds arrays, so its labels must be a .npy file with a row for each series.")
        keywords = read_arrays(Path(labels).expanduser(), needed=("Y",)) | keywords
    needed = ("X",) if "Y" in keywords else ("X", "Y")
    arguments = read_arrays(path, axes, needed) | keywords
    if "Y" not in arguments:
        raise OptionError(
            f"{path} holds only readings. Give ", Option("labels"), ", a .npy file with a row for each series."
        )
    try:
        data = Dataset(**arguments)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    data.schema = schema
    return data


def _from_table(source: Any, **options: Any) -> Dataset:
    from emc_gym.data.tables.labelled import read_dataset  # It imports pandas.

    options = {name: value for name, value in options.items() if value is not None}
    for name in _LIST_OPTIONS:
        if name in options:
            options[name] = _as_texts(options[name])
    if "step" in options:
        options["step"] = str(options["step"])
    options["blank_is_no"] = bool(options.get("blank_is_no"))
    schema = Schema(**{name: value for name, value in options.items() if name in _SCHEMA_OPTIONS})
    if "horizon" in options:
        horizon = whole_number(options["horizon"], "horizon")
        if schema.window and horizon > schema.window:
            raise ValueError(f"The horizon cannot be longer than the window, {schema.window} steps.")
    others = {name: value for name, value in options.items() if name not in _SCHEMA_OPTIONS}
    return read_dataset(source, schema, **others)


def _as_texts(value: Any) -> tuple[str, ...]:
    """One value or several, as text."""
    if isinstance(value, Iterable) and not isinstance(value, str):
        return tuple(map(str, value))
    return (str(value),)

"""Labelled files and tables, read as a classifier's training data was."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from emc_gym import Dataset, load
from emc_gym.data import Schema
from emc_gym.data.arrays import holds_arrays
from emc_gym.data.frames import is_pandas
from emc_gym.data.schema import CHANGE
from emc_gym.data.tables.labelled import read_dataset
from emc_gym.data.tables.unlabelled import schema_for

_PATHS = (str, os.PathLike)


def names_files(source: Any) -> bool:
    several = isinstance(source, list | tuple) and len(source) > 0
    return all(isinstance(each, _PATHS) for each in (source if several else [source]))


def needs_reading(source: Any, options: dict[str, Any]) -> bool:
    """False for what `fit` and `score` take as it is."""
    if options and not (names_files(source) or is_pandas(source, "DataFrame")):
        raise ValueError(f"{min(options)}= says how a table is read, but these series are no table.")
    return names_files(source) or bool(options)


def read_labelled(
    source: Any, schema: Schema | None, features: tuple[str, ...], has_onsets: bool, dtype: np.dtype, **options: Any
) -> Dataset:
    """`options` are those of `load` that say where the labels are, and how the source is written."""
    options = {name: value for name, value in options.items() if value is not None}
    first = source[0] if isinstance(source, list | tuple) else source
    if isinstance(first, _PATHS) and holds_arrays(Path(first).expanduser()):
        return load(source, **({"axes": schema.axes} if schema else {}) | options)

    tables = {name: options.pop(name) for name in ("labels", "static", "group") if name in options}
    label_columns = options.pop("label_columns", ())
    events = {name: options.pop(name) for name in ("onset", "blank_is_no") if name in options}
    schema = replace(schema_for(schema, features, **options), **events, split=None)
    if has_onsets and schema.onset is None:  # It was fitted on arrays.
        schema = replace(schema, onset=CHANGE)
    return read_dataset(
        source,
        schema,
        settled=True,
        dtype=dtype,
        label_columns=[label_columns] if isinstance(label_columns, str) else label_columns,
        decimal=options.get("decimal"),
        dates=options.get("dates"),
        **tables,
    )

"""From the forms in which callers hold series to their readings end to end, without padding."""

from typing import Any

import numpy as np

from emc_gym.data.checks import numbers, one_per_series
from emc_gym.data.frames import as_pandas, is_pandas, names_of
from emc_gym.data.matching import key, positions


def end_to_end(X: Any, lengths: Any) -> tuple[np.ndarray, np.ndarray, list[str] | None]:
    """A copy of all readings `[sum of lengths, M]`, the lengths, and the variables' names if `X` has them."""
    names = None
    series: Any
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1):
        tables, names = _aligned([as_pandas(table) for table in X])
        series = [numbers(table, f"Series {i} of X") for i, table in enumerate(tables)]
    else:
        series = numbers(X, "X")
        if series.ndim != 3:
            raise ValueError(
                f"X must have shape [series, steps, variables], got {series.shape}. "
                "For a single variable, pass X[:, :, None]."
            )
    _check_shapes(series)

    available = np.array([len(values) for values in series])
    if lengths is not None:
        lengths = _checked_lengths(lengths, available)
    elif isinstance(series, np.ndarray) or (len(series) > 1 and np.ptp(available) == 0):
        # A rectangle cannot say where its series end, except by the NaN with which it was padded.
        lengths = np.array([_last_measured_step(values) for values in series])
    else:
        lengths = available
    readings = np.concatenate([values[:length] for values, length in zip(series, lengths, strict=True)])
    return np.ascontiguousarray(readings), lengths, names


def _aligned(tables: list[Any]) -> tuple[list[Any], list[str] | None]:
    """If each series is a table with named columns: the tables in the column order of the first, and its names."""
    if not tables or not all(is_pandas(table, "DataFrame") for table in tables):
        return tables, None
    columns = names_of(tables[0])
    if columns is None:
        return tables, None
    names = [str(column) for column in columns]
    if {"id", "time"} & {key(name) for name in names}:
        raise ValueError("A list of DataFrames may hold only variables. With id and time columns, pass one DataFrame.")
    return [table.iloc[:, positions(names, table.columns)] for table in tables], names


def _check_shapes(series: Any) -> None:
    if len(series) == 0:
        raise ValueError("X holds no series.")
    for i, values in enumerate(series):
        if values.ndim != 2 or values.size == 0:
            raise ValueError(f"Series {i} of X must have shape [steps, variables], at least 1 × 1, got {values.shape}.")
        if values.shape[1] != series[0].shape[1]:
            raise ValueError(f"Series {i} of X has {values.shape[1]} variables but series 0 has {series[0].shape[1]}.")


def _last_measured_step(values: np.ndarray) -> int:
    """Counted from 1. A series without any reading keeps one step."""
    first_variable = values[-1, 0]
    if first_variable == first_variable:  # Not NaN: the usual case, which needs no search.
        return len(values)
    measured = np.flatnonzero(~np.isnan(values).all(axis=1))
    return int(measured[-1]) + 1 if len(measured) else 1


def _checked_lengths(lengths: Any, available: np.ndarray) -> np.ndarray:
    given = one_per_series(numbers(lengths, "lengths"), "lengths", len(available))
    valid = (given >= 1) & (given <= available) & (given == np.floor(given))
    if not valid.all():
        i = valid.argmin()
        raise ValueError(f"lengths[{i}] is {given[i]:g}; it must be a whole number from 1 to {available[i]}.")
    return given.astype(np.int64)

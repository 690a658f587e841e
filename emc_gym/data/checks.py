"""Checks that turn a caller's arrays into clean ones, or say what is wrong with them."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np

_FREE_HORIZON = 100_000
_HORIZON_RATIO = 10
_FLOATS = np.dtype(np.float32), np.dtype(np.float64)


def whole_number(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(value)


def horizon_for(horizon: Any, lengths: np.ndarray, name: str = "horizon") -> int:
    """A caller's horizon for series of these lengths. Envs and rules keep numbers for every step, reached or not."""
    steps = whole_number(horizon, name)
    if steps > max(_FREE_HORIZON, _HORIZON_RATIO * lengths.max()):
        raise ValueError(
            f"{name} is {steps:,}, but the longest series has {lengths.max():,} steps. "
            f"A {name} above {_FREE_HORIZON:,} may be at most {_HORIZON_RATIO} times that."
        )
    return steps


def numbers(values: Any, name: str) -> np.ndarray:
    """`values` as float32 or float64, with masked entries, None and `pd.NA` as NaN. May share the caller's memory."""
    if type(values) is np.ndarray and values.dtype in _FLOATS:
        return values
    if hasattr(values, "toarray"):  # A sparse matrix.
        values = values.toarray()
    try:
        array = np.ma.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it has dtype {array.dtype}")
        if array.dtype == object:
            array = np.ma.where(is_missing(array), np.nan, array)
        dtype = np.float32 if np.can_cast(array.dtype, np.float32) else np.float64
        with np.errstate(over="ignore"):  # Overflow gives inf, which is reported with its position.
            return np.asarray(np.ma.filled(array.astype(dtype, copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def is_missing(values: np.ndarray) -> np.ndarray:
    """Where an array of any type holds NaN, None or `pd.NA`."""
    if values.dtype != object:
        return values != values
    import pandas as pd  # Slow to import, and arrays of objects are rare.

    return pd.isna(values)


def one_per_series(values: Any, name: str, n_series: int) -> np.ndarray:
    array = np.array(values)
    if array.shape != (n_series,):
        raise ValueError(f"X has {n_series} series but {name} has shape {array.shape}; give one per series.")
    return array


def label_matrix(Y: Any, n_series: int) -> np.ndarray:
    labels = numbers(Y, "Y")
    if labels.ndim == 1:
        labels = labels[:, None]
    if labels.ndim != 2 or labels.shape[1] == 0:
        raise ValueError(f"Y must have shape [series, labels] with at least one label, got {labels.shape}.")
    if len(labels) != n_series:
        raise ValueError(f"X has {n_series} series but Y has {len(labels)} rows.")
    invalid = (labels != 0) & (labels != 1) & ~np.isnan(labels)
    if invalid.any():
        i, label = np.argwhere(invalid)[0]
        raise ValueError(f"Y[{i}, {label}] is {labels[i, label]:g}; a label is 0, 1, or NaN for unknown.")
    return labels.astype(np.float32)


def onset_matrix(onsets: Any, Y: np.ndarray) -> np.ndarray:
    """`[N, L]`: a step for each positive label in `Y`, and NaN for the others."""
    steps = numbers(onsets, "onsets").astype(np.float64)
    if steps.ndim == 1:
        steps = steps[:, None]
    if steps.shape != Y.shape:
        raise ValueError(f"onsets has shape {steps.shape}, but needs a value for each series and label: {Y.shape}.")
    given = ~np.isnan(steps)
    is_step = np.isfinite(steps) & (steps >= 1) & (steps == np.floor(steps))
    faults = (
        (given & (Y != 1), "that label is not 1. Give NaN where there is no event"),
        (~given & (Y == 1), "that label is 1. Give the step of its event"),
        (given & ~is_step, "an onset is a whole number of steps, counted from 1"),
    )
    for invalid, reason in faults:
        if invalid.any():
            i, label = np.argwhere(invalid)[0]
            raise ValueError(f"onsets[{i}, {label}] is {steps[i, label]:g}, but {reason}.")
    return steps


def group_ids(groups: Any, n_series: int) -> np.ndarray:
    ids = one_per_series(groups, "groups", n_series)
    # Among strings, NumPy has made a NaN the string "nan", so look at what was given.
    missing = is_missing(np.array(groups, object) if ids.dtype.kind == "U" else ids)
    if missing.any():
        raise ValueError(f"groups[{missing.argmax()}] is missing; every series needs a group.")
    return ids.astype(str) if ids.dtype == object else ids


def column_names(names: Iterable[Any] | None, count: int, kind: str) -> tuple[str, ...]:
    if names is None:
        return tuple(f"{kind} {i}" for i in range(count))
    listed = [names] if isinstance(names, str) else list(names)
    given = tuple(np.array(listed).astype(str).tolist())
    if len(given) != count:
        raise ValueError(f"{kind}_names has {len(given)} names but the data has {count} {kind}s.")
    name, uses = Counter(given).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"{kind}_names holds {name!r} {uses} times; names must differ.")
    return given


def some_known_label(Y: np.ndarray, part: str) -> None:
    if np.isnan(Y).all():
        raise ValueError(f"Every {part} label is unknown (NaN), so there is nothing to learn from.")

"""Checks that turn a caller's arrays into clean ones, or say what is wrong with them."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np


class EndToEnd(NamedTuple):
    """Series that our readers have checked and laid out already, as `flat_readings` does."""

    readings: np.ndarray
    lengths: np.ndarray


def whole_number(value: Any, name: str, minimum: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be a whole number of at least {minimum}, got {value!r}.")
    return int(value)


def _numbers(values: Any, name: str) -> np.ndarray:
    """`values` as float32, with masked entries as NaN. May share the caller's memory."""
    if type(values) is np.ndarray and values.dtype == np.float32:
        return values
    try:
        array = np.ma.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it has dtype {array.dtype}")
        with np.errstate(over="ignore"):  # Overflow gives inf, which is reported with its position.
            return np.asarray(np.ma.filled(array.astype(np.float32, copy=False), np.nan))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers: {error}") from None


def one_per_series(values: Any, name: str, n_series: int) -> np.ndarray:
    array = np.array(values)
    if array.shape != (n_series,):
        raise ValueError(f"X has {n_series} series but {name} has shape {array.shape}; give one per series.")
    return array


def flat_readings(X: Any, lengths: Any) -> tuple[np.ndarray, np.ndarray]:
    """A copy of all series end to end, `[sum of lengths, M]`, and their lengths."""
    if isinstance(X, EndToEnd):
        return X
    if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.dtype == object and X.ndim == 1):
        series: Any = [_numbers(values, f"Series {i} of X") for i, values in enumerate(X)]
    else:
        series = _numbers(X, "X")
        if series.ndim != 3:
            raise ValueError(
                f"X must have shape [series, steps, variables], got {series.shape}. "
                "For a single variable, pass X[:, :, None]."
            )
    if len(series) == 0:
        raise ValueError("X holds no series.")
    for i, values in enumerate(series):
        if values.ndim != 2 or values.size == 0:
            raise ValueError(f"Series {i} of X must have shape [steps, variables], at least 1 × 1, got {values.shape}.")
        if values.shape[1] != series[0].shape[1]:
            raise ValueError(f"Series {i} of X has {values.shape[1]} variables but series 0 has {series[0].shape[1]}.")

    available = np.array([len(values) for values in series])
    lengths = available if lengths is None else _lengths(lengths, available)
    readings = np.concatenate([values[:length] for values, length in zip(series, lengths, strict=True)])
    if np.isinf(readings).any():
        row, variable = np.argwhere(np.isinf(readings))[0]
        i = np.searchsorted(lengths.cumsum(), row, side="right")
        raise ValueError(
            f"X[{i}][{row - lengths[:i].sum()}, {variable}] is infinite or too large for float32. "
            "Use NaN for a reading that was not measured."
        )
    return np.ascontiguousarray(readings), lengths


def _lengths(lengths: Any, available: np.ndarray) -> np.ndarray:
    given = one_per_series(_numbers(lengths, "lengths"), "lengths", len(available))
    valid = (given >= 1) & (given <= available) & (given == np.floor(given))
    if not valid.all():
        i = valid.argmin()
        raise ValueError(f"lengths[{i}] is {given[i]:g}; it must be a whole number from 1 to {available[i]}.")
    return given.astype(np.int64)


def label_matrix(Y: Any, n_series: int) -> np.ndarray:
    labels = _numbers(Y, "Y").copy()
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
    return labels


def group_ids(groups: Any, n_series: int) -> np.ndarray:
    ids = one_per_series(groups, "groups", n_series)
    for i, group in enumerate(groups):
        if group is None or group != group:
            raise ValueError(f"groups[{i}] is missing; every series needs a group.")
    return ids.astype(str) if ids.dtype == object else ids


def column_names(names: Iterable[Any] | None, count: int, kind: str) -> tuple[str, ...]:
    if names is None:
        return tuple(f"{kind} {i}" for i in range(count))
    given = tuple(np.array([names] if isinstance(names, str) else list(names)).astype(str).tolist())
    if len(given) != count:
        raise ValueError(f"{kind}_names has {len(given)} names but the data has {count} {kind}s.")
    name, uses = Counter(given).most_common(1)[0]
    if uses > 1:
        raise ValueError(f"{kind}_names holds {name!r} {uses} times; names must differ.")
    return given


def some_known_label(Y: np.ndarray, part: str) -> None:
    if np.isnan(Y).all():
        raise ValueError(f"Every {part} label is unknown (NaN), so there is nothing to learn from.")

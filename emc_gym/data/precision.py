"""Readings are float32, unless that would round away how they change."""

import numpy as np

# As shares of a reading's size. Float32 blurs a change below the first, and one below the second is mere rounding.
_BLURRED = 2.0**-16
_ROUNDING = 2.0**-46
_FIRST_ROWS = 100_000
_ENOUGH_CHANGES = 100
_LARGEST = np.finfo(np.float32).max


def narrowed(readings: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
    """`readings [rows, M]` as `dtype`; by default as float32, or float64 if a variable needs it.

    Either way, one that is too large for float32 becomes infinite.
    """
    if dtype is None:
        needs_more = readings.dtype != np.float32 and any(map(_changes_finely, readings.T))
        dtype = np.dtype(np.float64 if needs_more else np.float32)
    if dtype == np.float64:
        return np.where(np.abs(readings) > _LARGEST, np.inf, np.ascontiguousarray(readings, dtype))
    if readings.dtype == dtype:
        return np.ascontiguousarray(readings)
    with np.errstate(over="ignore"):
        return readings.astype(dtype, order="C")


def _changes_finely(values: np.ndarray) -> bool:
    """Would float32 blur most changes from one reading to the next, as it does those of a counter near 1e9?"""
    real, coarse = _count_changes(values[:_FIRST_ROWS])
    if real < _ENOUGH_CHANGES and len(values) > _FIRST_ROWS:
        real, coarse = _count_changes(values)
    return real > 2 * coarse


def _count_changes(values: np.ndarray) -> tuple[int, int]:
    """Those that are more than rounding, and those that float32 keeps."""
    values = values[np.abs(values) <= _LARGEST]
    change = np.abs(np.diff(values))
    size = np.abs(values[1:])
    return int(np.count_nonzero(change > _ROUNDING * size)), int(np.count_nonzero(change > _BLURRED * size))

"""Mutually exclusive classes, as labels of which exactly one is true."""

from typing import Any

import numpy as np

from emc_gym.data.checks import is_missing

_MOST_CLASSES = 2000


def is_flat(y: Any) -> bool:
    """Is it one value for each series, not a row of labels?"""
    return y is not None and len(getattr(y, "shape", None) or np.shape(np.asarray(y, object))) == 1


def classes_of(y: Any) -> np.ndarray:
    """The distinct values of a 1-D `y`, sorted. One that holds only 0 or only 1 has both."""
    values = np.asarray(y, object)
    known = values[~is_missing(values)].tolist()
    if len({isinstance(value, str) for value in known}) > 1:
        raise ValueError("y mixes text and numbers. Classes must be all the one or all the other.")
    found = np.unique(np.array(known))
    if found.dtype == bool:
        return np.array([False, True])
    if set(found.tolist()) <= {0, 1}:
        return np.array([0, 1])
    if found.dtype.kind == "f" and not (np.isfinite(found) & (found == np.floor(found))).all():
        raise ValueError("Unknown label type: y is continuous, but a class is a whole number or a name.")
    if not 2 <= len(found) <= _MOST_CLASSES:
        count = "one class" if len(found) == 1 else f"{len(found):,} classes"
        raise ValueError(f"y holds {count}, but it needs from 2 to {_MOST_CLASSES:,}.")
    return found


def one_hot(y: Any, classes: np.ndarray) -> np.ndarray:
    """`[N, K]`. A missing value's row is NaN, and that of a value that is none of the `classes` is all 0."""
    values = np.asarray(y, object)
    missing = is_missing(values)
    position = {value: k for k, value in enumerate(classes.tolist())}
    codes = np.full(len(values), -1)
    codes[~missing] = [position.get(value, -1) for value in values[~missing]]
    return np.where(missing[:, None], np.nan, codes[:, None] == np.arange(len(classes))).astype(np.float32)

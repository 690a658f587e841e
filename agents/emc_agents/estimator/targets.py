"""scikit-learn's conventions for a 1-D `y`: two classes of any type, and answers without a label axis."""

from typing import Any

import numpy as np

from emc_gym.data.checks import is_missing
from emc_gym.data.frames import is_pandas
from emc_gym.data.matching import listing


def binary_classes(y: Any) -> np.ndarray | None:
    """The two classes of a 1-D `y`, the second being "yes". None for a matrix of labels, or no `y`."""
    if y is None or len(getattr(y, "shape", None) or np.shape(np.asarray(y, object))) != 1:
        return None
    values = np.asarray(y)
    found = np.unique(np.array(values[~is_missing(values)].tolist()))
    if found.dtype == bool:
        return np.array([False, True])
    if set(found.tolist()) <= {0, 1}:
        return np.array([0, 1])
    if len(found) != 2:
        raise ValueError(
            f"A 1-D y must hold two classes, but it holds {listing(found)}. Give one column of 0 and 1 for each label."
        )
    return found


def encoded(y: Any, classes: np.ndarray | None) -> Any:
    """A 1-D `y` of those classes as 0, 1 and NaN. A pandas Series keeps its index."""
    if classes is None or classes.tolist() == [0, 1] or np.ndim(y) != 1:
        return y
    values = np.asarray(y, object)
    known = ~is_missing(values)
    strange = set(values[known]) - set(classes.tolist())
    if strange:
        raise ValueError(f"y holds {listing(strange)}, but the classes are {listing(classes)}.")
    codes = np.full(len(values), np.nan)
    codes[known] = values[known] == classes[1]
    return type(y)(codes, y.index, name=y.name) if is_pandas(y, "Series") else codes

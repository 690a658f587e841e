"""Finds series that are copies of one another. Held out, a copy would pass for a new series."""

from collections import Counter
from hashlib import blake2b

import numpy as np

from emc_gym.data.series import Series

_COMMON = 0.2


def copy_units(series: Series) -> np.ndarray:
    """`[N]`, counted from 0 in order of appearance: the same for copies, and different otherwise.

    Where readings take few values, series also repeat by chance, and new ones will repeat them too. Those are left
    apart. They are told by their first half, which other series share, or by making up much of the data.
    """
    halves = []
    wholes = []
    for i in range(len(series)):
        values = np.ascontiguousarray(series.series(i)).ravel()
        middle = len(values) // 2
        digest = blake2b(values[:middle].data, digest_size=16)
        halves.append(digest.digest())
        digest.update(values[middle:].data)
        wholes.append(digest.digest())
    continuations = Counter(half for half, _ in set(zip(halves, wholes, strict=True)))
    repeats = Counter(wholes)
    unit: dict[object, int] = {}
    units = []
    for i, (half, whole) in enumerate(zip(halves, wholes, strict=True)):
        by_chance = continuations[half] > 1 or repeats[whole] > _COMMON * len(series)
        units.append(unit.setdefault(i if by_chance else whole, len(unit)))
    return np.array(units)

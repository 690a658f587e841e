"""The one way in which series are held out: for testing, validating, certifying and cross-fitting."""

from collections.abc import Sequence

import numpy as np

from emc_gym.data.checks import whole_number


def units(n_series: int, groups: np.ndarray | None) -> np.ndarray:
    """Each series' unit, counted from 0: its group, or else itself. No split parts a unit."""
    return np.arange(n_series) if groups is None else np.unique(groups, return_inverse=True)[1]


def partition(n_series: int, groups: np.ndarray | None, cuts: Sequence[float], seed: int) -> list[np.ndarray]:
    """Shuffle the units, and cut as near as they allow to the rising shares `cuts`. No part is empty.

    Returns:
        The indices of each part's series.
    """
    unit = units(n_series, groups)
    sizes = np.bincount(unit)
    if len(sizes) <= len(cuts):
        kind = "series" if groups is None else "groups"
        raise ValueError(f"A split needs at least {len(cuts) + 1} {kind}, got {len(sizes)}.")
    order = np.random.default_rng(whole_number(seed, "seed", 0)).permutation(len(sizes))
    return _cut(unit, order, cuts)


def partition_in_time(begins: np.ndarray, cuts: Sequence[float]) -> list[np.ndarray]:
    """As `partition`, but each part's series begin after those of the part before. `begins [N]` has their times."""
    if len(begins) <= len(cuts):
        raise ValueError(f"A split needs at least {len(cuts) + 1} series, got {len(begins)}.")
    unit = units(len(begins), begins)
    if unit.max() < len(cuts):  # Too few different times, so series that begin together must be parted.
        unit = np.argsort(np.argsort(begins, kind="stable"))
    return _cut(unit, np.arange(unit.max() + 1), cuts)


def _cut(unit: np.ndarray, order: np.ndarray, cuts: Sequence[float]) -> list[np.ndarray]:
    ends = np.bincount(unit)[order].cumsum()
    boundaries = []
    last = -1  # The place in `order` of the previous part's last unit.
    for i, cut in enumerate(cuts):
        nearest = np.abs(ends - int(cut * len(unit))).argmin()
        later_parts = len(cuts) - i
        last = np.clip(nearest, last + 1, len(order) - 1 - later_parts)
        boundaries.append(ends[last])
    place_of_unit = np.argsort(order)
    return np.split(np.argsort(place_of_unit[unit], kind="stable"), boundaries)


def folds(n_series: int, groups: np.ndarray | None, count: int, seed: int) -> np.ndarray:
    """Each series' fold, `[N]`: one of `count` near-equal ones, or fewer if there are fewer units. At least 2."""
    n_units = units(n_series, groups).max() + 1
    count = max(min(count, n_units), 2)
    cuts = [k / count for k in range(1, count)]
    fold = np.empty(n_series, int)
    for k, series in enumerate(partition(n_series, groups, cuts, seed)):
        fold[series] = k
    return fold

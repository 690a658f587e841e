"""95% intervals of shares and of AUCs. Series of one group may be alike, so they count for less than separate ones."""

import math
from typing import NamedTuple

import numpy as np

_UPPER_QUANTILE = 0.975
_Z = 1.959963984540054  # The normal distribution's quantile there.


class Estimate(NamedTuple):
    """A value and its interval. Each is NaN where there is too little to tell."""

    value: float = np.nan
    low: float = np.nan
    high: float = np.nan


def share(successes: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """The mean of booleans, with Wilson's interval. With `groups`, its count is Korn and Graubard's effective one."""
    count = len(successes)
    if not count:
        return Estimate()
    value = float(np.mean(successes))
    if groups is None:
        return _wilson(value, count)
    variance, n_groups = _variance((successes - value) / count, groups)
    effective = value * (1 - value) / variance * _caution(n_groups) if variance else n_groups
    return _wilson(value, float(np.clip(effective, n_groups, count)))


def auc(is_positive: np.ndarray, scores: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """With Wilson's interval at DeLong's variance, or at Obuchowski's for `groups`, so that it stays within 0 to 1."""
    positives = scores[is_positive]
    negatives = scores[~is_positive]
    if not len(positives) or not len(negatives):
        return Estimate()
    # The share of the other class that each series is rightly ranked against.
    wins = np.empty(len(scores))
    wins[is_positive] = _share_below(positives, negatives)
    wins[~is_positive] = 1 - _share_below(negatives, positives)
    value = float(wins[is_positive].mean())
    units = np.arange(len(scores)) if groups is None else groups
    variance, _ = _variance((wins - value) / np.where(is_positive, len(positives), len(negatives)), units)
    fewest = min(len(np.unique(units[is_positive])), len(np.unique(units[~is_positive])))
    effective = value * (1 - value) / variance * _caution(fewest) if variance else fewest
    return _wilson(value, max(effective, fewest))


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Ties count half."""
    ordered = np.sort(others)
    return (ordered.searchsorted(values, "left") + ordered.searchsorted(values, "right")) / (2 * len(others))


def _variance(influences: np.ndarray, groups: np.ndarray) -> tuple[float, int]:
    """Of an estimate, from what each series adds to its error; and the number of groups."""
    sums = np.bincount(np.unique(groups, return_inverse=True)[1], influences)
    count = len(sums)
    return (float(sums @ sums) * count / (count - 1) if count > 1 else 0.0), count


def _caution(count: int) -> float:
    """A variance from few units is itself in doubt, which Student's quantile allows for."""
    from scipy.special import stdtrit  # Slow to import, and only scoring needs it.

    return float(_Z / stdtrit(count - 1, _UPPER_QUANTILE)) ** 2 if count > 1 else 0.0


def _wilson(value: float, count: float) -> Estimate:
    weight = _Z**2 / count
    middle = (value + weight / 2) / (1 + weight)
    margin = math.sqrt(weight * value * (1 - value) + weight**2 / 4) / (1 + weight)
    return Estimate(value, min(max(middle - margin, 0.0), value), max(min(middle + margin, 1.0), value))

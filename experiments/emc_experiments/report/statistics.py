"""Statistics over seeds, after Agarwal et al. (2021). Lower values are better, and intervals are 95%."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import stats

from emc_experiments.tables import number
from emc_gym import intervals

_CONFIDENCE = 0.95
_RESAMPLES = 2000
_QUARTILE = 0.25


class Estimate(intervals.Estimate):
    """One that can be written in a table. With one seed the interval is NaN, and with none the value too."""

    def text(self, digits: int) -> str:
        value, low, high = (number(each, f".{digits}f") for each in self)
        return value if np.isnan(self.low) else f"{value} [{low}, {high}]"

    def change_text(self) -> str:
        """For a difference with a symmetric interval: its sign, its size and the interval's half-width."""
        return f"{number(self.value, '+.3f')} ± {number(self.high - self.value, '.3f')}"


def bootstrap(values: np.ndarray, statistic: Callable[..., float], vectorized: bool = False) -> Estimate:
    """`statistic(values)`, with a percentile bootstrap interval that is the same on every call."""
    value = float(statistic(values))
    if len(values) < 2:
        return Estimate(value)
    result = stats.bootstrap(
        (values,),
        statistic,
        vectorized=vectorized,
        n_resamples=_RESAMPLES,
        confidence_level=_CONFIDENCE,
        method="percentile",
        random_state=np.random.default_rng(0),
    )
    return Estimate(value, *result.confidence_interval)


def interquartile_mean(values: np.ndarray) -> Estimate:
    """The mean of the middle half, with a bootstrap interval."""
    return bootstrap(values, partial(stats.trim_mean, proportiontocut=_QUARTILE), vectorized=True)


def mean(values: np.ndarray) -> Estimate:
    """With Student's interval, which stays honest with a handful of seeds, where a bootstrap's is too narrow."""
    if len(values) == 0:
        return Estimate()
    value = float(values.mean())
    if len(values) == 1:
        return Estimate(value)
    # Scaled here, because SciPy gives NaN for a scale of 0, which equal values have.
    _, t = stats.t.interval(_CONFIDENCE, df=len(values) - 1)
    margin = t * values.std(ddof=1) / math.sqrt(len(values))
    return Estimate(value, value - margin, value + margin)


def probability_of_improvement(differences: np.ndarray) -> Estimate:
    """The share of paired `differences` below 0, ties counting half, with Wilson's interval."""
    count = len(differences)
    if count == 0:
        return Estimate()
    wins = np.count_nonzero(differences < 0) + np.count_nonzero(differences == 0) / 2
    # The interval is for whole counts, so half a win is rounded outwards at each end.
    low = stats.binomtest(math.floor(wins), count).proportion_ci(_CONFIDENCE, method="wilson").low
    high = stats.binomtest(math.ceil(wins), count).proportion_ci(_CONFIDENCE, method="wilson").high
    return Estimate(wins / count, low, high)


def frontier_area(earliness: np.ndarray, error: np.ndarray, low: float, high: float) -> float:
    """The mean error from earliness `low` to `high` along the line through the points, which is level beyond them."""
    order = np.argsort(earliness)
    corners = np.unique([low, high, *np.clip(earliness, low, high)])
    heights = np.interp(corners, earliness[order], error[order])
    return float(np.trapezoid(heights, corners) / (high - low))

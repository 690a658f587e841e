"""Statistics over seeds, after Agarwal et al. (2021). Lower values are better, and intervals are 95%."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

RESAMPLES = 2000


class Estimate(NamedTuple):
    """The interval is NaN if there is only one seed."""

    value: float
    low: float = np.nan
    high: float = np.nan

    def text(self, digits: int = 3) -> str:
        if np.isnan(self.value):
            return "–"
        value, low, high = (f"{number:.{digits}f}" for number in self)
        return value if np.isnan(self.low) else f"{value} [{low}, {high}]"


def resampled(count: int) -> np.ndarray:
    """Bootstrap samples of `count` seeds, `[resamples, count]`. They are the same on every call."""
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))


def with_interval(value: float, resamples: np.ndarray) -> Estimate:
    return Estimate(float(value), *np.quantile(resamples, [0.025, 0.975]).tolist())


def interquartile_mean(values: np.ndarray) -> Estimate:
    """The mean of the middle half, with a percentile bootstrap interval."""
    value = float(stats.trim_mean(values, 0.25))
    if len(values) == 1:
        return Estimate(value)
    return with_interval(value, stats.trim_mean(values[resampled(len(values))], 0.25, axis=1))


def mean(values: np.ndarray) -> Estimate:
    """With Student's interval, which stays honest with a handful of seeds, where a bootstrap's is too narrow."""
    if len(values) < 2:
        return Estimate(float(values[0]) if len(values) else np.nan)
    margin = stats.t.ppf(0.975, len(values) - 1) * values.std(ddof=1) / len(values) ** 0.5
    return Estimate(float(values.mean()), values.mean() - margin, values.mean() + margin)


def probability_of_improvement(differences: np.ndarray) -> Estimate:
    """The share of paired `differences` below 0, ties counting half, with Wilson's interval."""
    if not (count := len(differences)):
        return Estimate(np.nan)
    share, z = float(np.mean(1 - np.sign(differences)) / 2), stats.norm.ppf(0.975)
    centre, margin = share + z**2 / (2 * count), z * (share * (1 - share) / count + z**2 / (2 * count) ** 2) ** 0.5
    return Estimate(share, *np.clip(np.array([centre - margin, centre + margin]) / (1 + z**2 / count), 0, 1))


def frontier_area(earliness: Sequence[float], error: Sequence[float], low: float, high: float) -> float:
    """The mean error from earliness `low` to `high` along the line through the points, which is level beyond them."""
    order = np.argsort(earliness)
    x = np.unique([low, high, *np.clip(earliness, low, high)])
    return float(np.trapezoid(np.interp(x, np.take(earliness, order), np.take(error, order)), x) / (high - low))

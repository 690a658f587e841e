"""Input scaling that heavy tails and outliers cannot upset."""

from dataclasses import dataclass

import numpy as np

from emc_gym.data import Dataset
from emc_gym.saving.fields import Floats, require_shape

_SAMPLE_ROWS = 100_000
_SPAN_QUANTILE = 0.1  # The span is that of the middle 80% of the training readings.
_UNITS_IN_SPAN = 5.0
# An outlier is further from the median than this many spans, and this many times as far as the tails begin.
_OUTLIER_SPANS = 10.0
_OUTLIER_TAILS = 3.0
_TAIL_QUANTILE = 0.025


@dataclass(frozen=True, eq=False)
class RobustScaler:
    """Centres each variable on its median and divides by its spread: linear near the centre, logarithmic beyond.

    Attributes:
        has_gaps: Whether any training reading is missing.
        centre, gain: `[M]`.
        limit: `[M]`, the scaled size beyond which a reading is an outlier.
    """

    has_gaps: bool
    centre: Floats
    gain: Floats
    limit: Floats

    @classmethod
    def fit(cls, train: Dataset) -> "RobustScaler":
        rows = train.rows(train.horizon)
        sample = train.readings[np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLE_ROWS), replace=False)]
        centre, gain, limit = np.array([_centre_gain_and_limit(values) for values in sample.T]).T
        return cls(bool(np.isnan(sample).any()), centre, gain, limit)

    def check_loaded(self) -> None:
        for values in (self.centre, self.gain, self.limit):
            require_shape(values, len(self.centre))

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scaled readings `[B, M]`, with outliers at the limit and NaN kept; and a mask of those that are neither."""
        scaled = (x - self.centre) * self.gain
        inlier = np.abs(scaled) <= self.limit
        return np.arcsinh(np.minimum(np.maximum(scaled, -self.limit), self.limit)) / 2, inlier


def _centre_gain_and_limit(values: np.ndarray) -> tuple[float, float, float]:
    measured = values[~np.isnan(values)].astype(np.float64)
    if len(measured) == 0 or measured.min() == measured.max():
        return 0.0, 0.0, 1.0  # Training says nothing about a variable that never varied, so it is always read as 0.
    quantiles = [_TAIL_QUANTILE, _SPAN_QUANTILE, 0.5, 1 - _SPAN_QUANTILE, 1 - _TAIL_QUANTILE]
    lowest, low, centre, high, highest = np.quantile(measured, quantiles)
    span = high - low
    if span == 0:  # Where nothing else varies, the rare events set the scale.
        span = np.median(np.abs(measured[measured != centre] - centre))
    reach = max(_OUTLIER_SPANS * span, _OUTLIER_TAILS * max(centre - lowest, highest - centre))
    gain = _UNITS_IN_SPAN / span
    return centre, gain, reach * gain

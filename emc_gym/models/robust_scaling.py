"""Input scaling that heavy tails and wild readings cannot upset."""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.storage import storable

_SAMPLE_ROWS = 100_000
_WILD, _TAIL, _TAIL_ROOM = 10.0, 0.025, 3.0
_UNITS_IN_SPAN = 5.0


@storable("robust-scaler")
class RobustScaler:
    """Centres each variable on its median and divides by its spread: linear near the centre, logarithmic beyond.

    A reading is wild if it is further from the median than 10 times the span of the middle 80% of the training
    readings, and 3 times as far as the middle 95% reach.

    Attributes:
        has_gaps: Whether any training reading is missing.
    """

    def __init__(self, train: Dataset) -> None:
        rows = train.rows(train.horizon)
        sample = train.readings[np.random.default_rng(0).choice(rows, min(len(rows), _SAMPLE_ROWS), replace=False)]
        self.has_gaps = bool(np.isnan(sample).any())
        self.centre, self.gain, self.limit = np.array([_centre_gain_and_limit(values) for values in sample.T]).T

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Scaled readings `[B, M]`, with wild ones at the limit and NaN kept; and a mask of those that are neither."""
        scaled = (x - self.centre) * self.gain
        tame = np.abs(scaled) <= self.limit
        return np.arcsinh(np.minimum(np.maximum(scaled, -self.limit), self.limit)) / 2, tame


def _centre_gain_and_limit(values: np.ndarray) -> tuple[float, float, float]:
    measured = values[~np.isnan(values)].astype(np.float64)
    if len(measured) == 0 or measured.min() == measured.max():
        return 0.0, 0.0, 1.0  # Training says nothing about a variable that never varied, so it is always read as 0.
    lowest, low, centre, high, highest = np.quantile(measured, [_TAIL, 0.1, 0.5, 0.9, 1 - _TAIL])
    # Where nothing else varies, the rare events set the scale.
    span = high - low or np.median(np.abs(measured[measured != centre] - centre))
    reach = max(_WILD * span, _TAIL_ROOM * max(centre - lowest, highest - centre))
    return centre, _UNITS_IN_SPAN / span, reach * _UNITS_IN_SPAN / span

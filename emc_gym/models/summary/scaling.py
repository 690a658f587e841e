"""Input scaling that heavy tails and outliers cannot upset."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.sampling import sample_variables
from emc_gym.saving.fields import Floats, require, require_shape

_SPAN_QUANTILE = 0.1  # The span is that of the middle 80% of the training readings.
_UNITS_IN_SPAN = 5.0
# An outlier is further from the median than this many spans, and this many times as far as the tails begin.
_OUTLIER_SPANS = 10.0
_OUTLIER_TAILS = 3.0
_TAIL_QUANTILE = 0.025


@dataclass(frozen=True, eq=False)
class RobustScaler:
    """Centres each variable on its median and divides by its spread.

    Attributes:
        centre, gain: `[M]`.
        limit: `[M]`, the scaled size beyond which a reading is an outlier.
    """

    centre: Floats
    gain: Floats
    limit: Floats

    @classmethod
    def fit(cls, train: Dataset) -> "RobustScaler":
        return cls(*np.array([_centre_gain_and_limit(sample.values) for sample in sample_variables(train)]).T)

    def check_loaded(self) -> None:
        for values in (self.centre, self.gain, self.limit):
            require_shape(values, len(self.centre))
        require((self.limit > 0).all(), "a scaler's limit is out of range")

    @cached_property
    def table(self) -> np.ndarray:
        """`[3, M]`, the three attributes as kernels take them."""
        return np.array([self.centre, self.gain, self.limit], float)


def _centre_gain_and_limit(measured: np.ndarray) -> tuple[float, float, float]:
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

"""Input scaling, learnt from training series."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.sampling import sample_variables
from emc_gym.saving.fields import Floats, require_shape

_LIMIT = 5.0  # Scaled readings are clipped here, so that one outlier cannot saturate the network.
_TRIMMED_TAIL = 0.005
_LEAST_SPREAD = 1e-30


@dataclass(eq=False)
class Scaler:
    """Standardises each variable, and puts 0 where a reading is missing.

    Attributes:
        flags_missing: Whether a 0/1 "was measured" input follows for each variable.
        low, high: `[M, 1]`, where raw readings are clipped.
        centre, gain: `[M, 1]`.
    """

    flags_missing: bool
    low: Floats
    high: Floats
    centre: Floats
    gain: Floats

    @classmethod
    def fit(cls, train: Dataset) -> "Scaler":
        samples = list(sample_variables(train))
        centre, spread = np.array([_centre_and_spread(sample.values) for sample in samples]).T
        column = partial(_column, dtype=train.readings.dtype)
        # Training says nothing about a variable that never varied, so it is always read as 0.
        varies = spread > _LEAST_SPREAD
        return cls(
            flags_missing=any(sample.has_gaps for sample in samples),
            low=column(centre - _LIMIT * spread),
            high=column(centre + _LIMIT * spread),
            centre=column(centre),
            gain=column(varies / np.where(varies, spread, 1)),
        )

    def check_loaded(self) -> None:
        for column in (self.low, self.high, self.centre, self.gain):
            require_shape(column, len(self.gain), 1)

    @property
    def width(self) -> int:
        return len(self.gain) * (2 if self.flags_missing else 1)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Raw readings `[M, B]` to inputs `[width, B]`."""
        scaled = np.maximum(x, self.low, order="C")
        np.minimum(scaled, self.high, out=scaled)
        scaled -= self.centre
        scaled *= self.gain
        scaled = scaled.astype(np.float32, copy=False)
        missing = np.isnan(scaled)
        scaled[missing] = 0
        return np.concatenate((scaled, ~missing)) if self.flags_missing else scaled


def _column(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    largest = np.finfo(np.float32).max
    return values.clip(-largest, largest).astype(dtype)[:, None]


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation with both tails pulled in."""
    measured = np.sort(values)
    if len(measured) == 0:
        return 0.0, 0.0
    tail = int(_TRIMMED_TAIL * len(measured))
    low, high = measured[tail], measured[-tail - 1]
    # A rare event lives in the tails: where nothing else varies, they stay.
    trimmed = measured.clip(low, high) if low < high else measured
    return trimmed.mean(), trimmed.std()

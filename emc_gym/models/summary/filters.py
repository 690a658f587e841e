"""The shape of a variable's recent past, at several time scales."""

from dataclasses import dataclass

import numpy as np

from emc_gym.data import Dataset
from emc_gym.saving.fields import Floats, Positive, require

_MAX_CHANNELS = 96  # Over all variables.
# Series longer than this get two scales anyway, unless they have more variables than that.
_LONG_SERIES = 64
_MANY_VARIABLES = 128
_FEW_SCALES = 2
_SHORTEST_SCALE = 2
# The longest scale is this share of a series, or the second where the scales are few.
_LONGEST_SCALE = 1 / 4
_LONGEST_OF_FEW = 1 / 16


@dataclass(frozen=True, eq=False)
class FilterBank:
    """Differences of moving averages, each slower than the last, and the logarithm of their recent size.

    A level tells little about a waveform or a gesture; these tell its slope, shape and frequency.

    Attributes:
        scales: `[S, 1]`, each average's span in steps.
        energy_span: A band's size is averaged over this many times its scale.
        energy_floor: Sizes below this count for little.
    """

    scales: Floats
    energy_span: Positive = 4.0
    energy_floor: Positive = 0.01

    @classmethod
    def fit(cls, train: Dataset) -> "FilterBank | None":
        """The fewer the variables and the longer the series, the more scales there are. None if there are none."""
        length = float(np.median(train.last_steps(train.horizon)))
        affordable = (_MAX_CHANNELS // train.n_features - 1) // 2  # A variable is one channel, and a scale two.
        if length > _LONG_SERIES and train.n_features <= _MANY_VARIABLES:
            affordable = max(affordable, _FEW_SCALES)
        count = min(int(np.log2(length)) - 1, affordable)
        if count < 1:
            return None
        longest = length * (_LONGEST_SCALE if count > _FEW_SCALES else _LONGEST_OF_FEW)
        return cls(np.geomspace(_SHORTEST_SCALE, max(longest, _SHORTEST_SCALE), count)[:, None])

    def check_loaded(self) -> None:
        require(self.scales.shape[1:] == (1,) and (self.scales >= 1).all(), "a filter's scales are out of range")

    def update(self, value: np.ndarray, weight: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """The channels `[B, 2 · scales, M]` after `value [B, 1, M]`. `memory` has that shape and changes in place.

        `weight` is 1 / the readings so far, which starts an average at its first reading; or 0 for no reading.
        """
        average = memory[:, : len(self.scales)]
        energy = memory[:, len(self.scales) :]
        average += (value - average) * np.maximum(weight, (weight > 0) / self.scales)
        bands = np.concatenate((value, average[:, :-1]), axis=1) - average
        energy += (np.abs(bands) - energy) * np.maximum(weight, (weight > 0) / (self.energy_span * self.scales))
        return np.concatenate((bands, np.log1p(energy / self.energy_floor)), axis=1)

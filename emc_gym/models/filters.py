"""The shape of a variable's recent past, at several time scales."""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.storage import storable

_CHANNELS, _LONG, _WIDE = 96, 64, 128
_ENERGY_SPAN, _ENERGY_FLOOR = 4, 0.01


@storable("filter-bank")
class FilterBank:
    """Differences of moving averages, each slower than the last, and the logarithm of their recent size.

    A level tells little about a waveform or a gesture; these tell its slope, shape and frequency.
    The fewer the variables and the longer the series, the more `scales` there are.
    """

    def __init__(self, train: Dataset) -> None:
        length = float(np.median(train.last_steps(train.horizon)))
        affordable = max((_CHANNELS // train.n_features - 1) // 2, 2 * (length > _LONG and train.n_features <= _WIDE))
        count = min(max(int(np.log2(length)) - 1, 0), affordable)
        self.scales = np.geomspace(2, max(length / (4 if count > 2 else 16), 2), count)[:, None]

    def update(self, value: np.ndarray, weight: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """The channels `[B, 2 · scales, M]` after `value [B, 1, M]`. `memory` has that shape and changes in place.

        `weight` is 1 / the readings so far, which starts an average at its first reading; or 0 for no reading.
        """
        average, energy = memory[:, : len(self.scales)], memory[:, len(self.scales) :]
        average += (value - average) * np.maximum(weight, (weight > 0) / self.scales)
        bands = np.concatenate((value, average[:, :-1]), axis=1) - average
        energy += (np.abs(bands) - energy) * np.maximum(weight, (weight > 0) / (_ENERGY_SPAN * self.scales))
        return np.concatenate((bands, np.log1p(energy / _ENERGY_FLOOR)), axis=1)

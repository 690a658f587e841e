"""Input scaling, learnt from training series."""

import numpy as np

from emc_gym.data import Dataset
from emc_gym.storage import storable

_LIMIT = 5.0  # Scaled readings are clipped here, so that one outlier cannot saturate the network.
_TAIL = 0.005
_SAMPLE_ROWS = 100_000


@storable("scaler")
class Scaler:
    """Standardise each variable and put 0 where a reading is missing.

    If the training series have missing readings, a 0/1 "was measured" input per variable follows.
    """

    def __init__(self, train: Dataset) -> None:
        rows = train.rows(train.horizon)
        if len(rows) > _SAMPLE_ROWS:
            rows = np.random.default_rng(0).choice(rows, _SAMPLE_ROWS, replace=False)
        variables = train.readings[rows].T
        self.flags_missing = bool(np.isnan(variables).any())
        self.width = train.n_features * (2 if self.flags_missing else 1)

        centre, spread = np.array([_centre_and_spread(values) for values in variables]).T
        # Training says nothing about a variable that never varied, so it is always read as 0.
        varies = spread > 1e-30
        gain = varies / np.where(varies, spread, 1)
        largest = np.finfo(np.float32).max
        self._low, self._high, self._centre, self._gain = (
            column.clip(-largest, largest).astype(np.float32)[:, None]
            for column in (centre - _LIMIT * spread, centre + _LIMIT * spread, centre, gain)
        )

    @property
    def fingerprint(self) -> tuple[object, ...]:
        return self.width, self._centre.tobytes(), self._gain.tobytes()

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Raw readings `[M, B]` to inputs `[width, B]`."""
        scaled = np.maximum(x, self._low, order="C")
        np.minimum(scaled, self._high, out=scaled)
        scaled -= self._centre
        scaled *= self._gain
        missing = np.isnan(scaled)
        scaled[missing] = 0
        return np.concatenate((scaled, ~missing)) if self.flags_missing else scaled


def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The mean and standard deviation with both tails pulled in."""
    measured = np.sort(values[~np.isnan(values)]).astype(np.float64)
    if len(measured) == 0:
        return 0.0, 0.0
    tail = int(_TAIL * len(measured))
    low, high = measured[tail], measured[-tail - 1]
    # A rare event lives in the tails: where nothing else varies, they stay.
    trimmed = measured.clip(low, high) if low < high else measured
    return trimmed.mean(), trimmed.std()

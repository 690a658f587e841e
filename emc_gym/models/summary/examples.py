"""What the members of the ensemble learn from."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Examples:
    """N series at K checkpoints.

    Attributes:
        features: `[N, K, F]`. The last is the time.
        reached: `[N, K]`, False after a series' end.
        Y: `[N, L]`.
        base_rates: `[L]`.
        fold: `[N]`.
    """

    features: np.ndarray
    reached: np.ndarray
    Y: np.ndarray
    base_rates: np.ndarray
    fold: np.ndarray

    @property
    def n_folds(self) -> int:
        return int(self.fold.max()) + 1

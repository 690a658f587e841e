"""Ridge regression on more features than series, with its leave-one-out scores in closed form."""

from collections.abc import Sequence
from typing import Self

import numpy as np

_PENALTIES = 0.001, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0
_SMALLEST_SPREAD = 1e-3


class LeaveOneOutRidge:
    """Scores that aim at −1 and 1, under the penalty with the least leave-one-out error.

    Attributes:
        held_out_: `[N, L]`, each training series' scores from a fit to all the others.
    """

    def __init__(self, penalties: Sequence[float] = _PENALTIES) -> None:
        self.penalties = penalties

    def fit(self, features: np.ndarray, Y: np.ndarray) -> Self:
        self.mean_ = features.mean(axis=0)
        self.spread_ = features.std(axis=0) + _SMALLEST_SPREAD
        scaled = self._scaled(features)
        n_features = features.shape[1]
        targets = np.where(Y, 1.0, -1.0)

        # The constant in the kernel is the intercept. One decomposition serves all penalties.
        kernel = 1 + (scaled @ scaled.T).astype(np.float64) / n_features
        eigenvalues, basis = np.linalg.eigh(kernel)
        rotated = basis.T @ targets
        squared_basis = basis**2
        duals = []
        residuals = []
        for penalty in self.penalties:
            shrinkage = 1 / (eigenvalues[:, None] + penalty)
            duals.append(basis @ (shrinkage * rotated))
            residuals.append(duals[-1] / (squared_basis @ shrinkage))
        best = np.square(residuals).mean(axis=(1, 2)).argmin()

        self.held_out_ = targets - residuals[best]
        self.weights_ = scaled.T @ duals[best].astype(scaled.dtype) / n_features
        self.intercept_ = duals[best].sum(axis=0)
        return self

    def scores(self, features: np.ndarray) -> np.ndarray:
        return self._scaled(features) @ self.weights_ + self.intercept_

    def _scaled(self, features: np.ndarray) -> np.ndarray:
        return (features - self.mean_) / self.spread_

"""Turns one or more scores for each label into a calibrated probability."""

import numpy as np
from scipy.optimize import minimize

from emc_gym.models.lstm import sigmoid
from emc_gym.storage import storable

_MAX_VALUES = 200_000
# Prior standard deviations: of the weights that all labels share, and of one label's departure from them.
_SHARED_SPREAD, _OWN_SPREAD = 1.0, 0.15


@storable("blend")
class Blend:
    """A logistic regression on the scores, with weights that move linearly in time (Platt scaling, stacked).

    Labels share their weights, and depart from them as far as their own series support.

    Args:
        scores: `[N, K, L, S]`, log-odds beyond the `base` ones `[L]`, for unseen series at K steps.
        time: `[N, K]`, those steps as a share of the horizon, NaN after a series' end.
        Y: `[N, L]`.
        prior: `[S]`, the weights to use in the absence of evidence.
    """

    def __init__(
        self, scores: np.ndarray, time: np.ndarray, Y: np.ndarray, prior: np.ndarray, base: np.ndarray
    ) -> None:
        self.constants = np.column_stack((base, np.ones_like(base)))
        series, slots = np.nonzero(~np.isnan(time))
        kept = np.random.default_rng(0).permutation(len(series))[: max(_MAX_VALUES // Y.shape[1], 1000)]
        series, slots = series[kept], slots[kept]
        inputs = self._inputs(scores[series, slots], time[series, slots]).swapaxes(0, 1).copy()
        truth = Y[series].T.astype(np.float64)
        # The steps of one series are far from independent, so together they count once.
        weight = ~np.isnan(truth) / np.bincount(series)[series]
        sign = np.where(truth == 1, 1.0, -1.0)
        start = np.pad([*prior, 1.0], (0, inputs.shape[2] - len(prior) - 1))
        spread = np.array([_SHARED_SPREAD, *[_OWN_SPREAD] * Y.shape[1]])[:, None]

        def weights_of(flat: np.ndarray) -> np.ndarray:
            departures = flat.reshape(len(spread), -1) * spread
            return start + departures[0] + departures[1:]

        def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
            margin = sign * (inputs @ weights_of(flat)[:, :, None])[:, :, 0]
            right = sigmoid(margin)
            slope = ((weight * sign * (right - 1))[:, None] @ inputs)[:, 0]
            value = -np.vdot(weight, np.log(np.maximum(right, 1 - right)) + np.minimum(margin, 0))
            return value + flat @ flat / 2, (np.vstack((slope.sum(0), slope)) * spread).ravel() + flat

        best = minimize(loss, np.zeros(spread.size * len(start)), jac=True, method="L-BFGS-B", tol=1e-7)
        self.weights = weights_of(best.x)

    def __call__(self, scores: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Probabilities `[B, L]` from `scores [B, L, S]` and `time [B]`."""
        return sigmoid(np.einsum("bls,ls->bl", self._inputs(scores, time), self.weights))

    def _inputs(self, scores: np.ndarray, time: np.ndarray) -> np.ndarray:
        plain = np.concatenate((scores, self.constants[None].repeat(len(scores), axis=0)), axis=2)
        return np.concatenate((plain, plain * (time[:, None, None] - 0.5)), axis=2)


def log_odds(proba: np.ndarray, floor: float) -> np.ndarray:
    """With `proba` squeezed to lie at least `floor` from 0 and 1."""
    squeezed = floor + (1 - 2 * floor) * proba.astype(np.float64)
    return np.log(squeezed / (1 - squeezed))

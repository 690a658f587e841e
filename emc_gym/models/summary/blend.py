"""Turns one or more scores for each label into a calibrated probability."""

from dataclasses import dataclass

import numpy as np

from emc_gym.logistic import sigmoid
from emc_gym.saving.fields import Floats, require_shape

_MAX_VALUES = 200_000
_MIN_ROWS = 1000
_TOLERANCE = 1e-7
# Prior standard deviations: of the weights that all labels share, and of one label's departure from them.
_SHARED_SPREAD = 1.0
_OWN_SPREAD = 0.15


@dataclass(frozen=True, eq=False)
class Blend:
    """A logistic regression on the scores, with weights that move linearly in time (Platt scaling, stacked).

    Labels share their weights, and depart from them as far as their own series support.

    Attributes:
        constants: `[L, 2]`, each label's base log-odds and a 1, which join the S scores as inputs.
        weights: `[L, 2 · (S + 2)]`, of those inputs and of their products with time.
    """

    constants: Floats
    weights: Floats

    @classmethod
    def fit(cls, scores: np.ndarray, time: np.ndarray, Y: np.ndarray, prior: np.ndarray, base: np.ndarray) -> "Blend":
        """
        Args:
            scores: `[N, K, L, S]`, log-odds beyond the `base` ones `[L]`, for unseen series at K steps.
            time: `[N, K]`, those steps as a share of the horizon, NaN after a series' end.
            Y: `[N, L]`.
            prior: `[S]`, the weights to use in the absence of evidence.
        """
        from scipy.optimize import minimize  # Slow to import, and only fitting needs it.

        n_labels = Y.shape[1]
        constants = np.column_stack((base, np.ones_like(base)))
        examples = np.argwhere(~np.isnan(time))
        kept = np.random.default_rng(0).permutation(len(examples))[: max(_MAX_VALUES // n_labels, _MIN_ROWS)]
        series, slots = examples[kept].T
        inputs = _inputs(scores[series, slots], time[series, slots], constants).swapaxes(0, 1).copy()
        truth = Y[series].T
        # The steps of one series are far from independent, so together they count once.
        example_weight = ~np.isnan(truth) / np.bincount(series)[series]
        sign = np.where(truth == 1, 1.0, -1.0)
        start = np.zeros(inputs.shape[2])
        start[: len(prior) + 1] = [*prior, 1.0]
        spread = np.array([_SHARED_SPREAD, *[_OWN_SPREAD] * n_labels])[:, None]

        def weights_of(flat: np.ndarray) -> np.ndarray:
            departures = flat.reshape(len(spread), -1) * spread
            return start + departures[0] + departures[1:]

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            margin = sign * (inputs @ weights_of(flat)[:, :, None])[:, :, 0]
            likelihood = sigmoid(margin)
            log_likelihood = np.log(np.maximum(likelihood, 1 - likelihood)) + np.minimum(margin, 0)
            loss = -np.vdot(example_weight, log_likelihood) + flat @ flat / 2
            by_label = ((example_weight * sign * (likelihood - 1))[:, None] @ inputs)[:, 0]
            gradient = (np.vstack((by_label.sum(0), by_label)) * spread).ravel() + flat
            return loss, gradient

        no_departure = np.zeros(spread.size * len(start))
        best = minimize(loss_and_gradient, no_departure, jac=True, method="L-BFGS-B", tol=_TOLERANCE)
        return cls(constants, weights_of(best.x))

    def check_shape(self, n_labels: int, n_scores: int) -> None:
        require_shape(self.constants, n_labels, 2)
        require_shape(self.weights, n_labels, 2 * (n_scores + 2))

    def __call__(self, scores: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Probabilities `[B, L]` from `scores [B, L, S]` and `time [B]`."""
        return sigmoid(np.einsum("bls,ls->bl", _inputs(scores, time, self.constants), self.weights))


def _inputs(scores: np.ndarray, time: np.ndarray, constants: np.ndarray) -> np.ndarray:
    plain = np.concatenate((scores, constants[None].repeat(len(scores), axis=0)), axis=2)
    return np.concatenate((plain, plain * (time[:, None, None] - 0.5)), axis=2)

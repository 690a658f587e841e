"""Fits a `Blend` to scores of series that the scorers never saw."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from emc_gym.logistic import log_odds
from emc_gym.models.summary.blend import TIME_POWER, Blend, Prior

_TOLERANCE = 1e-5
_OWN_SPREAD = 0.15  # The prior standard deviation of one label's departure from the weights that all share.
_WORTHWHILE = 0.002  # Scores are of use if the loss would be larger by this share without them.


class Fit(NamedTuple):
    """`weights` is `[L or 1, 2, S + 2]`: at the first step and at the horizon."""

    loss: float
    weights: np.ndarray


class BlendFitter:
    """Labels share their weights, and depart from them as far as their own series support.

    No score's weight is ever negative. Folds that differ in their base rates can make a score seem to point
    the wrong way, and a blend that believed it would invert its answers.

    Args:
        scores: `[S, N, K, L]`, for K steps of each series.
        time: `[N, K]`, those steps as a share of the horizon.
        Y: `[N, L]`.
        base_rates: `[L]`, from which the scores start.
        varies: `[L]`, False for a label that is to keep its base rate.
        prior: The weights to use in the absence of evidence.
        exclusive: The labels are classes.
    """

    def __init__(
        self,
        scores: np.ndarray,
        time: np.ndarray,
        Y: np.ndarray,
        base_rates: np.ndarray,
        varies: np.ndarray,
        prior: Prior,
        exclusive: bool,
    ) -> None:
        n_scores, n_series, per_series, n_labels = scores.shape
        base = np.log(base_rates) if exclusive else log_odds(base_rates)
        self._constants = np.column_stack((base, np.ones(n_labels)))
        self._varies = varies
        self._exclusive = exclusive
        self._prior = np.tile([*prior.weights, 1.0, 0.0], (2, 1))
        self._spread = prior.spread

        plain = np.empty((n_labels, n_scores + 2, n_series * per_series), np.float32)
        plain[:, :n_scores] = scores.reshape(n_scores, -1, n_labels).transpose(2, 0, 1)
        plain[:, n_scores:] = self._constants[:, :, None]
        lateness = (time.ravel() ** TIME_POWER).astype(np.float32)
        self._inputs = np.concatenate((plain * (1 - lateness), plain * lateness), axis=1)
        truth = Y.T.repeat(per_series, axis=1)
        counted = ~np.isnan(truth).any(0) if exclusive else ~np.isnan(truth) & varies[:, None]
        self._truth = np.nan_to_num(truth).astype(np.float32)
        # The steps of one series are far from independent, so together they count once.
        self._counts = counted.astype(np.float32) / per_series
        # The loss is steeper along some weights than others. In these units it is about equally so along all.
        squares = (np.square(self._inputs) @ self._counts[..., None]).reshape(n_labels, 2, -1)
        self._curvature = squares * (base_rates * (1 - base_rates))[:, None, None]

    def useful(self, parts: list[slice]) -> np.ndarray:
        """A mask of the `parts` of the scores that help. Each is tried in turn for removal, the last first."""
        kept = np.ones(len(parts), bool)
        used = np.ones(self._prior.shape[1] - 2, bool)
        best = self._fit(used, self._prior[None])
        for i in reversed(range(len(parts))):
            if kept.sum() == 1:
                break
            used[parts[i]] = False
            without = self._fit(used, best.weights)
            if without.loss < best.loss * (1 + _WORTHWHILE):
                best = without
                kept[i] = False
            used[parts[i]] = kept[i]
        return kept

    def blend(self, used: np.ndarray) -> Blend:
        """Of the scores in the mask `used [S]`."""
        shared = self._fit(used, self._prior[None]).weights
        own = self._fit(used, shared.repeat(len(self._varies), axis=0), centre=shared, spread=_OWN_SPREAD).weights
        own[~self._varies] = 0
        own[~self._varies, :, -2] = 1
        first, last = own[:, :, np.append(used, [True, True])].swapaxes(0, 1)
        return Blend(self._constants, np.hstack(((first + last) / 2, last - first)), self._exclusive)

    def _fit(
        self, used: np.ndarray, start: np.ndarray, centre: np.ndarray | None = None, spread: float | None = None
    ) -> Fit:
        """One set of weights for all labels, or one for each: as many as `start` has."""
        centre = self._prior if centre is None else centre
        spread = spread or self._spread
        shared = len(start) < len(self._varies)
        unit = 1 / np.sqrt((self._curvature.sum(0, keepdims=True) if shared else self._curvature) + spread**-2)

        def loss_and_gradient(flat: np.ndarray) -> tuple[float, np.ndarray]:
            weights = flat.reshape(start.shape) * unit
            loss, by_label = self._log_loss(weights.reshape(len(weights), 1, -1).astype(np.float32))
            departure = (weights - centre) / spread
            gradient = (by_label.sum(0) if shared else by_label).reshape(start.shape) + departure / spread
            return loss + np.square(departure).sum() / 2, (gradient * unit).ravel()

        limits = [(0, np.inf if is_used else 0) for is_used in used] + [(-np.inf, np.inf)] * 2
        bounds = limits * (2 * len(start))
        best = minimize(
            loss_and_gradient, (start / unit).ravel(), jac=True, method="L-BFGS-B", bounds=bounds, tol=_TOLERANCE
        )
        return Fit(best.fun, best.x.reshape(start.shape) * unit)

    def _log_loss(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """And its gradient for each label's weights, `[L, 2 · (S + 2)]`."""
        logits = (weights @ self._inputs)[:, 0]
        # A label on its own competes with "no", whose logit is 0.
        largest = logits.max(0) if self._exclusive else np.maximum(logits, 0)
        odds = np.exp(logits - largest)
        total = odds.sum(0) if self._exclusive else odds + np.exp(-largest)
        of_truth = self._truth * logits
        losses = np.log(total) + largest - (of_truth.sum(0) if self._exclusive else of_truth)
        residuals = (odds / total - self._truth) * self._counts
        return float((losses * self._counts).sum(dtype=np.float64)), (self._inputs @ residuals[:, :, None])[:, :, 0]

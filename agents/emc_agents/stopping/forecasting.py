"""Rules that forecast what waiting would bring."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.stopping.record import Record
from emc_agents.stopping.rule import StoppingRule, price_at

# Knots in log-odds, evenly spaced in asinh: close together near the decision threshold, where the gain has its peak.
_KNOTS, _KNOT_SPACING, _MARGIN_UNIT = 17, 0.45, 0.5
_SHARING = 30.0  # A label's own series outweigh the other labels' once there are more than this near a knot.
_ROUGHNESS = 0.3


def _between_knots(margin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The knot below each margin, and the share of the way to the next."""
    place = (np.arcsinh(margin / _MARGIN_UNIT) / _KNOT_SPACING + _KNOTS // 2).clip(0, _KNOTS - 1.001)
    below = place.astype(int)
    return below, place - below


@dataclass(kw_only=True, eq=False)
class BackwardInduction(StoppingRule):
    """From the last step backwards, regress the gain from waiting on the log-odds, and halt where there is none.

    The idea is CALIMERA's (Bilski and Jastrzębska, 2023). The regression is piecewise linear, and each label's
    is drawn towards that of all labels, which matters when series are few.

    Attributes:
        gain_: `[K, L, knots]`, the expected saving from waiting.
    """

    gain_: np.ndarray = field(init=False, repr=False)

    def _learn(self, record: Record, dial: float | None) -> None:
        delay = record.delay(None if dial is None else price_at(dial, self.cost))
        error, n_labels = record.expected_error, record.Y.shape[1]
        self.gain_ = np.zeros((len(delay), n_labels, _KNOTS))
        best = error[-1] + delay[-1, :, None]
        for k in reversed(range(len(delay) - 1)):
            now, running = error[k] + delay[k, :, None], record.running[k]
            if running.any():
                self.gain_[k] = _regress(record.margin[k, running], (now - best)[running])
            best = np.where(self._stops(record.margin[k], np.array([[k]]), None)[0], now, best)

    def _stops(self, margin: np.ndarray, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        below, share = _between_knots(margin)
        below += (k * margin.shape[1] + np.arange(margin.shape[1])) * _KNOTS
        return (1 - share) * self.gain_.take(below) + share * self.gain_.take(below + 1) <= 0, None


def _regress(margin: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The least-squares values at the knots, `[L, knots]`."""
    n_labels, knots = margin.shape[1], np.arange(_KNOTS)
    below, share = _between_knots(margin)
    cell = (below + np.arange(n_labels) * _KNOTS).ravel()

    def total(values: np.ndarray, shift: int = 0) -> np.ndarray:
        return np.bincount(cell + shift, values.ravel(), n_labels * _KNOTS).reshape(n_labels, _KNOTS)

    gram = np.zeros((n_labels, _KNOTS, _KNOTS))
    gram[:, knots, knots] = total((1 - share) ** 2) + total(share**2, 1)
    gram[:, knots[1:], knots[:-1]] = gram[:, knots[:-1], knots[1:]] = total(share * (1 - share))[:, :-1]
    moments = total((1 - share) * gain) + total(share * gain, 1)
    slopes = np.diff(np.eye(_KNOTS), axis=0)
    shared = np.linalg.solve(gram.sum(0) + _ROUGHNESS * slopes.T @ slopes, moments.sum(0))
    return shared + np.linalg.solve(gram + _SHARING * np.eye(_KNOTS), (moments - gram @ shared)[..., None])[..., 0]


@dataclass(kw_only=True, eq=False)
class Economy(StoppingRule):
    """ECONOMY-γ (Achenchabe et al., 2021): halt when no later step is forecast to be cheaper.

    The forecast is a Markov chain over equally frequent bins of each label's probability.

    Attributes:
        bins: At most this many, and about one for every 30 series.
    """

    bins: int = 20
    edges_: np.ndarray = field(init=False, repr=False)
    halts_: np.ndarray = field(init=False, repr=False)
    _forecast: tuple[np.ndarray, np.ndarray] = field(init=False, repr=False)

    transient = (*StoppingRule.transient, "_forecast")

    def learn(self, record: Record) -> None:
        n_steps, n_series, n_labels = record.margin.shape
        bins = max(2, min(self.bins, n_series // 30))
        self.edges_ = np.moveaxis(np.quantile(record.margin, np.arange(1, bins) / bins, axis=1), 0, -1) + 1e-5
        cells = [
            self._bin(margin, np.array([[k]])) + np.arange(n_labels) * bins for k, margin in enumerate(record.margin)
        ]

        # errors[k, j] is the error expected at checkpoint j from each bin at k; NaN for the past.
        errors = np.full((n_steps, n_steps, n_labels, bins), np.nan)
        for k in reversed(range(n_steps)):
            counts = np.bincount(cells[k].ravel(), minlength=n_labels * bins).reshape(-1, bins)
            sums = np.bincount(cells[k].ravel(), record.expected_error[k].ravel(), counts.size).reshape(-1, bins)
            errors[k, k] = (sums + 1e-3 * record.expected_error[k].mean(0)[:, None]) / (counts + 1e-3)
            if k + 1 < n_steps:
                moves = np.bincount((cells[k] * bins + cells[k + 1] % bins).ravel(), minlength=counts.size * bins)
                chances = (moves.reshape(-1, bins, bins) + 1e-3 * np.eye(bins)) / (counts[..., None] + 1e-3)
                errors[k, k + 1 :] = np.einsum("lab,jlb->jla", chances, errors[k + 1, k + 1 :])
        self._forecast = errors, np.einsum("kklb->klb", errors)
        super().learn(record)

    def _learn(self, record: Record, dial: float | None) -> None:
        delay = record.delay(None if dial is None else price_at(dial, self.cost))
        running = record.running / np.maximum(record.running.sum(1, keepdims=True), 1)
        added = running @ delay.T - (running * delay).sum(1, keepdims=True)
        later, now = self._forecast
        self.halts_ = now <= np.nanmin(later + added[:, :, None, None], axis=1) + 1e-12

    def _bin(self, margin: np.ndarray, k: np.ndarray) -> np.ndarray:
        return (margin[:, :, None] > self.edges_[k[:, 0]]).sum(2)

    def _stops(self, margin: np.ndarray, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        return self.halts_[k, np.arange(margin.shape[1]), self._bin(margin, k)], None

"""ECONOMY-γ (Achenchabe et al., 2021)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.policy import Observation
from emc_agents.rules.base import RefittedRule, dial_at, price_at
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.saving.fields import TRANSIENT, Count, Flags, Floats

_SERIES_PER_BIN = 30
_JUST_ABOVE = 1e-5  # A model can dwell on one value, and rounding must not decide its bin.
_SMOOTHING = 1e-3  # The weight of a default, for bins that are empty.
_ROUNDING = 1e-12


@dataclass(eq=False)
class Economy(RefittedRule):
    """Halts when no later step is forecast to be cheaper. The dial is a price of delay.

    The forecast is a Markov chain over equally frequent bins of each label's probability.

    Attributes:
        bins: At most this many, and about one for every 30 series.
        edges: `[K, L, bins − 1]`, between the bins' margins.
        halting_bins: `[K, L, bins]`.
    """

    bins: Count = 20

    edges: Floats = field(init=False, repr=False)
    halting_bins: Flags = field(init=False, repr=False)
    _forecast: np.ndarray | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    minimises_cost = True

    def learn(self, record: Record, goal: CostGoal) -> None:
        self.keep(record)
        self.dial = dial_at(record.price, record.cost)
        bins = max(2, min(self.bins, len(record.Y) // _SERIES_PER_BIN))
        quantiles = np.quantile(record.margin, np.arange(1, bins) / bins, axis=1)
        self.edges = np.moveaxis(quantiles, 0, -1) + _JUST_ABOVE
        self._forecast = None
        self._choose_bins(record, record.delay())

    def refit(self, record: Record, dial: float) -> None:
        self._choose_bins(record, record.delay(price_at(dial, record.cost)))

    def stops(self, seen: Observation, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        bins = _bin(seen.margin, self.edges[k[:, 0]])
        return self.halting_bins[k, np.arange(bins.shape[1]), bins], None

    def _choose_bins(self, record: Record, delay: np.ndarray) -> None:
        if self._forecast is None:
            self._forecast = _forecast_errors(record, self.edges)
        # added[k, j] is the mean delay that the series running at checkpoint k add by waiting until j.
        weight = record.running / np.maximum(record.running.sum(1, keepdims=True), 1)
        paid = np.tensordot(weight, delay, axes=(1, 1))
        added = paid - np.einsum("kkl->kl", paid)[:, None]
        now = np.einsum("kklb->klb", self._forecast)
        best = np.nanmin(self._forecast + added[:, :, :, None], axis=1)
        self.halting_bins = now <= best + _ROUNDING


def _bin(margin: np.ndarray, edges: np.ndarray) -> np.ndarray:
    return (margin[:, :, None] > edges).sum(2)


def _forecast_errors(record: Record, edges: np.ndarray) -> np.ndarray:
    """`[k, j, L, bins]`, the error expected at checkpoint j from each bin at checkpoint k; NaN for the past."""
    n_steps, n_labels, n_edges = edges.shape
    n_bins = n_edges + 1
    bins = [_bin(margin, step_edges) for margin, step_edges in zip(record.margin, edges, strict=True)]
    errors = np.full((n_steps, n_steps, n_labels, n_bins), np.nan)
    for k in reversed(range(n_steps)):
        cell = (bins[k] + np.arange(n_labels) * n_bins).ravel()
        counts = np.bincount(cell, minlength=n_labels * n_bins).reshape(n_labels, n_bins)
        sums = np.bincount(cell, record.expected_error[k].ravel(), counts.size).reshape(n_labels, n_bins)
        errors[k, k] = (sums + _SMOOTHING * record.expected_error[k].mean(0)[:, None]) / (counts + _SMOOTHING)
        if k + 1 < n_steps:
            moves = np.bincount(cell * n_bins + bins[k + 1].ravel(), minlength=counts.size * n_bins)
            moves = moves.reshape(n_labels, n_bins, n_bins)
            transitions = (moves + _SMOOTHING * np.eye(n_bins)) / (counts[..., None] + _SMOOTHING)
            errors[k, k + 1 :] = np.einsum("lab,jlb->jla", transitions, errors[k + 1, k + 1 :])
    return errors

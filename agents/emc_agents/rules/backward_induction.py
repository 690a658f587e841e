"""Backward induction on the gain from waiting."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.policy import Observation
from emc_agents.rules.base import RefittedRule, dial_at, price_at
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.saving.fields import Floats, Positive, require

_KNOTS = 17
_INSIDE = 1.001  # Keeps the largest margins below the last knot.
_SHARING = 30.0  # A label's own series outweigh the other labels' once there are more than this near a knot.
_ROUGHNESS = 0.3


@dataclass(eq=False)
class BackwardInduction(RefittedRule):
    """From the last step backwards, regress the gain from waiting on the log-odds, and halt where there is none.

    The idea is CALIMERA's (Bilski and Jastrzębska, 2023). The regression is piecewise linear, and each label's
    is drawn towards that of all labels, which matters when series are few. The dial is a price of delay.

    Attributes:
        gain: `[K, L, knots]`, the expected saving from waiting.
        knot_spacing, margin_unit: The knots are that far apart in `asinh(margin / margin_unit)`, and so closest
            near the decision threshold, where the gain has its peak.
    """

    gain: Floats = field(init=False, repr=False)
    knot_spacing: Positive = field(init=False, repr=False, default=0.45)
    margin_unit: Positive = field(init=False, repr=False, default=0.5)

    minimises_cost = True

    def check_loaded(self) -> None:
        super().check_loaded()
        require(self.gain.ndim == 3 and len(self.gain) == len(self.checkpoints), "the gains do not fit the checkpoints")

    def learn(self, record: Record, goal: CostGoal) -> None:
        self.keep(record)
        self.dial = dial_at(record.price, record.cost)
        self._induce(record, record.delay())

    def refit(self, record: Record, dial: float) -> None:
        self._induce(record, record.delay(price_at(dial, record.cost)))

    def stops(self, seen: Observation, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        halt = self._gain_at(*self._between_knots(self._statistic(seen)), k) <= 0
        return np.broadcast_to(halt, seen.proba.shape), None

    def _statistic(self, seen: Observation) -> np.ndarray:
        """What the gain is regressed on, `[B, L]`: log-odds, or a number on their scale."""
        return seen.margin

    def _halting_costs(self, record: Record, delay: np.ndarray) -> np.ndarray:
        """`[K, N, L]`."""
        return record.expected_error + delay

    def _induce(self, record: Record, delay: np.ndarray) -> None:
        costs = self._halting_costs(record, delay)
        self.gain = np.zeros((len(costs), costs.shape[2], _KNOTS))
        ahead = costs[-1]  # What each label will cost if it waits.
        for k in reversed(range(len(costs) - 1)):
            now = costs[k]
            below, share = self._between_knots(self._statistic(record.observations[k]))
            running = record.running[k]
            if running.any():
                self.gain[k] = _regress(below[running], share[running], (now - ahead)[running])
            ahead = np.where(self._gain_at(below, share, k) <= 0, now, ahead)

    def _between_knots(self, margin: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The knot below each margin, and the share of the way to the next."""
        n_knots = self.gain.shape[2]
        place = np.arcsinh(margin / self.margin_unit) / self.knot_spacing + n_knots // 2
        place = place.clip(0, n_knots - _INSIDE)
        below = place.astype(int)
        return below, place - below

    def _gain_at(self, below: np.ndarray, share: np.ndarray, k: np.ndarray | int) -> np.ndarray:
        _, n_labels, n_knots = self.gain.shape
        flat = below + (k * n_labels + np.arange(n_labels)) * n_knots
        return (1 - share) * self.gain.take(flat) + share * self.gain.take(flat + 1)


def _regress(below: np.ndarray, share: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """The least-squares values at the knots, `[L, knots]`, from examples `[N, L]`."""
    n_labels = gain.shape[1]
    cell = (below + np.arange(n_labels) * _KNOTS).ravel()

    def total(values: np.ndarray, shift: int = 0) -> np.ndarray:
        """The sum at the knot below each example, or at the next."""
        return np.bincount(cell + shift, values.ravel(), n_labels * _KNOTS).reshape(n_labels, _KNOTS)

    knots = np.arange(_KNOTS)
    neighbours = total(share * (1 - share))[:, :-1]
    gram = np.zeros((n_labels, _KNOTS, _KNOTS))
    gram[:, knots, knots] = total((1 - share) ** 2) + total(share**2, 1)
    gram[:, knots[1:], knots[:-1]] = neighbours
    gram[:, knots[:-1], knots[1:]] = neighbours
    moments = total((1 - share) * gain) + total(share * gain, 1)

    slopes = np.diff(np.eye(_KNOTS), axis=0)
    shared = np.linalg.solve(gram.sum(0) + _ROUGHNESS * slopes.T @ slopes, moments.sum(0))
    departures = np.linalg.solve(gram + _SHARING * np.eye(_KNOTS), (moments - gram @ shared)[..., None])
    return shared + departures[..., 0]

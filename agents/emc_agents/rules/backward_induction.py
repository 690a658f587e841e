"""Backward induction on the gain from waiting."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.policy import Observation
from emc_agents.rules.base import RefittedRule, dial_at, price_at
from emc_agents.rules.induction import has_no_gain, induce
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.saving.fields import Floats, Positive, require

_KNOTS = 17
_INSIDE = 1.001  # Keeps the largest margins below the last knot.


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
        require(self.gain.ndim == 3 and self.gain.shape[2] > 1, "the gains are misshapen")

    def learn(self, record: Record, goal: CostGoal) -> None:
        self.keep(record)
        self.dial = dial_at(record.price, record.cost)
        self._induce(record, record.delay())

    def refit(self, record: Record, dial: float) -> None:
        self._induce(record, record.delay(price_at(dial, record.cost)))

    def stops(self, seen: Observation, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        place = self._place(self._statistic(seen), self.gain.shape[2])
        if (len(self.checkpoints), place.shape[1]) != self.gain.shape[:2]:
            raise ValueError("The gains do not fit the checkpoints and the labels.")
        return has_no_gain(self.gain, k.ravel(), place), None

    def _statistic(self, seen: Observation) -> np.ndarray:
        """What the gain is regressed on, `[B, L]`: log-odds, or a number on their scale."""
        return seen.margin

    def _halting_costs(self, record: Record, delay: np.ndarray) -> np.ndarray:
        """`[K, N, L]`."""
        return record.expected_error + delay

    def _induce(self, record: Record, delay: np.ndarray) -> None:
        costs = np.ascontiguousarray(self._halting_costs(record, delay), np.float64)
        place = self._place(self._statistic(record.seen), _KNOTS).reshape(costs.shape)
        self.gain = induce(costs, place, record.running, _KNOTS)

    def _place(self, statistic: np.ndarray, n_knots: int) -> np.ndarray:
        """Among the knots."""
        place = np.arcsinh(statistic / self.margin_unit, dtype=np.float32)
        place /= self.knot_spacing
        place += n_knots // 2
        np.maximum(place, 0, out=place)
        return np.minimum(place, n_knots - _INSIDE, out=place)

"""The price of delay under which a policy trains for a budget. The dial then closes what gap is left."""

import numpy as np

from emc_gym import Cost

_START = 0.2
_INTEGRAL_GAIN = 0.05
_PROPORTIONAL_GAIN = 1.0


class DelayPrice:
    """The Lagrange multiplier of the budget, with a proportional term that damps its swings.

    It falls below 0 if the budget is later than the policy would otherwise wait.
    """

    def __init__(self, budget: np.ndarray | float, cost: Cost) -> None:
        self.budget = budget
        self._scale = float(np.mean(np.minimum(cost.miss, cost.false_alarm)))
        self._integral = np.full(np.shape(budget), _START)

    def update(self, earliness: np.ndarray | float, pace: float = 1.0) -> np.ndarray:
        """Move the price after seeing `earliness` in training, and return it."""
        excess = earliness - self.budget
        self._integral += pace * _INTEGRAL_GAIN * excess
        return self._scale * (self._integral + _PROPORTIONAL_GAIN * excess)

    def score(self, error: np.ndarray | float, earliness: np.ndarray | float) -> np.ndarray:
        """The error that is to be expected once the policy is moved on to the budget, and a fee for the move."""
        excess = earliness - self.budget
        return error + self._scale * (np.maximum(self._integral, 0) * excess + _PROPORTIONAL_GAIN / 2 * excess**2)

"""The stopping rule of Mori et al. (2017)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.policy import Observation
from emc_agents.rules.base import CheckpointRule, cheapest_form
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.saving.fields import Finite, Positive

# From the dial's early end, the level starts just above any risk and falls: gently through the usual risks,
# and then steeply to below the least.
_HEADROOM = 0.01
_GENTLE_FALL = 4
_STEEP_FALL = 16
_LEAST_RISK = 1e-7  # As a share of the largest. A probability that was rounded to 0 or 1 still has this much.


@dataclass(eq=False)
class Mori(CheckpointRule):
    """Halts once a line in confidence and time passes a level.

    For a binary label their rule has two free numbers. Here it halts when the expected error of deciding now
    is at most `level · (1 + slope · (2t / horizon − 1))`.

    Attributes:
        slopes: The values of `slope` to try. 0 is a plain threshold.
        largest_risk: That of a probability at its decision threshold.
    """

    slopes: Sequence[float] = (0, 0.4, 0.7, 0.9, 0.97, -0.4)

    slope: Finite = field(init=False, repr=False)
    level: Positive = field(init=False, repr=False)
    largest_risk: Positive = field(init=False, repr=False)

    def learn(self, record: Record, goal: CostGoal) -> None:
        self.checkpoints = record.checkpoints
        self.largest_risk = float(record.cost.largest_risk(record.n_labels).max())
        self.slope = self.slopes[cheapest_form([Mori([slope]) for slope in self.slopes], record, goal)]
        self.turn(0.0)

    def turn(self, dial: float) -> None:
        super().turn(dial)
        lateness = (1 - dial) / 2
        fall = _GENTLE_FALL * lateness + _STEEP_FALL * lateness**4
        self.level = self.largest_risk / (1 - abs(self.slope)) * float(np.exp(_HEADROOM - fall))

    def stops(self, seen: Observation, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        line = self.level * (1 - self.slope) + 2 * self.level * self.slope / seen.horizon * seen.step
        return np.maximum(seen.risk, _LEAST_RISK * self.largest_risk) <= line, None

"""The rule that halts all of a series' labels at one step."""

from dataclasses import dataclass, field

import numpy as np

from emc_agents.policy import Observation
from emc_agents.rules.backward_induction import BackwardInduction
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.logistic import log_odds
from emc_gym.saving.fields import TRANSIENT

_FLOOR = 1e-7


@dataclass(eq=False)
class Together(BackwardInduction):
    """Backward induction on the whole series' cost, as a function of its labels' mean risk.

    If all delay is shared, no policy gains by halting a label before the others.
    """

    _errors: np.ndarray | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    joint = True
    memoryless = False

    def learn(self, record: Record, goal: CostGoal) -> None:
        self._errors = None
        super().learn(record, goal)

    def _statistic(self, seen: Observation) -> np.ndarray:
        largest = seen.cost.largest_risk(seen.proba.shape[1]).mean()
        return log_odds(np.minimum(seen.risk.mean(1, keepdims=True) / largest, 1), _FLOOR)

    def _halting_costs(self, record: Record, delay: np.ndarray) -> np.ndarray:
        if self._errors is None:
            self._errors = record.joint_error()
        return self._errors[:, :, None] + delay.mean(2, keepdims=True)

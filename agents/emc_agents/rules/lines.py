"""A threshold for each label that is a line in time, tuned on the whole cost."""

from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np

from emc_agents.policy import Observation
from emc_agents.rules.base import StoppingRule
from emc_agents.rules.mori import Mori
from emc_agents.rules.pricing import as_least_cost
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.saving.fields import Floats, require

_TRIED_VALUES = 500_000
_STRIDES = (0.8, 0.4, 0.4, 0.2)  # Of the search, in the logarithm of a level. Each gets one pass over the labels.
_MOVES = np.array([move for move in product((-1, 0, 1), repeat=2) if any(move)])
_DIAL_REACH = 3.5  # On a sinh scale, far enough to pass any risk.
_LEAST_LEVEL = 1e-3  # At the start, as a share of the largest risk.


@dataclass(eq=False)
class LinePerLabel(StoppingRule):
    """Halts a label once its risk falls to its own line. The dial scales all the lines.

    They start as Mori's one line. Then each label's ends move in turn, wherever that lowers the cost of all labels.

    Attributes:
        ends: `[L, 2]`, the levels at time 0 and at the horizon.
    """

    ends: Floats = field(init=False, repr=False)

    def check_loaded(self) -> None:
        require(self.ends.ndim == 2 and self.ends.shape[1] == 2, "a line does not have two ends")

    def learn(self, record: Record, goal: CostGoal) -> None:
        record = record.sample(_TRIED_VALUES)
        goal = as_least_cost(record, goal)
        shared = Mori()
        shared.learn(record, goal)
        shared.tune_on(record, goal)
        self.turn(0.0)
        ends = np.array([1 - shared.slope, 1 + shared.slope]) * min(shared.level, shared.largest_risk)
        self.ends = np.tile(np.maximum(ends, _LEAST_LEVEL * shared.largest_risk), (record.n_labels, 1))

        least = goal.objective(record.play(self), record.Y)
        for stride, label in product(_STRIDES, range(record.n_labels)):
            start = self.ends[label].copy()
            best = start
            for move in _MOVES:
                self.ends[label] = start * np.exp(stride * move)
                cost = goal.objective(record.play(self), record.Y)
                if cost < least:
                    least = cost
                    best = self.ends[label].copy()
            self.ends[label] = best

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        first, last = self.ends.T * np.exp(np.sinh(_DIAL_REACH * self.dial))
        return seen.risk < first + (last - first) * seen.time, None

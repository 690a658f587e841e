"""A rule that sees the whole observation, and learns what waiting gains by fitted Q-iteration (Ernst et al., 2005)."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.policy import Observation, Policy
from emc_agents.rules.gain_network import choose
from emc_agents.tuning import CostGoal
from emc_gym.envs import Problem
from emc_gym.saving.fields import Floats

# The dial is a fee for each label that waits, on a sinh scale: fine near 0, and beyond any gain at its ends.
_SMALL_FEE = 2e-3
_FEE_REACH = 12.0


@dataclass(eq=False)
class LookAhead(Policy):
    """Keeps open the set of labels that gains most over halting them all now.

    One network gives each label's gain, from its own probability, the model's state, and which others wait too.
    Gains are in units of reward for each unit of the largest error price.

    Attributes:
        weights: Those of `network_gains`.
    """

    weights: dict[str, Floats] = field(init=False, repr=False)

    joint = True

    def fit(self, problem: Problem, goal: CostGoal, seed: int) -> None:
        from emc_agents.rules.look_ahead_training import fit_gains  # Only training needs torch.

        self.turn(0.0)
        self.weights = fit_gains(problem, goal, seed)
        self.minimises_cost = goal.trust > 0  # From realised errors it learns too noisily to be left alone.

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        running = np.flatnonzero((seen.halted == 0).any(1))
        halt = np.ones(seen.proba.shape, bool)
        fee = _SMALL_FEE * np.sinh(_FEE_REACH * self.dial)
        halt[running] = ~choose(self.weights, seen.rows(running), fee).waiting
        return halt, None

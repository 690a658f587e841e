"""ELECTS' expected loss (Rußwurm et al., 2023), over a frozen model."""

from dataclasses import dataclass, field

import numpy as np

from emc_agents.hazard import HazardPolicy, Memory
from emc_agents.policy import Observation
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym.envs import Problem
from emc_gym.saving.fields import Floats, Positive


@dataclass(eq=False)
class ELECTS(HazardPolicy):
    """Halting probabilities define a distribution over stopping steps; minimise the expected cost under it.

    Nothing is sampled. The log-odds of halting are linear in a few functions of confidence and time.

    Attributes:
        weights: `[L, 7]`.
        max_margin: Larger margins count as this.
    """

    weights: Floats = field(init=False, repr=False)
    max_margin: Positive = field(init=False, repr=False, default=6.0)

    def fit(self, problem: Problem, goal: CostGoal, seed: int) -> None:
        from emc_agents.rules.elects_training import fit_weights  # Only training needs torch.

        record = Record.of(problem)
        features = self._features(record.margin, record.steps[:, :, None] / record.horizon)
        self.weights = fit_weights(features, record, goal, seed)

    def logits(self, seen: Observation, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        return (self._features(seen.margin, seen.time) * self.weights).sum(2), ()

    def _features(self, margin: np.ndarray, time: np.ndarray) -> np.ndarray:
        """`[..., L, 7]`, each of a size near 1. The first two are a constant and the confidence."""
        side = margin.clip(-self.max_margin, self.max_margin) / 2
        confidence = np.abs(side) - 0.5
        doubt = np.maximum(-4 * confidence, 0)
        centred_time = np.broadcast_to(4 * time - 2, side.shape)
        columns = np.ones_like(side), confidence, doubt, side, centred_time, confidence * centred_time
        return np.stack((*columns, centred_time**2 - 1), axis=-1, dtype=np.float32)

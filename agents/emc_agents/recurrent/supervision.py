"""Training for a halting step that is known beforehand."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from emc_agents.base import Agent
from emc_agents.rules.levels import FixedStep
from emc_agents.tuning import Budget
from emc_gym import Dataset
from emc_gym.models.recurrent.batches import Batch
from emc_gym.models.recurrent.learner import SeriesLearner
from emc_gym.models.recurrent.network import Network
from emc_gym.models.recurrent.supervised import cross_entropy, never_halting, prefix_loss, unroll


def budgeted_step(agent: Agent, val: Dataset, horizon: int) -> int | None:
    """The fixed step that meets the agent's budget, if it has one."""
    if agent.budget is None:
        return None
    return FixedStep.meeting(Budget(agent.cost, False, agent.budget), val, horizon).step


class StepLearner(SeriesLearner):
    """Trains models that read no mask to be right at `step`, or at every step if that is None."""

    def __init__(self, network: Network, seeds: Sequence[int], step: int | None) -> None:
        super().__init__(network, seeds)
        self.step = step

    def batch_loss(self, batch: Batch) -> Tensor:
        if self.step is None:
            return prefix_loss(self.network, batch, never_halting(batch))
        _, logits = self.outputs_at(batch, self.step)
        return cross_entropy(logits[None], batch, self.network.supervised)

    def outputs_at(self, batch: Batch, steps: np.ndarray | int) -> tuple[Tensor, Tensor]:
        """Each series' features and logits, `[K, B, ...]`, at `steps [K, B]`, or at its end if that comes first."""
        steps = np.minimum(steps, batch.last_step)
        features, logits = unroll(self.network, batch, never_halting(batch), int(steps.max()))
        index = batch.tensor(steps[None, :, :, None] - 1).long()
        return torch.stack(features).take_along_dim(index, 0)[0], torch.stack(logits).take_along_dim(index, 0)[0]

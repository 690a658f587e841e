"""Training for a halting step that is known beforehand."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from emc_gym import Dataset
from emc_gym.models import LSTM
from emc_gym.models.feed import Batch
from emc_gym.models.stack import Recurrence
from emc_gym.models.supervised import cross_entropy, prefix_loss
from emc_gym.models.training import Learner


def fixed_step(budget: float | None, val: Dataset, horizon: int) -> int | None:
    """The step whose earliness on `val` is nearest the budget."""
    if budget is None:
        return None
    return min(range(1, horizon + 1), key=lambda step: abs(val.last_steps(step).mean() / horizon - budget))


class StepLearner(Learner):
    """Trains LSTMs that read no mask to be right at `step`, or at every step if that is None."""

    def __init__(self, models: Sequence[LSTM], seeds: Sequence[int], step: int | None) -> None:
        super().__init__(models, seeds)
        self.step = step

    def loss(self, batch: Batch) -> Tensor:
        if self.step is None:
            return prefix_loss(self.lstm, batch, np.zeros(0))
        return cross_entropy(self.lstm.discriminate(self.hidden_at(batch, self.step)), batch)

    def hidden_at(self, batch: Batch, steps: np.ndarray | int) -> Tensor:
        """Each series' hidden state `[K, V, 1, B]` at `steps [K, B]`, or at its end if that comes first."""
        steps, recurrence = np.minimum(steps, batch.last_step), Recurrence(self.lstm, batch)
        for _ in range(steps.max()):
            recurrence.step(np.zeros(0))
        hidden = recurrence.hidden_states()
        index = torch.as_tensor(steps - 1, device=hidden.device)[:, None, None]
        return hidden.take_along_dim(index, dim=2)

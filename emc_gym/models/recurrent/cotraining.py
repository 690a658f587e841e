"""Keeps training a recurrent model on the episodes that a policy plays."""

from math import ceil
from typing import NamedTuple

import numpy as np
from torch import Tensor

from emc_gym.data import Dataset
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.models.recurrent.batches import Batch, Loader
from emc_gym.models.recurrent.learner import SeriesLearner
from emc_gym.models.recurrent.network import Network
from emc_gym.models.recurrent.settings import Training
from emc_gym.models.recurrent.supervised import prefix_loss

FEW_SERIES = 2000
_LAST_RATE = 0.05  # As a share of the first.


class _Regime(NamedTuple):
    learning_rate: float
    # The weight of the loss at the halting step (Eq. 15 of Hartvigsen et al., 2020). The rest goes to every
    # prefix, which keeps the steps that the policy now skips worth exploring.
    at_halt: float


_FROM_SCRATCH = _Regime(learning_rate=1e-2, at_halt=0.0)
_FINE_TUNING = _Regime(learning_rate=3e-3, at_halt=0.9)
_ON_FEW_SERIES = _Regime(learning_rate=1e-2, at_halt=1.0)


class _PlayedMasks(SeriesLearner):
    """Supervises the model under the masks that the policy produced."""

    def __init__(self, network: Network, at_halt: float) -> None:
        super().__init__(network, seeds=[0])
        self._at_halt = at_halt

    def batch_loss(self, batch: Batch) -> Tensor:
        assert batch.halting_steps is not None
        return prefix_loss(self.network, batch, batch.halting_steps, self._at_halt)


class CoTrainer:
    """Collects episodes of `data` as they end, and on `update` makes one pass over them.

    Args:
        learning_rate: Adam's at the start. By default 0.003, or 0.01 if the model is untrained or the series
            are fewer than 2,000.
        batch_size: Episodes for each gradient step, at most.
    """

    def __init__(
        self, model: RecurrentModel, data: Dataset, learning_rate: float | None = None, batch_size: int = 128
    ) -> None:
        regime = _FROM_SCRATCH
        if model.trained:
            regime = _ON_FEW_SERIES if len(data) < FEW_SERIES else _FINE_TUNING
        self.model = model
        self._batch_size = batch_size
        self._first_rate = learning_rate or regime.learning_rate
        self._rate = self._first_rate
        self._learner = _PlayedMasks(model.network([model]), regime.at_halt)
        self._trainer = self._learner.trainer(Training(batch_size=batch_size), len(data), lambda update: self._rate)
        self._loader = Loader(self._learner.network, [data])
        self._index: list[int] = []
        self._steps: list[np.ndarray] = []
        model.remember(data)

    @property
    def pending(self) -> int:
        """The episodes that the next update will learn from."""
        return len(self._index)

    def add(self, index: int, steps: np.ndarray) -> None:
        """An episode of series `index` has ended, with the halting `steps [L]`."""
        self._index.append(index)
        self._steps.append(steps)

    def update(self, remaining: float = 1.0) -> float:
        """Train the model, and return the mean cross-entropy for each label.

        Args:
            remaining: The share of the whole training that is left. The learning rate falls with it.
        """
        index = np.array(self._index)
        steps = np.array(self._steps)
        self._index.clear()
        self._steps.clear()
        self._rate = self._first_rate * max(remaining, _LAST_RATE)
        # Episodes end in order of length, so batches take every n-th one.
        count = ceil(len(index) / self._batch_size)
        batches = ([self._loader.batch(index[i::count], steps[None, i::count])] for i in range(count))
        loss = self._trainer.run(batches)
        self.model.load_weights(self.weights())
        return loss / self.model.n_labels

    def weights(self) -> dict[str, np.ndarray]:
        return self._learner.network.weights(0)

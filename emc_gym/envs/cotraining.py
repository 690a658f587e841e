"""Trains an env's model on the episodes that are played on it."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models import Model
from emc_gym.models.recurrent.base import RecurrentModel

if TYPE_CHECKING:  # It imports torch.
    from emc_gym.models.recurrent.cotraining import CoTrainer

BATCH_SIZE = 128
# Where the end of training is unknown, the learning rate falls as 1 / (1 + episodes / this).
_EPISODES_TO_HALF_RATE = 20_000

# Both are keyed by a model's `id`. A trainer keeps its model alive, so no other can take that id.
_SHARED: "WeakValueDictionary[Hashable, EpisodeTrainer]" = WeakValueDictionary()
_LAST_TO_UPDATE: "WeakValueDictionary[int, EpisodeTrainer]" = WeakValueDictionary()


def trainable(model: Model) -> RecurrentModel:
    if not isinstance(model, RecurrentModel):
        raise ValueError(
            f'Co-training needs an LSTM or a TorchModel, such as "lstm" or "lstm-untrained", but the env\'s model '
            f"is {model!r}, which is frozen."
        )
    return model


class EpisodeTrainer:
    """Collects episodes of `data` as they end, and updates `model` in place with the supervised loss on them.

    A pickled or copied one goes on from the same weights, episodes and learning rate, with a fresh optimiser.

    Args:
        learning_rate, batch_size: As in `CoTrainer`.

    Attributes:
        episodes: How many the model has learnt from.
        losses: The mean cross-entropy for each label, at each update.
    """

    def __init__(
        self, model: Model, data: Dataset, learning_rate: float | None = None, batch_size: int = BATCH_SIZE
    ) -> None:
        self.model = trainable(model)
        self.data = data
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.episodes = 0
        self.losses: list[float] = []
        self._ended: list[tuple[int, np.ndarray]] = []
        self._trainer: CoTrainer | None = None

    @property
    def pending(self) -> int:
        """The episodes that the next update will learn from."""
        return len(self._ended)

    def add(self, index: int, steps: np.ndarray) -> None:
        """An episode of series `index` has ended, with the halting `steps [L]`."""
        self._ended.append((int(index), steps.copy()))

    def learn_from(self, indices: Sequence[int] | np.ndarray, steps: Sequence[np.ndarray] | np.ndarray) -> None:
        """`add` these episodes, and `update` if that fills a batch."""
        for episode in zip(indices, steps, strict=True):
            self.add(*episode)
        if self.pending >= self.batch_size:
            self.update()

    def update(self, remaining: float | None = None) -> None:
        """Make one pass over the pending episodes.

        Args:
            remaining: The share of the whole training that is left, if that is known. The learning rate falls with it.
        """
        # These keep torch out of `import emc_gym`.
        import torch

        from emc_gym.models.recurrent.cotraining import CoTrainer
        from emc_gym.threads import one_thread

        if not self._ended:
            return
        if remaining is None:
            remaining = 1 / (1 + self.episodes / _EPISODES_TO_HALF_RATE)
        # Many RL libraries step their envs with gradients turned off.
        with torch.inference_mode(False), torch.enable_grad(), one_thread():
            # A `CoTrainer` holds a copy of the weights, which another trainer's update makes stale.
            if self._trainer is None or _LAST_TO_UPDATE.get(id(self.model)) is not self:
                self._trainer = CoTrainer(self.model, self.data, self.learning_rate, self.batch_size)
            for episode in self._ended:
                self._trainer.add(*episode)
            self.losses.append(self._trainer.update(remaining))
        _LAST_TO_UPDATE[id(self.model)] = self
        self.episodes += len(self._ended)
        self._ended.clear()

    def weights(self) -> dict[str, np.ndarray]:
        """Those of the last update."""
        assert self._trainer is not None
        return self._trainer.weights()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_trainer": None}


def shared_trainer(model: Model, data: Dataset) -> EpisodeTrainer:
    """The one trainer of all envs that share `model` and its series."""
    key = id(model), data.fingerprint
    return _SHARED.setdefault(key, EpisodeTrainer(model, data))

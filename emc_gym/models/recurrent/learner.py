"""A network with a loss on batches of series, and how the `Training` settings apply to it."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from math import ceil

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.data import Dataset
from emc_gym.models.recurrent.batches import Batch, Loader
from emc_gym.models.recurrent.network import Network
from emc_gym.models.recurrent.settings import Training
from emc_gym.models.training import Learner, Trainer
from emc_gym.progress import Progress, no_progress

_MAX_GRADIENT_NORM = 1.0
_VALIDATION_BATCHES = 4  # Without gradients, a batch can be this many times as large.


class SeriesLearner(Learner):
    """Each member draws from its own generator, so it gets the updates that it would get alone."""

    def __init__(self, network: Network, seeds: Sequence[int]) -> None:
        super().__init__()
        self.network = network
        self.members = len(seeds)
        self.seed = seeds[0]
        self.rngs = [np.random.default_rng([seed, 1]) for seed in seeds]

    @abstractmethod
    def batch_loss(self, batch: Batch) -> Tensor:
        """`[K]`, a mean over the batch's series."""

    def validation_loss(self, batch: Batch) -> Tensor:
        return self.batch_loss(batch)

    def loss(self, batch: list[Batch]) -> Tensor:
        return _mean_over_series(self.batch_loss, batch)

    def validate(self, batches: list[Batch]) -> np.ndarray:
        """`[K]`, the score that early stopping minimises."""
        return _mean_over_series(self.validation_loss, batches).cpu().numpy()

    def decayed(self) -> list[nn.Parameter]:
        return self.network.decayed()

    def statistics(self) -> list[Tensor]:
        return [buffer for buffer in self.network.buffers() if buffer.is_floating_point()]

    def extra_weights(self, member: int) -> dict[str, np.ndarray]:
        """Those that it trained beside the network's."""
        return {}

    def trainer(self, settings: Training, n_series: int, learning_rate: Callable[[int], float]) -> Trainer:
        weight_decay = settings.weight_decay / max(n_series, settings.batch_size)
        return Trainer(self, learning_rate, weight_decay, _MAX_GRADIENT_NORM)

    def fit(
        self, trains: Sequence[Dataset], vals: Sequence[Dataset], settings: Training, progress: Progress = no_progress
    ) -> None:
        """Train each member on its own series, and leave it at its best epoch."""
        self.to(settings.device)
        train = Loader(self.network, trains, settings.device)
        val = Loader(self.network, vals, settings.device)
        val_order = np.arange(len(val))
        val_batches = [b for parts in val.batches(val_order, _VALIDATION_BATCHES * settings.batch_size) for b in parts]

        def epoch() -> Iterator[list[Batch]]:
            order = np.array([rng.permutation(len(train)) for rng in self.rngs])
            return train.batches(order, settings.batch_size)

        updates_per_epoch = ceil(len(train) / settings.batch_size)
        epochs = min(settings.epochs, ceil(settings.max_updates / updates_per_epoch))
        trainer = self.trainer(settings, len(train), lambda update: settings.learning_rate)
        trainer.fit(epoch, lambda: self.validate(val_batches), epochs, settings.patience, progress)


def _mean_over_series(loss: Callable[[Batch], Tensor], batches: list[Batch]) -> Tensor:
    n_series = sum(map(len, batches))
    return torch.stack([loss(batch) * (len(batch) / n_series) for batch in batches]).sum(0)

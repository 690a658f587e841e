"""The training loop that every stack shares."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.data import Dataset
from emc_gym.data.checks import whole_number
from emc_gym.models.feed import Batch, Feed
from emc_gym.models.lstm import LSTM
from emc_gym.models.progress import Progress, no_progress
from emc_gym.models.stack import LSTMStack
from emc_gym.models.threads import one_thread
from emc_gym.storage import storable

# The weights that are validated and kept are an average over about the last tenth of the updates.
_AVERAGING = 10


@storable("training")
@dataclass(frozen=True)
class Training:
    """How a stack is optimised.

    Attributes:
        learning_rate: Adam's.
        weight_decay: Decoupled, on the LSTM's gates. It is divided by the number of training
            series, as a prior's weight would be.
        batch_size: Series per update, at most.
        epochs: The most passes over the training series.
        max_updates: Caps the epochs on a large data set.
        patience: Stop after this many epochs without a lower validation loss.
        device: Where torch trains, such as `"cuda"`. The fitted models step on the CPU.
    """

    learning_rate: float = 1e-2
    weight_decay: float = 400.0
    batch_size: int = 128
    epochs: int = 200
    max_updates: int = 5000
    patience: int = 30
    device: str = "cpu"

    def __post_init__(self) -> None:
        for name in ("batch_size", "epochs", "max_updates", "patience"):
            whole_number(getattr(self, name), name)


class Learner(nn.Module, ABC):
    """K members' networks and losses. Every parameter has the member on its leading axis.

    Members share nothing: each has its own generator, gradient clipping and early stopping.
    """

    def __init__(self, models: Sequence[LSTM], seeds: Sequence[int]) -> None:
        super().__init__()
        self.lstm = LSTMStack(models)
        self.rngs = [np.random.default_rng([seed, 1]) for seed in seeds]

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """`[K]`, to minimise."""

    def loss_of_parts(self, parts: list[Batch]) -> Tensor:
        if len(parts) == 1:
            return self.loss(parts[0])
        sizes = [part.Y.shape[1] for part in parts]
        return torch.stack([self.loss(part) * size for part, size in zip(parts, sizes, strict=True)]).sum(0) / sum(
            sizes
        )

    def validation_loss(self, batch: Batch) -> Tensor:
        return self.loss(batch)

    def validate(self, batches: list[Batch]) -> np.ndarray:
        """`[K]`, the score that early stopping minimises."""
        losses = [self.validation_loss(batch).cpu().numpy() for batch in batches]
        return np.average(losses, axis=0, weights=[batch.Y.shape[1] for batch in batches])


class Optimiser:
    """AdamW, with each member's gradient clipped by itself."""

    def __init__(self, network: nn.Module, settings: Training, n_series: int) -> None:
        decay = settings.weight_decay / max(n_series, settings.batch_size)
        self._parameters = list(network.parameters())
        named = dict(network.named_parameters())
        gates = [named.pop(name) for name in list(named) if name.endswith("gates")]
        groups = [{"params": gates, "weight_decay": decay}, {"params": list(named.values()), "weight_decay": 0.0}]
        self.adam = torch.optim.AdamW(groups, settings.learning_rate, fused=True)

    def descend(self, losses: Tensor) -> None:
        gradients = torch.autograd.grad(losses.sum(), self._parameters, materialize_grads=True)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            parameter.grad = gradient.renorm(2, 0, 1.0)
        self.adam.step()


@one_thread()
@torch.enable_grad()
def fit_stack(
    learner: Learner,
    trains: Sequence[Dataset],
    vals: Sequence[Dataset],
    settings: Training,
    progress: Progress = no_progress,
) -> np.ndarray:
    """Train, leave each member at its best epoch, and return the validation scores `[epochs, K]`."""
    learner.to(settings.device)
    models = learner.lstm.models
    train, val = Feed(models, trains, settings.device), Feed(models, vals, settings.device)
    val_batches = [part for parts in val.batches(np.arange(len(val)), 4 * settings.batch_size) for part in parts]
    updates_per_epoch = -(-len(train) // settings.batch_size)
    epochs = min(settings.epochs, -(-settings.max_updates // updates_per_epoch))

    optimiser = Optimiser(learner, settings, len(train))
    current = [parameter.data for parameter in learner.parameters()]
    averaged, best = ([weights.clone() for weights in current] for _ in range(2))
    best_score, best_epoch = np.full(len(models), np.inf), np.zeros(len(models), int)
    history, updates = [], 0
    for epoch in range(epochs):
        order = np.array([rng.permutation(len(train)) for rng in learner.rngs])
        for parts in train.batches(order, settings.batch_size):
            optimiser.descend(learner.loss_of_parts(parts))
            updates += 1
            for average, weights in zip(averaged, current, strict=True):
                average.lerp_(weights, _AVERAGING / (updates + _AVERAGING - 1))

        _use(learner, averaged)
        with torch.inference_mode():
            history.append(learner.validate(val_batches))
        _use(learner, current)
        # A member out of patience keeps its best weights, however long its neighbours go on.
        improved = (history[-1] <= best_score) & (epoch - best_epoch <= settings.patience)
        best_score[improved], best_epoch[improved] = history[-1][improved], epoch
        members = np.flatnonzero(improved).tolist()
        for kept, average in zip(best, averaged, strict=True):
            kept[members] = average[members]
        progress((epoch + 1) / epochs)
        if (epoch - best_epoch >= settings.patience).all():
            break

    _use(learner, best)
    learner.lstm.write_back()
    return np.array(history)


def _use(learner: Learner, weights: list[Tensor]) -> None:
    for parameter, values in zip(learner.parameters(), weights, strict=True):
        parameter.data = values

"""Supervised training of the chain on given halting masks."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from emc_gym.data import Dataset
from emc_gym.data.checks import some_known_label
from emc_gym.models.feed import Batch
from emc_gym.models.lstm import LSTM
from emc_gym.models.stack import LSTMStack, Recurrence
from emc_gym.models.training import Learner, Training, fit_stack

PRETRAINING = Training(max_updates=1500, patience=20)


def cross_entropy(
    logits: Tensor, batch: Batch, weights: np.ndarray | float = 1.0, labels: list[int] | slice = slice(None)
) -> Tensor:
    """Eq. 15 for `logits [K, labels, n, B]`: `[K]`, summed over labels and the n guesses, averaged over series."""
    Y = batch.Y.swapaxes(1, 2)[:, labels, None]
    # A label's loss is −log σ(±logit); an unknown one has no weight.
    fit = torch.nn.functional.logsigmoid(logits * batch.tensor(np.int8(2) * (Y == 1) - 1))
    return (fit * batch.tensor(np.float32(weights / -Y.shape[-1]) * ~np.isnan(Y))).sum((1, 2, 3))


def prefix_loss(stack: LSTMStack, batch: Batch, halting_steps: np.ndarray, at_halt: float = 0.0) -> Tensor:
    """The cross-entropy at every step of every series, per step of the horizon, `[K]`.

    The LSTM reads the masks that `halting_steps [K, L, B]` imply. The share `at_halt` of the
    weight moves from all steps to those halting steps.
    """
    recurrence = Recurrence(stack, batch)
    steps = np.arange(1, batch.last_step.max() + 1)
    with torch.inference_mode():
        for t in steps:
            recurrence.step(halting_steps < t)
    reached = steps[:, None] <= batch.last_step[:, None, None]
    logits = stack.discriminate(recurrence.hidden_states())
    weights = reached / stack.models[0].horizon
    if at_halt:
        weights = (1 - at_halt) * weights + at_halt * (steps[:, None] == halting_steps[:, stack.supervised, None])
    return cross_entropy(logits, batch, weights, stack.supervised)


class PrefixLearner(Learner):
    """Supervises every prefix. Halting steps are drawn at random, so the model suits any policy."""

    def loss(self, batch: Batch) -> Tensor:
        horizon, shape = self.lstm.models[0].horizon, batch.Y.shape[:0:-1]
        steps = np.array([rng.integers(1, horizon + 1, shape) for rng in self.rngs])
        return prefix_loss(self.lstm, batch, steps)

    def validation_loss(self, batch: Batch) -> Tensor:
        never = np.broadcast_to(batch.last_step[:, None], batch.Y.swapaxes(1, 2).shape)
        return prefix_loss(self.lstm, batch, never)


def pretrained_lstm(
    train: Dataset, val: Dataset, seed: int = 0, settings: Training = PRETRAINING, kind: Callable[..., LSTM] = LSTM
) -> LSTM:
    """The model named `"lstm"`, or another `kind`: trained on `train`, and stopped early on `val`."""
    some_known_label(train.Y, "training")
    model = kind(train, seed=seed)
    fit_stack(PrefixLearner([model], [seed]), [train], [val], settings)
    return model

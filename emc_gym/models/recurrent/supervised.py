"""Supervised losses of the chain, under given halting masks."""

import numpy as np
import torch
from torch import Tensor

from emc_gym.models.recurrent.batches import Batch
from emc_gym.models.recurrent.learner import SeriesLearner
from emc_gym.models.recurrent.network import Network


def cross_entropy(logits: Tensor, batch: Batch, labels: list[int], weights: np.ndarray | float = 1.0) -> Tensor:
    """Eq. 15 for n guesses, `logits [n, K, B, labels]`: `[K]`, summed over guesses and labels, averaged over series."""
    Y = batch.Y[:, :, labels]
    # A label's loss is −log σ(±logit); an unknown one has no weight.
    log_likelihood = torch.nn.functional.logsigmoid(logits * batch.tensor(np.where(Y == 1, 1, -1)))
    known_weights = batch.tensor(np.float32(weights) * ~np.isnan(Y))
    return -(log_likelihood * known_weights).sum((0, 2, 3)) / len(batch)


def unroll(
    network: Network, batch: Batch, halting_steps: np.ndarray, n_steps: int | None = None
) -> tuple[list[Tensor], list[Tensor]]:
    """The features and the logits at each step, under the masks that `halting_steps [K, B, L]` imply."""
    inputs = batch.inputs[:n_steps]
    masks = batch.tensor(halting_steps < _each_step(len(inputs)))
    features = []
    logits = []
    state = None
    for x, halted in zip(inputs, masks, strict=True):
        step_features, step_logits, state = network(x, halted, state)
        features.append(step_features)
        logits.append(step_logits)
    return features, logits


def never_halting(batch: Batch) -> np.ndarray:
    return np.broadcast_to(batch.last_step[:, :, None], batch.Y.shape)


def prefix_loss(network: Network, batch: Batch, halting_steps: np.ndarray, at_halt: float = 0.0) -> Tensor:
    """The cross-entropy at every step of every series, per step of the horizon, `[K]`.

    The share `at_halt` of the weight moves from all steps to the `halting_steps [K, B, L]`.
    """
    _, logits = unroll(network, batch, halting_steps)
    t = _each_step(len(logits))
    weights = (t <= batch.last_step[:, :, None]) / network.horizon
    if at_halt:
        weights = (1 - at_halt) * weights + at_halt * (t == halting_steps[:, :, network.supervised])
    return cross_entropy(torch.stack(logits), batch, network.supervised, weights)


class PrefixLearner(SeriesLearner):
    """Supervises every prefix. Halting steps are drawn at random, so the model suits any policy."""

    def batch_loss(self, batch: Batch) -> Tensor:
        steps = np.array([rng.integers(1, self.network.horizon + 1, batch.Y.shape[1:]) for rng in self.rngs])
        return prefix_loss(self.network, batch, steps)

    def validation_loss(self, batch: Batch) -> Tensor:
        return prefix_loss(self.network, batch, never_halting(batch))


def _each_step(n_steps: int) -> np.ndarray:
    """`[T, 1, 1, 1]`, from 1."""
    return np.arange(1, n_steps + 1).reshape(-1, 1, 1, 1)

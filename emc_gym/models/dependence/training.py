"""Trains a `ConditionalNetwork` by showing it the true values of random subsets of the labels."""

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.models.dependence.held_out import HeldOut
from emc_gym.models.dependence.network import INPUTS_PER_LABEL, ConditionalNetwork, conditional_logits, network_inputs
from emc_gym.models.training import Learner, Trainer

_WIDTH = 64
_UPDATES = 600
_BATCH = 512
_LEARNING_RATE = 0.02
_PRIOR_PRECISION = 0.5  # Of a Gaussian prior on the weights, against the log-likelihood of one step for each series.


class _Conditionals(Learner):
    """A batch is the indices of some rows."""

    def __init__(self, examples: HeldOut, rng: np.random.Generator) -> None:
        super().__init__()
        n_labels = examples.Y.shape[1]
        n_inputs = INPUTS_PER_LABEL * n_labels
        self.direct = nn.Parameter(torch.zeros(n_labels, n_labels))
        self.first = nn.Parameter(torch.from_numpy(rng.standard_normal((_WIDTH, n_inputs), np.float32)) / n_inputs**0.5)
        self.bias = nn.Parameter(torch.zeros(_WIDTH, 1))
        self.last = nn.Parameter(torch.zeros(n_labels, _WIDTH))
        self._examples = examples
        self._rng = rng

    def loss(self, batch: np.ndarray) -> Tensor:
        Y = self._examples.Y[batch].T
        share_shown = self._rng.random(len(batch))
        shown = ~np.isnan(Y) & (self._rng.random(Y.shape) < share_shown)
        asked = ~np.isnan(Y) & ~shown
        inputs = network_inputs(self._examples.proba[batch].T, Y == 1, shown)
        logits = conditional_logits(self, *map(torch.from_numpy, inputs))
        signs = torch.from_numpy(np.where(Y == 1, 1, -1))
        log_likelihood = (nn.functional.logsigmoid(signs * logits) * torch.from_numpy(asked)).sum() / len(batch)
        squares = sum(weights.square().sum() for weights in (self.direct, self.first, self.last))
        return _PRIOR_PRECISION / 2 * squares / self._examples.n_series - log_likelihood


def learn_dependence(examples: HeldOut) -> ConditionalNetwork:
    rng = np.random.default_rng(0)
    learner = _Conditionals(examples, rng)
    trainer = Trainer(learner, lambda update: _LEARNING_RATE * (1 - update / _UPDATES))
    trainer.run(rng.integers(len(examples.proba), size=_BATCH) for _ in range(_UPDATES))
    return ConditionalNetwork(**{name: weights.detach().numpy() for name, weights in learner.named_parameters()})

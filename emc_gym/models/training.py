"""The one loop that trains networks: the models, RHC and its baselines, ELECTS, and co-training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.models.early_stopping import EarlyStopping
from emc_gym.progress import Progress, no_progress
from emc_gym.threads import one_thread, seeded

_AVERAGING = 10


class Learner(nn.Module, ABC):
    """Parameters and their loss.

    It may hold several `members` that share nothing; every parameter then has the member on its leading axis,
    and each member has its own gradient clipping and early stopping.
    """

    members = 1
    seed = 0  # Of torch's generator, from which dropout draws.

    @abstractmethod
    def loss(self, batch: Any) -> Tensor:
        """`[members]`, to minimise."""

    def decayed(self) -> list[nn.Parameter]:
        """The parameters that weight decay acts on."""
        return list(self.parameters())

    def statistics(self) -> list[Tensor]:
        """Buffers that training changes, such as batch normalisation's. They are averaged and kept with the weights."""
        return []


class Trainer:
    """AdamW on a learner, with a running average of its weights.

    Args:
        learning_rate: A function of the number of updates made so far.
        max_gradient_norm: For each parameter of each member.
        averaging: The average spans about the last `1 / averaging` of the updates.
    """

    def __init__(
        self,
        learner: Learner,
        learning_rate: Callable[[int], float],
        weight_decay: float = 0.0,
        max_gradient_norm: float | None = None,
        averaging: int = _AVERAGING,
    ) -> None:
        self.learner = learner
        self.updates = 0
        self._learning_rate = learning_rate
        self._max_gradient_norm = max_gradient_norm
        self._averaging = averaging
        self._parameters = [parameter for parameter in learner.parameters() if parameter.requires_grad]
        self._weights = [*self._parameters, *learner.statistics()]
        self._average = [weights.detach().clone() for weights in self._weights]
        decayed = set(learner.decayed())
        groups = [
            {"params": [p for p in self._parameters if p in decayed], "weight_decay": weight_decay},
            {"params": [p for p in self._parameters if p not in decayed], "weight_decay": 0.0},
        ]
        self._optimiser = torch.optim.AdamW(groups, fused=True)

    @one_thread()
    @torch.enable_grad()
    def run(self, batches: Iterable[Any]) -> float:
        """Make an update for each batch, and return the mean loss."""
        self.learner.train()
        losses = []
        seed = np.random.SeedSequence([self.learner.seed, self.updates]).generate_state(1).item()
        with seeded(seed, self._parameters[0].device):
            for batch in batches:
                loss = self.learner.loss(batch).sum()
                self._descend(loss)
                losses.append(loss.detach())
        return float(torch.stack(losses).mean())

    @one_thread()
    def fit(
        self,
        batches: Callable[[], Iterable[Any]],
        validate: Callable[[], np.ndarray],
        epochs: int,
        patience: int,
        progress: Progress = no_progress,
    ) -> None:
        """Train, and leave each member with the averaged weights of its best epoch.

        Args:
            batches: Gives one epoch's.
            validate: Gives each member's score; lower is better.
        """
        members = self.learner.members
        stopping = EarlyStopping(patience, members)
        best = [weights.clone() for weights in self._average]
        for epoch in range(epochs):
            self.run(batches())
            self.learner.eval()
            with self._using(self._average), torch.no_grad():
                improved = np.flatnonzero(stopping.improved(validate())).tolist()
            for kept, average in zip(best, self._average, strict=True):
                kept.view(members, -1)[improved] = average.view(members, -1)[improved]
            progress((epoch + 1) / epochs)
            if stopping.exhausted:
                break
        self._set_weights(best)

    def _descend(self, loss: Tensor) -> None:
        gradients = torch.autograd.grad(loss, self._parameters, materialize_grads=True)
        for parameter, gradient in zip(self._parameters, gradients, strict=True):
            if self._max_gradient_norm is not None:
                by_member = gradient.reshape(self.learner.members, -1)
                gradient = by_member.renorm(p=2, dim=0, maxnorm=self._max_gradient_norm).view_as(parameter)
            parameter.grad = gradient.contiguous()
        for group in self._optimiser.param_groups:
            group["lr"] = self._learning_rate(self.updates)
        self._optimiser.step()
        for average, weights in zip(self._average, self._weights, strict=True):
            average.lerp_(weights.detach(), self._averaging / (self.updates + self._averaging))
        self.updates += 1

    def _set_weights(self, weights: list[Tensor]) -> None:
        for tensor, values in zip(self._weights, weights, strict=True):
            tensor.data = values

    @contextmanager
    def _using(self, weights: list[Tensor]) -> Iterator[None]:
        current = [tensor.data for tensor in self._weights]
        self._set_weights(weights)
        yield
        self._set_weights(current)

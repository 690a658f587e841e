"""Exploration in which labels halt together."""

from typing import Any

import torch
from stable_baselines3.common.distributions import BernoulliDistribution
from torch import Tensor

_SHARED_DRAWS = 0.4
_LEAST_PROBABILITY = 1e-12


class CorrelatedBernoulli(BernoulliDistribution):
    """Each label halts with its own probability; but for some actions, one uniform draw decides them all.

    If the cost couples labels, halting all of them can beat waiting while halting some is worse than either.
    Independent draws nearly always try some, so a policy would stay with whichever it learnt first.
    """

    def sample(self) -> Tensor:
        halting = self.distribution.probs
        own = torch.rand_like(halting)
        is_shared = torch.rand_like(halting[:, :1]) < _SHARED_DRAWS
        return (torch.where(is_shared, own[:, :1], own) < halting).float()

    def log_prob(self, actions: Any) -> Tensor:
        halting = self.distribution.probs
        # One draw gives this action if it lies below the probabilities of those that halt, and above the others'.
        highest = torch.where(actions > 0, halting, 1).amin(1)
        lowest = torch.where(actions > 0, 0, halting).amax(1)
        if_shared = (highest - lowest).clamp(min=0)
        if_independent = super().log_prob(actions).exp()
        return (_SHARED_DRAWS * if_shared + (1 - _SHARED_DRAWS) * if_independent + _LEAST_PROBABILITY).log()

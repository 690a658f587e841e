"""A critic for a `Box` action of which only the sign matters, and TD3's policy with that critic."""

from typing import Any

import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.td3.policies import TD3Policy
from torch import Tensor, nn


class _WaitOrHalt(nn.Module):
    """From features followed by one action to the value of waiting, or of halting if the action is above 0."""

    def __init__(self, features_dim: int, net_arch: list[int], activation_fn: type[nn.Module]) -> None:
        super().__init__()
        self.values = nn.Sequential(*create_mlp(features_dim, 2, net_arch, activation_fn))

    def forward(self, inputs: Tensor) -> Tensor:
        action = inputs[:, -1:]
        waiting, halting = self.values(inputs[:, :-1]).chunk(2, dim=1)
        value = torch.where(action > 0, halting, waiting)
        # A straight-through estimator: this term is 0, and its gradient is the slope from action −1 to action 1.
        return value + (action - action.detach()) * (halting - waiting) / 2


class SignCritic(ContinuousCritic):
    """Gives the actor the advantage of halting as its gradient, wherever the action is.

    The true value is a step in the action, flat on either side of 0. A stock critic that has learnt this gives
    no gradient, so an actor that once halts everywhere stays there.
    """

    def __init__(self, *, features_dim: int, net_arch: list[int], activation_fn: type[nn.Module], **rest: Any) -> None:
        super().__init__(features_dim=features_dim, net_arch=net_arch, activation_fn=activation_fn, **rest)
        self.q_networks = [_WaitOrHalt(features_dim, net_arch, activation_fn) for _ in range(self.n_critics)]
        for i, network in enumerate(self.q_networks):
            self.add_module(f"qf{i}", network)  # In place of the stock one.


class SignTD3Policy(TD3Policy):
    """For TD3 and DDPG on the per-label view."""

    def make_critic(self, features_extractor: BaseFeaturesExtractor | None = None) -> ContinuousCritic:
        arguments = self._update_features_extractor(self.critic_kwargs, features_extractor)
        return SignCritic(**arguments).to(self.device)

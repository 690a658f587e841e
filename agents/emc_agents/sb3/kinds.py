"""The kinds of SB3 policy, and where each keeps what halting needs. An algorithm's row names its kind."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from emc_agents.hazard import Memory

_BOX_START = -1.0  # Before the squashing tanh.


class PolicyKind(ABC):
    """
    Attributes:
        sharpness: Turns its scores into log-odds. A greedy policy has no probability; with its score scaled up,
            the sign decides, and the dial can still shift it.
    """

    sharpness = 1e4

    @abstractmethod
    def scores(self, policy: Any, seen: Tensor, starts: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        """How much it prefers halting, a row for each of `seen`; and a recurrent policy's new memory."""

    @abstractmethod
    def layers(self, policy: Any) -> list[nn.Module]:
        """The modules of a stock policy that turn an observation into its scores."""

    def memory(self, policy: Any) -> nn.LSTM | None:
        return None

    def start_patient(self, policy: Any, space: Any, halt_rate: float) -> None:  # noqa: B027
        """Bias a new policy to halt at about that rate, if it has an actor."""


class ActorCritic(PolicyKind):
    sharpness = 1.0

    def scores(self, policy: Any, seen: Tensor, starts: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        return _halting_logits(policy.get_distribution(seen)), ()

    def layers(self, policy: Any) -> list[nn.Module]:
        return [*policy.mlp_extractor.policy_net, policy.action_net]

    def start_patient(self, policy: Any, space: Any, halt_rate: float) -> None:
        bias = policy.action_net.bias.data
        log_odds = float(np.log(halt_rate / (1 - halt_rate)))
        if isinstance(space, spaces.Box):
            bias.fill_(torch.special.ndtri(torch.tensor(halt_rate)) * policy.log_std.data.exp().mean())
        elif isinstance(space, spaces.Discrete):
            bias.copy_(torch.tensor([log_odds * action.bit_count() for action in range(space.n)]))
        else:  # One logit for each label, or a pair: wait, halt.
            bias.view(space.shape[0], -1)[:, -1] = log_odds


class Recurrent(ActorCritic):
    def scores(self, policy: Any, seen: Tensor, starts: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        blank = np.zeros((policy.lstm_actor.num_layers, len(seen), policy.lstm_output_dim), np.float32)
        states = tuple(seen.new_tensor(state) for state in memory or (blank, blank))
        distribution, states = policy.get_distribution(seen, states, starts)
        return _halting_logits(distribution), tuple(state.cpu().numpy() for state in states)

    def memory(self, policy: Any) -> nn.LSTM:
        return policy.lstm_actor


class QNetwork(PolicyKind):
    def scores(self, policy: Any, seen: Tensor, starts: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        return policy.q_net(seen).diff(), ()

    def layers(self, policy: Any) -> list[nn.Module]:
        return list(policy.q_net.q_net)


class QuantileNetwork(PolicyKind):
    def scores(self, policy: Any, seen: Tensor, starts: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        return policy.quantile_net(seen).mean(1).diff(), ()

    def layers(self, policy: Any) -> list[nn.Module]:
        return list(policy.quantile_net.quantile_net)


class SquashedGaussian(PolicyKind):
    """As SAC's. The action is read before its tanh, which would flatten the scores that the dial ranks."""

    def scores(self, policy: Any, seen: Tensor, starts: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        return policy.actor.get_action_dist_params(seen)[0], ()

    def layers(self, policy: Any) -> list[nn.Module]:
        return [*policy.actor.latent_pi, policy.actor.mu]

    def start_patient(self, policy: Any, space: Any, halt_rate: float) -> None:
        _last_linear(policy.actor.mu).bias.data.fill_(_BOX_START)


class Deterministic(PolicyKind):
    """As TD3's, and likewise read before its tanh."""

    def scores(self, policy: Any, seen: Tensor, starts: Tensor, memory: Memory) -> tuple[Tensor, Memory]:
        actor = policy.actor
        return actor.mu[:-1](actor.extract_features(seen, actor.features_extractor)), ()

    def layers(self, policy: Any) -> list[nn.Module]:
        return list(policy.actor.mu[:-1])

    def start_patient(self, policy: Any, space: Any, halt_rate: float) -> None:
        for actor in (policy.actor, policy.actor_target):
            _last_linear(actor.mu).bias.data.fill_(_BOX_START)


KINDS: dict[str, PolicyKind] = {
    "actor-critic": ActorCritic(),
    "recurrent": Recurrent(),
    "q-network": QNetwork(),
    "quantile-network": QuantileNetwork(),
    "squashed-gaussian": SquashedGaussian(),
    "deterministic": Deterministic(),
}


def _last_linear(module: nn.Module) -> nn.Linear:
    return [layer for layer in module.modules() if isinstance(layer, nn.Linear)][-1]


def _halting_logits(distribution: Any) -> Tensor:
    """From SB3's wrapper of a torch distribution, or of one for each label."""
    inner = getattr(distribution, "distributions", None) or distribution.distribution
    if isinstance(inner, torch.distributions.Bernoulli):
        return inner.logits
    if isinstance(inner, torch.distributions.Normal):
        return torch.special.ndtr(inner.mean / inner.stddev).logit()
    pairs = inner if isinstance(inner, list) else [inner]
    return torch.cat([pair.logits.diff() for pair in pairs], dim=1)

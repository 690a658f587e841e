"""An actor-critic policy for the joint action, with one network shared by all labels."""

from typing import Any

import torch
from stable_baselines3.common.policies import ActorCriticPolicy
from torch import Tensor, nn

from emc_agents.sb3.features import LabelFeatures

# Adam moves every weight at one pace. These scales make logits sharpen fast, values move gently, and
# the model's state, which is easy to overfit, count late.
_LOGIT_SCALE, _VALUE_SCALE, _CONTEXT_SCALE = 5.0, 0.1, 0.1


class _LabelNetwork(nn.Module):
    """One number for each label, 0 if it has halted. Its input is an observation, then any memory."""

    def __init__(self, features: LabelFeatures, memory_size: int, width: int) -> None:
        super().__init__()
        self.features = features
        self.own = nn.Linear(features.size, width, bias=False)
        self.identity = nn.Parameter(torch.empty(width).uniform_(-0.5, 0.5).repeat(features.n_labels, 1))
        self.context = nn.Parameter(torch.zeros(features.layout.state.stop + memory_size, width))
        self.rest = nn.Sequential(nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True), nn.Linear(width, 1))
        for parameter in self.rest[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, latent: Tensor) -> Tensor:
        layout = self.features.layout
        series, labels = (latent[:, layout.halted] == 0).nonzero(as_tuple=True)
        own = self.features(latent.detach())[series, labels]
        hidden = self.own(own) + self.identity.index_select(0, labels)
        if len(self.context):
            context = torch.cat((latent[:, layout.state], latent[:, layout.size :]), dim=1)
            hidden = hidden + (_CONTEXT_SCALE * context @ self.context).index_select(0, series)
        outputs = latent.new_zeros(len(latent), self.features.n_labels)
        return outputs.index_put((series, labels), self.head(hidden, own))

    def head(self, hidden: Tensor, own: Tensor) -> Tensor:
        return self.rest(hidden)[:, 0]


class _Actor(_LabelNetwork):
    """Halting logits, `[B, L]`, or `[B, 2L]` for distributions that want one to wait and one to halt."""

    def __init__(self, features: LabelFeatures, memory_size: int, width: int, outputs: int, trust: float) -> None:
        super().__init__(features, memory_size, width)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.trust = trust

    def head(self, hidden: Tensor, own: Tensor) -> Tensor:
        return _LOGIT_SCALE * super().head(hidden, own) + self.trust * own[:, LabelFeatures.SURENESS]

    def forward(self, latent: Tensor) -> Tensor:
        logits, is_open = super().forward(latent), 1 - latent[:, self.features.layout.halted].detach()
        if len(self.bias) == self.features.n_labels:
            return logits + self.bias * is_open
        pairs = torch.stack((torch.zeros_like(logits), logits), dim=-1) + self.bias.view(-1, 2) * is_open[..., None]
        return pairs.flatten(1)


class _Critic(_LabelNetwork):
    def forward(self, latent: Tensor) -> Tensor:
        return _VALUE_SCALE * super().forward(latent).mean(1, keepdim=True)


class SharedAcrossLabels:
    """Mixin for an SB3 actor-critic policy: replaces its two heads with networks shared by all labels.

    What is learnt about one label then carries over to the others, and a halted label's logit is
    a constant, so it adds no gradient.

    Args:
        features: `LabelFeatures(env.model, env.cost)`.
        width: Of the two hidden layers.
        trust: Above 0, the untrained policy is a soft confidence threshold of this steepness, and the network
            learns a correction to it. That helps where series are few and rewards noisy.
    """

    action_net: Any
    value_net: Any

    def __init__(
        self: Any, *args: Any, features: LabelFeatures, width: int = 32, trust: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(*args, **kwargs | {"net_arch": []})
        self._label_arguments = {"features": features, "width": width, "trust": trust}
        memory_size = getattr(self, "lstm_output_dim", 0)
        self.action_net = _Actor(features, memory_size, width, self.action_net.out_features, trust)
        self.value_net = _Critic(features, memory_size, width)
        learning_rate = self.optimizer.defaults["lr"]
        self.optimizer = self.optimizer_class(self.parameters(), lr=learning_rate, **self.optimizer_kwargs)

    def _get_constructor_parameters(self: Any) -> dict[str, Any]:
        return super()._get_constructor_parameters() | self._label_arguments  # type: ignore[misc]


class HaltingPolicy(SharedAcrossLabels, ActorCriticPolicy):
    """For PPO, A2C and TRPO."""

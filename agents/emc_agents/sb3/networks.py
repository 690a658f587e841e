"""An actor and a critic for the joint action, each one network that all labels share. They need only torch."""

import torch
from torch import Tensor, nn

from emc_agents.sb3.features import LabelFeatures
from emc_gym.envs.label_features import CONFIDENCE, N_LABEL_FEATURES, N_OTHER_FEATURES

_IDENTITY_SPREAD = 0.5


class LabelNetwork(nn.Module):
    """One number for each label, 0 if it has halted. Its input is an observation, then any memory.

    Adam moves every weight at one pace. The scales of this class and its subclasses make logits sharpen fast,
    values move gently, and the model's state, which is easy to overfit, count late.

    It sees a summary of the other labels if the cost couples them. Otherwise they cannot matter.

    Args:
        state_per_label: Each label also has weights of its own on the model's state, so that it can find its
            part of that.
    """

    context_scale = 0.1
    others_scale = 3.0

    def __init__(self, features: LabelFeatures, memory_size: int, width: int, state_per_label: bool) -> None:
        super().__init__()
        layout = features.layout
        self.features = features
        self.own = nn.Linear(N_LABEL_FEATURES, width, bias=False)
        identity = torch.empty(width).uniform_(-_IDENTITY_SPREAD, _IDENTITY_SPREAD)
        self.identity = nn.Parameter(identity.repeat(layout.n_labels, 1))
        self.context = nn.Parameter(torch.zeros(layout.state_size + memory_size, width))
        self.rest = nn.Sequential(nn.ReLU(True), nn.Linear(width, width), nn.ReLU(True), nn.Linear(width, 1))
        for parameter in self.rest[-1].parameters():
            nn.init.zeros_(parameter)
        self.others = nn.Linear(N_OTHER_FEATURES, width, bias=False) if features.cost.couples_labels else None
        self.own_state = None
        if state_per_label and layout.state_size:
            self.own_state = nn.Parameter(torch.zeros(layout.state_size, layout.n_labels * width))

    def forward(self, latent: Tensor) -> Tensor:
        layout = self.features.layout
        series, labels = (latent[:, layout.halted] == 0).nonzero(as_tuple=True)
        own = self.features(latent)[series, labels]
        hidden = self.own(own) + self.identity.index_select(0, labels)
        if len(self.context):
            context = torch.cat((latent[:, layout.state], latent[:, layout.size :]), dim=1)
            hidden = hidden + (self.context_scale * context @ self.context).index_select(0, series)
        if self.own_state is not None:
            of_state = (latent[:, layout.state] @ self.own_state).unflatten(1, self.identity.shape)
            hidden = hidden + of_state[series, labels]
        if self.others is not None:
            hidden = hidden + self.others(self.others_scale * self.features.others(latent)[series, labels])
        outputs = latent.new_zeros(len(latent), layout.n_labels)
        return outputs.index_put((series, labels), self.head(hidden, own))

    def head(self, hidden: Tensor, own: Tensor) -> Tensor:
        return self.rest(hidden)[:, 0]


class Actor(LabelNetwork):
    """Halting logits, `[B, L]`, or `[B, 2L]` for distributions that want one to wait and one to halt."""

    logit_scale = 5.0

    def __init__(
        self, features: LabelFeatures, memory_size: int, width: int, state_per_label: bool, outputs: int, trust: float
    ) -> None:
        super().__init__(features, memory_size, width, state_per_label)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.trust = trust

    def head(self, hidden: Tensor, own: Tensor) -> Tensor:
        return self.logit_scale * super().head(hidden, own) + self.trust * own[:, CONFIDENCE]

    def forward(self, latent: Tensor) -> Tensor:
        layout = self.features.layout
        logits = super().forward(latent)
        is_open = 1 - latent[:, layout.halted].detach()
        if len(self.bias) == layout.n_labels:
            return logits + self.bias * is_open
        pairs = torch.stack((torch.zeros_like(logits), logits), dim=-1) + self.bias.view(-1, 2) * is_open[..., None]
        return pairs.flatten(1)


class Critic(LabelNetwork):
    value_scale = 0.1

    def forward(self, latent: Tensor) -> Tensor:
        return self.value_scale * super().forward(latent).mean(1, keepdim=True)

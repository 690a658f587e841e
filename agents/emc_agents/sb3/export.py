"""A trained SB3 policy as plain arrays, which need no SB3 to act."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emc_agents.hazard import HazardPolicy, Memory
from emc_agents.policy import Observation
from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.networks import Actor
from emc_gym.saving.fields import TRANSIENT, Finite, Floats, Positive

ACTIVATIONS = {"ReLU": torch.relu, "Tanh": torch.tanh}
_ARRAYS_PER_LSTM_LAYER = 4


@dataclass(eq=False)
class ExportedActor:
    """The `weights` and settings of an `Actor`, and those of the `nn.LSTM` before it if the policy is recurrent."""

    weights: dict[str, Floats]
    recurrence: dict[str, Floats]
    trust: Finite
    logit_scale: Positive
    context_scale: Positive

    @classmethod
    def of(cls, actor: Actor, lstm: nn.LSTM | None) -> "ExportedActor":
        recurrence = {} if lstm is None else arrays(lstm)
        return cls(arrays(actor), recurrence, actor.trust, actor.logit_scale, actor.context_scale)

    def modules(self, features: LabelFeatures) -> tuple[Actor, nn.LSTM | None]:
        memory_size = self.recurrence["weight_hh_l0"].shape[1] if self.recurrence else 0
        width = self.weights["identity"].shape[1]
        lstm = None
        with torch.random.fork_rng(devices=[]):  # New modules draw weights.
            actor = Actor(
                features, memory_size, width, "own_state" in self.weights, len(self.weights["bias"]), self.trust
            )
            if self.recurrence:
                lstm = nn.LSTM(features.layout.size, memory_size, len(self.recurrence) // _ARRAYS_PER_LSTM_LAYER)
                lstm.load_state_dict(_tensors(self.recurrence))
        actor.load_state_dict(_tensors(self.weights))
        actor.logit_scale = self.logit_scale
        actor.context_scale = self.context_scale
        return actor, lstm


@dataclass(eq=False)
class ExportedPolicy(HazardPolicy):
    """What is saved of an `SB3Agent`'s policy.

    Attributes:
        network: The actor that labels share; or a plain network, as `(weight, bias)` pairs and names of activations.
        per_label: Whether it reads one slot for each label, or the joint observation.
        sharpness: As in `PolicyKind`.
        max_margin: As in `LabelFeatures`.
    """

    network: ExportedActor | list[tuple[Floats, Floats] | str]
    per_label: bool
    sharpness: Positive
    max_margin: Positive

    _features: LabelFeatures | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)
    _modules: Any = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    @torch.no_grad()
    def logits(self, seen: Observation, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        if self._features is None:
            self._features = LabelFeatures(seen.layout, seen.cost)
            self._features.max_margin = self.max_margin
        values = torch.tensor(self._features.slots(seen.array) if self.per_label else seen.array)
        if isinstance(self.network, ExportedActor):
            self._modules = self._modules or self.network.modules(self._features)
            actor, lstm = self._modules
            values, memory = _through_actor(actor, lstm, values, seen.step > 1, memory)
        else:
            values = _through_layers(self.network, values)
        scores = values.numpy().reshape(*seen.proba.shape, -1)
        if scores.shape[2] > 1:  # Pairs, to wait and to halt; QR-DQN has one for each quantile.
            scores = scores[:, :, 1::2] - scores[:, :, ::2]
        return self.sharpness * scores.mean(2), memory


def arrays(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: weights.cpu().numpy() for name, weights in module.state_dict().items()}


def _tensors(weights: dict[str, np.ndarray]) -> dict[str, Tensor]:
    return {name: torch.tensor(array) for name, array in weights.items()}


def _through_actor(
    actor: Actor, lstm: nn.LSTM | None, values: Tensor, continuing: np.ndarray, memory: Memory
) -> tuple[Tensor, Memory]:
    if lstm is None:
        return actor(values), ()
    state = tuple(torch.tensor(part * continuing) for part in memory) if memory else None
    output, (hidden, cell) = lstm(values[None], state)
    return actor(torch.cat((values, output[0]), dim=1)), (hidden.numpy(), cell.numpy())


def _through_layers(layers: list[Any], values: Tensor) -> Tensor:
    for layer in layers:
        if isinstance(layer, str):
            values = ACTIVATIONS[layer](values)
        else:
            weight, bias = layer
            values = nn.functional.linear(values, torch.tensor(weight), torch.tensor(bias))
    return values

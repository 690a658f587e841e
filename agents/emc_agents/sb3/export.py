"""A trained SB3 policy as plain arrays, which need no SB3 to act."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from torch import nn

from emc_agents.hazard import HazardAgent, Memory
from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.logits import GREEDY_SHARPNESS
from emc_agents.sb3.policies import _Actor
from emc_gym import Dataset
from emc_gym.models.progress import Progress

if TYPE_CHECKING:
    from emc_agents.sb3.agent import SB3Agent

_ACTIVATIONS = {"ReLU": torch.relu, "Tanh": torch.tanh}


@dataclass(kw_only=True, eq=False)
class ExportedPolicy(HazardAgent):
    """What `EarlyClassifier.save` keeps of an `SB3Agent`.

    Attributes:
        per_label: Whether it reads one slot for each label, or the joint observation.
        layers: A plain network: `(weight, bias)` pairs and the names of activations.
        actor, trust: The weights and setting of the `_Actor` that labels share, if there is one.
        recurrence: The weights of a recurrent policy's `nn.LSTM`.
    """

    per_label: bool
    sharpness: float = 1.0
    layers: list[Any] = field(default_factory=list)
    actor: dict[str, np.ndarray] = field(default_factory=dict)
    trust: float = 0.0
    recurrence: dict[str, np.ndarray] = field(default_factory=dict)

    transient: ClassVar[tuple[str, ...]] = (*HazardAgent.transient, "_modules")

    @cached_property
    def _modules(self) -> tuple[LabelFeatures, _Actor | None, nn.LSTM | None]:
        features, actor, lstm = LabelFeatures(self.model_, self.cost), None, None
        size = self.recurrence["weight_hh_l0"].shape[1] if self.recurrence else 0
        with torch.random.fork_rng(devices=[]):
            if self.actor:
                actor = _Actor(features, size, self.actor["identity"].shape[1], len(self.actor["bias"]), self.trust)
                actor.load_state_dict({name: torch.tensor(array) for name, array in self.actor.items()})
            if self.recurrence:
                lstm = nn.LSTM(self.layout.size, size, len(self.recurrence) // 4)
                lstm.load_state_dict({name: torch.tensor(array) for name, array in self.recurrence.items()})
        return features, actor, lstm

    @torch.no_grad()
    def halting_logits(self, observations: np.ndarray, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        features, actor, lstm = self._modules
        values = torch.tensor(features.slots(observations) if self.per_label else observations)
        if lstm is not None:
            continuing = self._step_count(observations) > 1
            output, state = lstm(values[None], tuple(torch.tensor(part * continuing) for part in memory) or None)
            values, memory = torch.cat((values, output[0]), dim=1), tuple(part.numpy() for part in state)
        for layer in self.layers:
            linear = not isinstance(layer, str)
            values = nn.functional.linear(values, *map(torch.tensor, layer)) if linear else _ACTIVATIONS[layer](values)
        scores = (values if actor is None else actor(values)).numpy().reshape(len(observations), features.n_labels, -1)
        if scores.shape[2] > 1:  # Pairs, to wait and to halt; QR-DQN has one for each quantile.
            scores = scores[:, :, 1::2] - scores[:, :, ::2]
        return self.sharpness * scores.mean(2), memory

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        self._calibrate(val)


def export(agent: "SB3Agent") -> ExportedPolicy:
    """Raises a `TypeError` unless the result gives the agent's own answers."""
    exported = ExportedPolicy(cost=agent.cost, budget=agent.budget, seed=agent.seed, per_label=bool(agent._slots))
    exported.model_, exported.haste_ = agent.model_, agent.haste_
    probes = np.random.default_rng(0).random((32, agent.layout.size), np.float32)
    probes[:, agent.layout.halted] = 0
    try:
        _copy_weights(agent.policy_, exported)
        ours, theirs = (each.halting_logits(probes)[0] / exported.sharpness for each in (exported, agent))
        faithful = np.allclose(ours, theirs, rtol=1e-4, atol=1e-4)
    except (AttributeError, KeyError, RuntimeError, ValueError):
        faithful = False
    if not faithful:
        raise TypeError(
            f"This {type(agent.policy_).__name__} cannot be saved as arrays. Only the built-in networks can, "
            f"with any net_arch and the activations {' and '.join(_ACTIVATIONS)}."
        )
    return exported


def _copy_weights(policy: Any, exported: ExportedPolicy) -> None:
    def arrays(module: nn.Module) -> dict[str, np.ndarray]:
        return {name: weights.cpu().numpy() for name, weights in module.state_dict().items()}

    if isinstance(getattr(policy, "action_net", None), _Actor):
        exported.actor, exported.trust = arrays(policy.action_net), policy.action_net.trust
        exported.recurrence = arrays(policy.lstm_actor) if hasattr(policy, "lstm_actor") else {}
        return
    if hasattr(policy, "action_net"):
        modules = [*policy.mlp_extractor.policy_net, policy.action_net]
    else:
        exported.sharpness = GREEDY_SHARPNESS
        if hasattr(policy, "actor"):
            actor = policy.actor
            modules = [*actor.latent_pi, actor.mu] if hasattr(actor, "latent_pi") else actor.mu[:-1]
        else:
            modules = policy.q_net.q_net if hasattr(policy, "q_net") else policy.quantile_net.quantile_net
    exported.layers = [tuple(arrays(module).values()) or type(module).__name__ for module in modules]

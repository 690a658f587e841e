"""An SB3 policy as a halting policy."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from emc_agents.hazard import HazardPolicy, Memory
from emc_agents.policy import Observation
from emc_agents.sb3.export import ACTIVATIONS, ExportedActor, ExportedPolicy, arrays
from emc_agents.sb3.features import LabelFeatures
from emc_agents.sb3.kinds import PolicyKind
from emc_agents.sb3.policies import SharedAcrossLabels
from emc_gym import Cost, Model
from emc_gym.envs import Layout

_PROBES = 32
_TOLERANCE = 1e-4


@dataclass(eq=False)
class SB3Policy(HazardPolicy):
    """
    Attributes:
        network: SB3's policy object.
        slots: The features of the per-label view, if that is what it reads.
    """

    network: Any
    kind: PolicyKind
    slots: LabelFeatures | None

    def __post_init__(self) -> None:
        self.joint = self.slots is None

    @torch.no_grad()
    def logits(self, seen: Observation, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        inputs = torch.tensor(seen.array if self.slots is None else self.slots.slots(seen.array))
        inputs = inputs.to(self.network.device)
        scores, memory = self.kind.scores(self.network, inputs, inputs.new_tensor(seen.step[:, 0] == 1), memory)
        return self.kind.sharpness * scores.cpu().numpy().reshape(seen.proba.shape), memory

    def exported(self, model: Model, cost: Cost) -> ExportedPolicy:
        """Raises a `TypeError` unless the result gives this policy's own answers."""
        refusal = TypeError(
            f"This {type(self.network).__name__} cannot be saved as arrays. Only the built-in networks can, "
            f"with any net_arch and the activations {' and '.join(ACTIVATIONS)}."
        )
        layout = Layout.of(model)
        probes = np.random.default_rng(0).random((_PROBES, layout.size), np.float32)
        probes[:, layout.halted] = 0
        seen = Observation(probes, layout, model.horizon, cost)
        network = self._network_as_arrays(seen)
        if network is None:
            raise refusal
        exported = ExportedPolicy(network, self.slots is not None, self.kind.sharpness, LabelFeatures.max_margin)
        exported.dial = self.dial
        exported.bias = self.bias
        ours, theirs = (policy.logits(seen)[0] / self.kind.sharpness for policy in (exported, self))
        if not np.allclose(ours, theirs, rtol=_TOLERANCE, atol=_TOLERANCE):
            raise refusal
        return exported

    def _network_as_arrays(self, seen: Observation) -> Any:
        """None if it is made of anything that cannot be stored."""
        memory = self.kind.memory(self.network)
        if isinstance(self.network, SharedAcrossLabels):
            return ExportedActor.of(self.network.action_net, memory)
        layers = self.kind.layers(self.network)
        width = seen.layout.size if self.slots is None else self.slots.slots(seen.array).shape[1]
        reads_observations = memory is None and type(layers[0]) is nn.Linear and layers[0].in_features == width
        plain = all(type(layer) is nn.Linear or type(layer).__name__ in ACTIVATIONS for layer in layers)
        if not (reads_observations and plain):
            return None
        return [tuple(arrays(layer).values()) if type(layer) is nn.Linear else type(layer).__name__ for layer in layers]

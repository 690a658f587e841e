"""`HaltingPolicy` for the sb3-contrib algorithms that have policy classes of their own."""

from typing import Any

import torch
from sb3_contrib.common.maskable.policies import MaskableActorCriticPolicy
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import Tensor

from emc_agents.sb3.policies import SharedAcrossLabels


class MaskableHaltingPolicy(SharedAcrossLabels, MaskableActorCriticPolicy):
    """For MaskablePPO."""


class RecurrentHaltingPolicy(SharedAcrossLabels, RecurrentActorCriticPolicy):
    """For RecurrentPPO. The heads see the observation beside the policy's memory."""

    @staticmethod
    def _process_sequence(features: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
        memory, state = RecurrentActorCriticPolicy._process_sequence(features, *args, **kwargs)
        return torch.cat((features, memory), dim=1), state

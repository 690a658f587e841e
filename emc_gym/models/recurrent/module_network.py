"""A user's module as a network with one member."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.models.recurrent.network import Network, state_arrays
from emc_gym.models.recurrent.scaling import Scaler


class ModuleNetwork(Network):
    """Trains a copy of `module`."""

    def __init__(
        self, module: nn.Module, scaler: Scaler, n_labels: int, horizon: int, state_size: int, reads_mask: bool
    ) -> None:
        super().__init__([scaler], n_labels, horizon, state_size)
        self.module = copy.deepcopy(module)
        self._reads_mask = reads_mask

    def forward(self, x: Tensor, halted: Tensor, state: Any) -> tuple[Tensor, Tensor, Any]:
        inputs = torch.cat((x[0], halted[0]), dim=1) if self._reads_mask else x[0].clone()
        features, logits, state = self.module(inputs, state)
        return features[None], logits[None], state

    def decayed(self) -> list[nn.Parameter]:
        """As is usual, the weight matrices: not biases, nor the gains of normalisation layers."""
        return [parameter for parameter in self.module.parameters() if parameter.ndim > 1]

    def calibration(self) -> nn.Parameter | None:
        return dict(self.module.named_parameters()).get("calibration")

    def weights(self, member: int) -> dict[str, np.ndarray]:
        return state_arrays(self.module)

"""A recurrent model in torch: what pretraining, RHC, its baselines and co-training all train."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from torch import Tensor, nn

from emc_gym.models.recurrent.scaling import Scaler


def as_array(values: Tensor) -> np.ndarray:
    """Without their gradient. On the CPU the array shares their memory."""
    return values.detach().cpu().numpy()


def state_arrays(module: nn.Module) -> dict[str, np.ndarray]:
    """A copy of its `state_dict`."""
    return {name: as_array(values).copy() for name, values in module.state_dict().items()}


class Network(nn.Module, ABC):
    """The weights of K independent models of one shape. Tensors are `[K, series, ...]`.

    Attributes:
        scalers: Each member's.
        state_size: V.
        supervised: The label behind each logit. The first L are the outputs; a deep head adds more.
    """

    def __init__(self, scalers: list[Scaler], n_labels: int, horizon: int, state_size: int) -> None:
        super().__init__()
        self.scalers = scalers
        self.n_labels = n_labels
        self.horizon = horizon
        self.state_size = state_size
        self.supervised = list(range(n_labels))

    @abstractmethod
    def forward(self, x: Tensor, halted: Tensor, state: Any) -> tuple[Tensor, Tensor, Any]:
        """Read one step: scaled readings `[K, B, inputs]` and the halted mask `[K, B, L]`. `state` is None at first.

        Returns:
            State features `[K, B, V]`, logits `[K, B, len(supervised)]` and the new state.
        """

    @abstractmethod
    def decayed(self) -> list[nn.Parameter]:
        """The parameters that weight decay acts on."""

    def calibration(self) -> nn.Parameter | None:
        """A few numbers that pretraining fits last, on the validation series."""
        return None

    @abstractmethod
    def weights(self, member: int) -> dict[str, np.ndarray]:
        """A copy of one member's, for its model's `load_weights`."""

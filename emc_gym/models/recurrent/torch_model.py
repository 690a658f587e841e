"""Any torch module as a model."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from emc_gym.data import Dataset
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.saving.fields import require_shape

if TYPE_CHECKING:  # They import torch.
    from emc_gym.models.recurrent.module_stepping import ModuleStepper
    from emc_gym.models.recurrent.network import Network


@dataclass(eq=False, repr=False)
class TorchModel(RecurrentModel):
    """A module of your own, wherever a model's name goes. It trains by the same defaults as the LSTM.

        class Net(torch.nn.Module):
            def __init__(self, n_inputs, n_labels): ...
            def forward(self, x, state): ...  # x [B, n_inputs] -> features [B, V], logits [B, L], state

    `x` is one step's scaled readings, which of them were measured if any are missing, and the halted mask.
    `state` is None at a series' first step, and then the tensor `[B, ...]` that `forward` last returned.

    Args:
        module: The class, not an instance.
        arguments: Further keywords for its constructor.

    Attributes:
        weights: The module's `state_dict`, as arrays.
    """

    module: type
    arguments: dict[str, Any] = field(default_factory=dict)

    weights: dict[str, np.ndarray] = field(init=False, repr=False)

    def __post_init__(self) -> None:
        from emc_gym.models.recurrent.module_stepping import check_class

        super().__post_init__()
        check_class(self.module, self.arguments)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "stepper"}

    def __repr__(self) -> str:
        return super().__repr__().replace("TorchModel", self.module.__name__, 1)

    @cached_property
    def stepper(self) -> "ModuleStepper":
        """The module with these weights, in evaluation mode."""
        from emc_gym.models.recurrent.module_stepping import ModuleStepper

        return ModuleStepper(self._new_module(), self.n_inputs, self.n_labels, self.weights)

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.stepper.n_features

    def check_loaded(self) -> None:
        require_shape(self.scaler.gain, self.n_features, 1)

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, self.stepper.memory_size), np.float32)

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        inputs = self.scaler(x.T)
        if self.reads_mask:
            inputs = np.concatenate((inputs, halted.T))
        return self.stepper(inputs.T, state)

    @classmethod
    def network(cls, models: Sequence[Self]) -> "Network":
        from emc_gym.models.recurrent.module_network import ModuleNetwork

        (model,) = models
        return ModuleNetwork(
            model.stepper.module, model.scaler, model.n_labels, model.horizon, model.state_size, model.reads_mask
        )

    def stack_key(self) -> Hashable:
        return id(self)  # Each trains alone.

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.weights = {name: array.copy() for name, array in weights.items()}
        self.stepper.load_weights(self.weights)
        self.trained = True

    def _new_module(self, seed: int = 0) -> Any:
        from emc_gym.threads import seeded

        with seeded(seed):
            return self.module(self.n_inputs, self.n_labels, **self.arguments)

    def _draw_weights(self, train: Dataset, seed: int) -> None:
        from emc_gym.models.recurrent.network import state_arrays

        self.weights = state_arrays(self._new_module(seed))
        vars(self).pop("stepper", None)
        self.initial_state(1)  # A module of the wrong form should fail here, not in training.

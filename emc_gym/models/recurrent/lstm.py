"""The Transition Model and Discriminator of Hartvigsen et al. (2020), Eqs. 6-11."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from emc_gym.chains import layers
from emc_gym.data import Dataset
from emc_gym.data.checks import whole_number
from emc_gym.logistic import log_odds, sigmoid
from emc_gym.metrics import base_rates
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.models.recurrent.cell import lstm_cell
from emc_gym.saving.fields import Count, Floats, Whole, require_shape

if TYPE_CHECKING:  # It imports torch.
    from emc_gym.models.recurrent.network import Network


@dataclass(kw_only=True, eq=False, repr=False)
class LSTM(RecurrentModel):
    """An LSTM that reads the halted mask beside each reading, which makes it a classifier chain.

    It steps in NumPy, so an env needs neither torch nor its threads.

    Args:
        hidden_size: V.
        head_subsets, free_units: With any `subsets` of `ChainHead`'s, the Discriminator is that deep head.

    Attributes:
        gates: `[4V, V + inputs + L + 1]`: the forget, input, output and candidate rows,
            over the previous hidden state, the scaled reading, the mask and a bias.
        head: The Discriminator, as `emc_gym.chains.layers` lays it out: `[L, V + 1]` without subsets.
    """

    hidden_size: Count = 20
    head_subsets: layers.Subsets | int = ()
    free_units: Whole = 8

    gates: Floats = field(init=False, repr=False)
    head: Floats = field(init=False, repr=False)

    state_bound = 1.0
    shows_readings = False  # Whether the state features are the scaled reading, not the hidden state.

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.hidden_size

    @cached_property
    def subsets(self) -> list[list[int]]:
        return layers.label_subsets(self.n_labels, self.head_subsets)

    def check_loaded(self) -> None:
        require_shape(self.scaler.gain, self.n_features, 1)
        require_shape(self.gates, *self._gates_shape)
        require_shape(self.head, *self._head_shape)

    def initial_state(self, n_series: int) -> np.ndarray:
        # [cell, hidden, 1]. The constant meets the biases; the batch axis is last in memory.
        state = np.zeros((2 * self.hidden_size + 1, n_series), np.float32)
        state[-1] = 1
        return state.T

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size = self.hidden_size
        memory = state.T
        cell, hidden, one = memory[:size], memory[size:-1], memory[-1:]
        mask = halted.T if self.reads_mask else one[:0]
        raw = self.gates.dot(np.concatenate((hidden, self.scaler(x.T), mask, one)))
        hidden, cell = lstm_cell(raw.reshape(4, size, -1), cell, sigmoid, np.tanh)
        memory = np.concatenate((cell, hidden, one))
        if self.subsets:
            logits = layers.forward(self.head, hidden, self.subsets, self.free_units, np)[: self.n_labels]
        else:
            logits = self.head.dot(memory[size:])
        return hidden.T, sigmoid(logits).T, memory.T

    @classmethod
    def network(cls, models: Sequence[Self]) -> "Network":
        from emc_gym.models.recurrent.stack import LSTMStack  # Only training needs torch.

        first = models[0]
        return LSTMStack(
            scalers=[model.scaler for model in models],
            gates=[model.gates for model in models],
            heads=[model.head for model in models],
            n_labels=first.n_labels,
            horizon=first.horizon,
            reads_mask=first.reads_mask,
            subsets=first.subsets,
            free_units=first.free_units,
            shows_readings=first.shows_readings,
        )

    def stack_key(self) -> Hashable:
        return self.gates.shape, self.head.shape, self.reads_mask, self.horizon, str(self.subsets)

    def load_weights(self, weights: dict[str, np.ndarray]) -> None:
        self.gates = weights["gates"].copy()
        self.head = weights["head"].copy()
        self.trained = True

    @property
    def _gates_shape(self) -> tuple[int, int]:
        return 4 * self.hidden_size, self.hidden_size + self.n_inputs + 1

    @property
    def _head_shape(self) -> tuple[int, int]:
        return layers.weight_shape(self.hidden_size, self.n_labels, self.subsets, self.free_units)

    def _draw_weights(self, train: Dataset, seed: int) -> None:
        whole_number(self.hidden_size, "hidden_size")
        vars(self).pop("subsets", None)
        rng = np.random.default_rng(seed)
        self.gates = rng.uniform(-1, 1, self._gates_shape).astype(np.float32) / self._gates_shape[1] ** 0.5
        self.gates[: self.hidden_size, -1] = 1  # The forget gate's bias: start by remembering.
        self.head = rng.uniform(-1, 1, self._head_shape).astype(np.float32) / (self._head_shape[1] - 1) ** 0.5
        self.head[: self.n_labels, -1] = log_odds(base_rates(train.Y))

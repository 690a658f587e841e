"""K independent LSTMs on a leading axis, trained as one. A single model is a stack of one."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from emc_gym.chains import layers
from emc_gym.models.recurrent.cell import lstm_cell
from emc_gym.models.recurrent.network import Network, as_array
from emc_gym.models.recurrent.scaling import Scaler


def stacked(arrays: Sequence[np.ndarray]) -> nn.Parameter:
    return nn.Parameter(torch.tensor(np.stack(arrays), dtype=torch.float32))


def tanh(values: Tensor) -> Tensor:
    """By way of the sigmoid, which torch's CPU build computes up to ten times as fast."""
    return 2 * torch.sigmoid(2 * values) - 1


def lstm_step(gates: Tensor, inputs: Sequence[Tensor], cell: Tensor) -> tuple[Tensor, Tensor]:
    """The new hidden and cell states `[K, V, B]`, given `gates [K, 4V, width]` over `inputs`, each `[K, ..., B]`."""
    raw = torch.bmm(gates, torch.cat(tuple(inputs), dim=1))
    return lstm_cell(raw.unflatten(1, (4, -1)).transpose(0, 1), cell, torch.sigmoid, tanh)


class LSTMStack(Network):
    """The arguments are those of `LSTM`s. Inside, the series are on the last axis, as in their weights' layout."""

    def __init__(
        self,
        scalers: list[Scaler],
        gates: Sequence[np.ndarray],
        heads: Sequence[np.ndarray],
        n_labels: int,
        horizon: int,
        reads_mask: bool,
        subsets: layers.Subsets,
        free_units: int,
        shows_readings: bool,
    ) -> None:
        self._hidden_size = len(gates[0]) // 4
        super().__init__(scalers, n_labels, horizon, scalers[0].width if shows_readings else self._hidden_size)
        self._shows_readings = shows_readings
        self.gates = stacked(gates)
        self.head = stacked(heads)
        self.supervised = layers.supervised_labels(n_labels, subsets)
        self._reads_mask = reads_mask
        self._subsets = subsets
        self._free_units = free_units

    def forward(self, x: Tensor, halted: Tensor, state: Any) -> tuple[Tensor, Tensor, Any]:
        members, n_series, _ = x.shape
        if state is None:
            blank = x.new_zeros(members, self._hidden_size, n_series)
            state = blank, blank, x.new_ones(members, 1, n_series)
        hidden, cell, one = state
        mask = [halted.mT] if self._reads_mask else []
        hidden, cell = lstm_step(self.gates, [hidden, x.mT, *mask, one], cell)
        features = x if self._shows_readings else hidden.mT
        return features, self.discriminate(hidden, one).mT, (hidden, cell, one)

    def discriminate(self, hidden: Tensor, one: Tensor) -> Tensor:
        """Eq. 11 before its sigmoid: `[K, V, B]` to `[K, len(supervised), B]`. `one [K, 1, B]` meets the bias."""
        if self._subsets:
            return layers.forward(self.head, hidden, self._subsets, self._free_units, torch)
        return torch.bmm(self.head, torch.cat((hidden, one), dim=1))

    def decayed(self) -> list[nn.Parameter]:
        return [self.gates]

    def weights(self, member: int) -> dict[str, np.ndarray]:
        return {name: as_array(parameter[member]).copy() for name, parameter in self.named_parameters()}

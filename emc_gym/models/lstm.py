"""The Transition Model and Discriminator of Hartvigsen et al. (2020), Eqs. 6-11."""

from collections.abc import Callable
from typing import Any

import numpy as np

from emc_gym.data import Dataset
from emc_gym.data.checks import whole_number
from emc_gym.models.base import Model
from emc_gym.models.scaling import Scaler
from emc_gym.storage import storable

_HALF = np.array(0.5, np.float32)  # NumPy takes twice as long over a Python float on small arrays.


def sigmoid(values: np.ndarray) -> np.ndarray:
    """The logistic function by way of tanh, which NumPy vectorises and which cannot overflow."""
    result = values * _HALF
    np.tanh(result, out=result)
    result *= _HALF
    result += _HALF
    return result


def transition(gates: tuple[Any, ...], cell: Any, tanh: Callable[[Any], Any]) -> tuple[Any, Any, Any]:
    """Eqs. 8 and 10, for NumPy arrays and torch tensors alike. Returns `H_t`, `C_t` and `tanh(C_t)`."""
    forget, remember, output, candidate = gates
    cell = forget * cell
    cell += remember * candidate
    squashed_cell = tanh(cell)
    return output * squashed_cell, cell, squashed_cell


@storable("lstm")
class LSTM(Model):
    """An LSTM that reads the halted mask beside each reading, which makes it a classifier chain.

    It steps in NumPy, so an env needs neither torch nor its threads; `LSTMStack` trains it.
    A new one is untrained: only its input scaling and base rates come from `train`.

    Args:
        reads_mask: If False, the halted mask is left out of the input.

    Attributes:
        gates: `[4V, V + inputs + L + 1]`: the forget, input, output and candidate rows,
            over the previous hidden state, the scaled reading, the mask and a bias.
        head: `[L, V + 1]`: the Discriminator, over the hidden state and a bias.
        trained: False until a trainer has written weights.
        supervised: The label behind each of the Discriminator's logits in training. The outputs come first.
    """

    state_bound = 1.0
    trained = False
    supervised: list[int] | slice = slice(None)

    def __init__(self, train: Dataset, hidden_size: int = 20, reads_mask: bool = True, seed: int = 0) -> None:
        self.n_features, self.n_labels, self.horizon = train.n_features, train.n_labels, train.horizon
        self.state_size = size = whole_number(hidden_size, "hidden_size")
        self.reads_mask = reads_mask
        self.scaler = Scaler(train)

        rng = np.random.default_rng(seed)
        width = size + self.scaler.width + reads_mask * self.n_labels + 1
        self.gates = rng.uniform(-1, 1, (4 * size, width)).astype(np.float32) / width**0.5
        self.gates[:size, -1] = 1  # Start by remembering.
        self.head = rng.uniform(-1, 1, (self.n_labels, size + 1)).astype(np.float32) / size**0.5
        self.head[:, -1] = np.log(((train.Y == 1).sum(0) + 0.5) / ((train.Y == 0).sum(0) + 0.5))

    def initial_state(self, n_series: int) -> np.ndarray:
        # [cell, hidden, 1]. The constant meets the Discriminator's bias; the batch axis is last in memory.
        state = np.zeros((2 * self.state_size + 1, n_series), np.float32)
        state[-1] = 1
        return state.T

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        size, memory = self.state_size, state.T
        cell, hidden, one = memory[:size], memory[size:-1], memory[-1:]
        mask = halted.T if self.reads_mask else one[:0]
        raw = self.gates.dot(np.concatenate((hidden, self.scaler(x.T), mask, one)))
        squashed = sigmoid(raw[:-size])
        gates = squashed[:size], squashed[size:-size], squashed[-size:], np.tanh(raw[-size:])
        hidden, cell, _ = transition(gates, cell, np.tanh)
        memory = np.concatenate((cell, hidden, one))
        return hidden.T, sigmoid(self._logits(memory[size:])).T, memory.T

    def _logits(self, hidden_and_one: np.ndarray) -> np.ndarray:
        return self.head.dot(hidden_and_one)

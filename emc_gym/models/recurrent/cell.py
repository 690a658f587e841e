"""The LSTM's cell, for NumPy arrays and torch tensors alike."""

from collections.abc import Callable
from typing import Any

_FORGET, _INPUT, _OUTPUT, _CANDIDATE = range(4)


def lstm_cell(raw: Any, cell: Any, sigmoid: Callable[[Any], Any], tanh: Callable[[Any], Any]) -> tuple[Any, Any]:
    """Eqs. 6-10 of Hartvigsen et al. (2020).

    Args:
        raw: `[4, ...]`, the forget, input and output gates and the candidate, before their activations.
        cell: `C_(t−1)`, `[...]`.

    Returns:
        `H_t` and `C_t`.
    """
    gates = sigmoid(raw[:_CANDIDATE])
    cell = gates[_FORGET] * cell
    cell += gates[_INPUT] * tanh(raw[_CANDIDATE])
    return gates[_OUTPUT] * tanh(cell), cell

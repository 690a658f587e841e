"""The chain-inspired deep network (Read and Hollmén, 2014; Cisse, Al-Shedivat and Bengio, 2016), without torch.

Each hidden layer has a unit for each label of its subset, which is supervised, and some free units. Like a chain's
link, a layer reads the input and all earlier layers. The output layer has a unit for every label.

All weights are one matrix, with a row for each unit and the bias in the last column. A layer's rows use only
the columns of what comes before it.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

Subsets = Sequence[Sequence[int]]


def label_subsets(n_labels: int, subsets: Subsets | int) -> list[list[int]]:
    """The given subsets, checked; or the labels dealt in order into that many."""
    labels = range(n_labels)
    if isinstance(subsets, int | np.integer) and subsets > 0:
        return [part.tolist() for part in np.array_split(labels, min(subsets, n_labels))]
    if not np.iterable(subsets) or not all(np.iterable(subset) and set(subset) <= set(labels) for subset in subsets):
        raise ValueError(
            f"subsets must be a number of layers, or lists of labels from 0 to {n_labels - 1}; got {subsets!r}."
        )
    return [[int(label) for label in subset] for subset in subsets]


def supervised_labels(n_labels: int, subsets: Subsets) -> list[int]:
    """The label behind each row that `forward` returns."""
    return [*range(n_labels), *(label for subset in subsets for label in subset)]


def weight_shape(n_inputs: int, n_labels: int, subsets: Subsets, free_units: int) -> tuple[int, int]:
    hidden = _n_hidden_units(subsets, free_units)
    return n_labels + hidden, n_inputs + hidden + 1


def forward(weights: Any, inputs: Any, subsets: Subsets, free_units: int, library: Any) -> Any:
    """`inputs [..., n_inputs, B]` to logits: the L outputs, then each subset's. `library` is NumPy or torch."""

    def layer(start: int, stop: int) -> Any:
        return weights[..., start:stop, : inputs.shape[-2]] @ inputs + weights[..., start:stop, -1:]

    n_labels = weights.shape[-2] - _n_hidden_units(subsets, free_units)
    start = n_labels  # The output layer's rows come first.
    supervised = []
    for subset in subsets:
        logits = layer(start, start + len(subset) + free_units)
        supervised.append(logits[..., : len(subset), :])
        inputs = library.concatenate((inputs, library.tanh(logits / 2)), -2)  # 2p − 1: the probability, centred.
        start += logits.shape[-2]
    return library.concatenate((layer(0, n_labels), *supervised), -2)


def _n_hidden_units(subsets: Subsets, free_units: int) -> int:
    return sum(len(subset) + free_units for subset in subsets)

"""Small networks that encode each step and pool the codes over time."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.member import Member, Rows
from emc_gym.saving.fields import Floats, Indices, Positive, require, require_shape


@dataclass(frozen=True, eq=False)
class PoolingNetworks(Member):
    """The mean of K networks. Each decodes the latest code, the codes' sum and maximum so far, and the time.

    The sum adds up weak evidence and the maximum remembers an event. Neither needs training through time.

    Attributes:
        columns: The features that they read. The last is the time.
        centre, gain: Standardise those.
        weights: The two layers of the encoder and the two of the decoder, each `[K, inputs + 1, outputs]`.
            The last input is the bias.
        limit: Where standardised features are clipped.
    """

    columns: Indices
    centre: Floats
    gain: Floats
    weights: list[Floats]
    limit: Positive = 5.0

    @property
    def memory_size(self) -> int:
        """The number of steps, and each network's sum and maximum."""
        n_networks, _, width = self.weights[0].shape
        return 1 + 2 * n_networks * width

    def score(self, rows: Rows, start: int, out: np.ndarray) -> None:
        _step(rows.features, rows.owner, rows.memory, start, *self._arguments, out)

    def check_fits(self, features: RunningFeatures, n_labels: int) -> None:
        require(self.columns.ndim == 1 and self.columns.max() < features.size, "a network's input is out of range")
        require_shape(self.centre, len(self.columns))
        require_shape(self.gain, len(self.columns))
        n_networks, _, width = self.weights[0].shape
        for weights, sizes in zip(self.weights, layer_sizes(len(self.columns), width, n_labels), strict=True):
            require_shape(weights, n_networks, sizes[0] + 1, sizes[1])

    @cached_property
    def _arguments(self) -> tuple[object, ...]:
        """In the types that the kernel is compiled for."""
        arrays = self.centre, self.gain, *(weights.swapaxes(1, 2) for weights in self.weights)
        singles = (np.ascontiguousarray(array, np.float32) for array in arrays)
        return self.columns.astype(np.uint32), np.float32(self.limit), *singles


def layer_sizes(n_features: int, width: int, n_labels: int) -> list[tuple[int, int]]:
    return [(n_features, width), (width, width), (3 * width + 1, width), (width, n_labels)]


@kernel
def _layer(weights: np.ndarray, inputs: np.ndarray, outputs: np.ndarray, least: float) -> None:
    """`weights` is `[outputs, inputs + 1]`. With `least` at 0 this is a rectified layer."""
    n_inputs = weights.shape[1] - 1
    for j in range(len(weights)):
        total = weights[j, n_inputs]
        for i in range(n_inputs):
            total += weights[j, i] * inputs[i]
        outputs[j] = max(total, least)


@kernel
def _step(
    features: np.ndarray,
    owner: np.ndarray,
    memory: np.ndarray,
    start: int,
    columns: np.ndarray,
    limit: float,
    centre: np.ndarray,
    gain: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    third: np.ndarray,
    last: np.ndarray,
    out: np.ndarray,
) -> None:
    n_networks, width, _ = first.shape
    inputs = np.empty(len(columns), np.float32)
    hidden = np.empty(width, np.float32)
    pooled = np.empty(3 * width + 1, np.float32)
    scores = np.empty(last.shape[1], np.float32)
    for r in range(len(features)):
        own = memory[owner[r]]
        own[start] += 1
        shrinking = 1 / (2 * np.sqrt(own[start]))
        for f in range(len(columns)):
            inputs[f] = min(max((features[r, columns[f]] - centre[f]) * gain[f], -limit), limit)
        pooled[-1] = inputs[-1]
        for k in range(n_networks):
            _layer(first[k], inputs, hidden, 0.0)
            _layer(second[k], hidden, pooled, 0.0)
            totals = own[start + 1 + 2 * k * width :]
            peaks = totals[width:]
            for j in range(width):
                totals[j] += pooled[j]
                peaks[j] = max(peaks[j], pooled[j])
                pooled[width + j] = totals[j] * shrinking
                pooled[2 * width + j] = peaks[j]
            _layer(third[k], pooled, hidden, 0.0)
            _layer(last[k], hidden, scores, -np.inf)
            for label in range(len(scores)):
                out[0, r, label] += scores[label] / n_networks

"""Small networks that encode each checkpoint and pool the codes over time. They step in NumPy."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emc_gym.saving.fields import Floats, Positive, require_shape

_WIDTH = 64
_LEAST_SPREAD = 1e-6


def layer(weights: Any, inputs: Any) -> Any:
    """`[K, B, in]` or `[B, in]` to `[K, B, out]`, for arrays and tensors alike. The last row of weights is the bias."""
    return inputs @ weights[:, :-1] + weights[:, -1:]


def encode(weights: list[Any], inputs: Any) -> Any:
    return layer(weights[1], layer(weights[0], inputs).clip(min=0)).clip(min=0)


def decode(weights: list[Any], pooled: Any) -> Any:
    return layer(weights[3], layer(weights[2], pooled).clip(min=0))


@dataclass(frozen=True, eq=False)
class PoolingNetworks:
    """K networks, one for each fold. Each decodes the latest code, the codes' sum and maximum so far, and the time.

    The sum adds up weak evidence and the maximum remembers an event. Neither needs training through time.

    Attributes:
        centre, gain: `[F]`, which standardise the features. The last feature is the time.
        weights: The two layers of the encoder and the two of the decoder.
        limit: Where standardised features are clipped.
    """

    centre: Floats
    gain: Floats
    weights: list[Floats]
    limit: Positive = 5.0

    @classmethod
    def untrained(cls, sample: np.ndarray, n_labels: int, members: int, rng: np.random.Generator) -> "PoolingNetworks":
        """With the scaling of `sample [rows, F]`."""
        spread = sample.std(0, dtype=np.float64)
        gain = (spread > _LEAST_SPREAD) / np.maximum(spread, _LEAST_SPREAD)
        weights = [
            rng.uniform(-1, 1, (members, inputs + 1, outputs)) / inputs**0.5
            for inputs, outputs in _layer_sizes(sample.shape[1], _WIDTH, n_labels)
        ]
        return cls(sample.mean(0, dtype=np.float64).astype(np.float32), gain.astype(np.float32), weights)

    @cached_property
    def members(self) -> int:
        return len(self.weights[0])

    @cached_property
    def width(self) -> int:
        return self.weights[0].shape[2]

    @cached_property
    def memory_size(self) -> int:
        return 2 * self.members * self.width

    def check_shape(self, n_features: int, n_labels: int) -> None:
        require_shape(self.centre, n_features)
        require_shape(self.gain, n_features)
        for weights, (inputs, outputs) in zip(
            self.weights, _layer_sizes(n_features, self.width, n_labels), strict=True
        ):
            require_shape(weights, self.members, inputs + 1, outputs)

    def scaled(self, features: np.ndarray) -> np.ndarray:
        inputs = features - self.centre
        inputs *= self.gain
        return inputs.clip(-self.limit, self.limit, out=inputs)

    def step(self, features: np.ndarray, count: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """Each network's scores `[K, B, L]` at the `count [B, 1]`-th checkpoint. `memory` changes in place."""
        # In float64, so that rounding, which depends on the batch, does not reach the float32 result.
        inputs = self.scaled(features).astype(np.float64)
        code = encode(self.weights, inputs)
        total, peak = memory.reshape(len(memory), 2, self.members, self.width).transpose(1, 2, 0, 3)
        total += code
        np.maximum(peak, code, out=peak)
        time = inputs[None, :, -1:].repeat(self.members, axis=0)
        return decode(self.weights, np.concatenate((code, total / (2 * np.sqrt(count)), peak, time), axis=2))


def _layer_sizes(n_features: int, width: int, n_labels: int) -> list[tuple[int, int]]:
    return [(n_features, width), (width, width), (3 * width + 1, width), (width, n_labels)]

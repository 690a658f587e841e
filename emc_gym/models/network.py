"""Small networks that encode each checkpoint and pool the codes over time. They step in NumPy."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_gym.storage import storable

WIDTH = 64
_LIMIT = 5.0


@dataclass(frozen=True)
class Disturbance:
    """What training adds to the scaled inputs, and the shares of inputs and pooled codes that it hides."""

    noise: float
    input_dropout: float
    dropout: float


def layer(weights: Any, inputs: Any) -> Any:
    """`[K, B, in]` or `[B, in]` to `[K, B, out]`, for arrays and tensors alike. The last row of weights is the bias."""
    return inputs @ weights[:, :-1] + weights[:, -1:]


def encode(weights: list[Any], inputs: Any) -> Any:
    return layer(weights[1], layer(weights[0], inputs).clip(min=0)).clip(min=0)


def decode(weights: list[Any], pooled: Any) -> Any:
    return layer(weights[3], layer(weights[2], pooled).clip(min=0))


@storable("pooling-networks")
class PoolingNetworks:
    """K networks, one for each fold. Each decodes the latest code, the codes' sum and maximum so far, and the time.

    The sum adds up weak evidence and the maximum remembers an event. Neither needs training through time.

    Args:
        sample: `[rows, F]`, features to learn the scaling from. The last is the time.
    """

    def __init__(self, sample: np.ndarray, n_labels: int, members: int, rng: np.random.Generator) -> None:
        spread = sample.std(0, dtype=np.float64)
        self.centre = sample.mean(0, dtype=np.float64).astype(np.float32)
        self.gain = ((spread > 1e-6) / np.maximum(spread, 1e-6)).astype(np.float32)
        shapes = (sample.shape[1], WIDTH), (WIDTH, WIDTH), (3 * WIDTH + 1, WIDTH), (WIDTH, n_labels)
        self.weights = [rng.uniform(-1, 1, (members, inputs + 1, outputs)) / inputs**0.5 for inputs, outputs in shapes]
        self.memory_size = 2 * members * WIDTH

    def scaled(self, features: np.ndarray) -> np.ndarray:
        inputs = features - self.centre
        inputs *= self.gain
        return inputs.clip(-_LIMIT, _LIMIT, out=inputs)

    def step(self, features: np.ndarray, count: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """Each network's scores `[K, B, L]` at the `count [B, 1]`-th checkpoint. `memory` changes in place."""
        # In float64, so that rounding, which depends on the batch, does not reach the float32 result.
        inputs = self.scaled(features).astype(np.float64)
        code = encode(self.weights, inputs)
        total, peak = memory.reshape(len(memory), 2, -1, WIDTH).transpose(1, 2, 0, 3)
        total += code
        np.maximum(peak, code, out=peak)
        time = inputs[None, :, -1:].repeat(len(code), axis=0)
        return decode(self.weights, np.concatenate((code, total / (2 * np.sqrt(count)), peak, time), axis=2))

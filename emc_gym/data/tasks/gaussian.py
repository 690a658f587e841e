"""Tasks whose readings are a label's signal in Gaussian noise."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emc_gym.data.tasks.base import EvidenceTask
from emc_gym.saving.fields import Finite, Whole, require


@dataclass(frozen=True, kw_only=True)
class GaussianTask(EvidenceTask):
    """Channel `l` is N(0, 1) noise plus `±strength[l]` from zero-based step `onset[l]` on. The sign is label `l`."""

    strength: tuple[Finite, ...]
    onset: tuple[Whole, ...]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.n_labels == len(self.strength) == len(self.onset), "Each label needs a strength and an onset.")

    @cached_property
    def signal(self) -> np.ndarray:
        """The mean of each channel at each step when its label is 1, `[T, L]`."""
        return (np.arange(self.length)[:, None] >= self.onset) * np.array(self.strength)

    def draw(self, n_series: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        Y = self._draw_labels(n_series, rng)
        X = rng.standard_normal((n_series, self.length, self.n_features), np.float32)
        X[:, :, : self.n_labels] += self.signal.astype(np.float32) * (2 * Y.astype(np.int8) - 1)[:, None]
        return X, Y

    def remember(self, x: np.ndarray, read: np.ndarray, memory: np.ndarray) -> np.ndarray:
        return memory + 2 * self.signal[read] * np.nan_to_num(x[:, : self.n_labels])

    def _resized_evidence(self, pattern: list[int], length: int) -> dict[str, Any]:
        stretch = length / self.length
        return {
            "strength": tuple(self.strength[label] / stretch**0.5 for label in pattern),
            "onset": tuple(self.onset[label] * length // self.length for label in pattern),
        }

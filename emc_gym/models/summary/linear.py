"""A linear member, with weights for each of some stages of a series."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.models.summary.convolutions import Convolutions
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.member import Member, Rows
from emc_gym.saving.fields import Floats, Steps, require, require_shape


@dataclass(frozen=True, eq=False)
class LinearMember(Member):
    """Between two `stages`, its score moves from that of the one's weights to that of the other's.

    Attributes:
        convolutions: Their features are the inputs. If None, the running features are.
        bounds: `[S, 2, F]`, within which each stage holds its inputs, so that a stray one cannot outvote the rest.
        weights: `[S, L, F]`.
        intercepts: `[S, L]`.
    """

    convolutions: Convolutions | None
    stages: Steps
    bounds: Floats
    weights: Floats
    intercepts: Floats

    @property
    def memory_size(self) -> int:
        return 0 if self.convolutions is None else self.convolutions.memory_size

    def score(self, rows: Rows, start: int, out: np.ndarray) -> None:
        inputs = rows.features
        if self.convolutions is not None:
            inputs = self.convolutions.read(rows.x, rows.owner, rows.memory, np.ones(len(rows.x), bool), start)
        _interpolate(inputs, rows.steps, *self._arguments, out)

    def check_fits(self, features: RunningFeatures, n_labels: int) -> None:
        inputs = features if self.convolutions is None else self.convolutions
        require(len(self.stages) and len(inputs.scaler.centre) == features.n_variables, "a linear member is misshapen")
        require_shape(self.bounds, len(self.stages), 2, inputs.size)
        require_shape(self.weights, len(self.stages), n_labels, inputs.size)
        require_shape(self.intercepts, len(self.stages), n_labels)

    @cached_property
    def _arguments(self) -> tuple[np.ndarray, ...]:
        """In the types that the kernel is compiled for."""
        arrays = self.bounds, self.weights, self.intercepts
        return self.stages.astype(float), *(np.ascontiguousarray(array, np.float32) for array in arrays)


@kernel
def _interpolate(
    inputs: np.ndarray,
    steps: np.ndarray,
    stages: np.ndarray,
    bounds: np.ndarray,
    weights: np.ndarray,
    intercepts: np.ndarray,
    out: np.ndarray,
) -> None:
    _, n_labels, n_inputs = weights.shape
    held = np.empty(n_inputs, np.float32)
    for r in range(len(inputs)):
        later = 0
        while later < len(stages) - 1 and stages[later] < steps[r]:
            later += 1
        share = 1.0
        if later and steps[r] < stages[later]:
            share = (steps[r] - stages[later - 1]) / (stages[later] - stages[later - 1])
        for stage in range(later - (share < 1), later + 1):
            for f in range(n_inputs):
                value = inputs[r, f]
                value = value if value > bounds[stage, 0, f] else bounds[stage, 0, f]
                held[f] = value if value < bounds[stage, 1, f] else bounds[stage, 1, f]
            for label in range(n_labels):
                total = np.float32(0)
                for f in range(n_inputs):
                    total += held[f] * weights[stage, label, f]
                out[0, r, label] += (total + intercepts[stage, label]) * (share if stage == later else 1 - share)

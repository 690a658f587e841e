"""What a model said about the series that its agent was tuned on. With it, a new goal needs no series and no fit."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emc_gym import Cost, Dataset, Model, Series
from emc_gym.envs import Problem
from emc_gym.models import Paths
from emc_gym.models.dependence import Dependence
from emc_gym.models.paths import MIN_SERIES
from emc_gym.saving.fields import Flags, Floats, Indices, require, require_shape

_KEPT_VALUES = 600_000


@dataclass(frozen=True, eq=False)
class Recording:
    """A model's honest outputs on N series, and their truth. It holds no readings.

    Attributes:
        outputs: `[steps of all series, V + L]`.
        lengths, Y, onsets: As in a `Dataset`.
        groups: `[N]`, counted from 0.
        apart: `[N]`, True for a series that had no part in the model.
        default_cost: The prices for all the training series, which these may not represent.
    """

    outputs: Floats
    lengths: Indices
    Y: np.ndarray
    onsets: np.ndarray | None
    groups: Indices | None
    apart: Flags
    default_cost: Cost

    @classmethod
    def of(cls, problem: Problem, default_cost: Cost, apart: bool = False) -> Self:
        """Of all the problem's series, or of a sample if they are very many. `apart` is for all of them."""
        data = problem.data
        outputs = problem.paths.outputs
        count = max(int(len(data) * _KEPT_VALUES / outputs.readings.size), MIN_SERIES)
        kept = np.sort(np.random.default_rng(0).permutation(len(data))[:count])
        out_of_fold = problem.model.out_of_fold(data)
        is_apart = ~out_of_fold if out_of_fold.any() else np.full(len(data), apart)
        return cls(
            outputs.readings[outputs.subset(kept).rows()],
            outputs.lengths[kept],
            data.Y[kept],
            None if data.onsets is None else data.onsets[kept],
            None if data.groups is None else data.units[kept],
            is_apart[kept],
            default_cost,
        )

    def joined(self, other: Self) -> Self:
        """With series of other groups, and without onsets."""
        groups = None
        if self.groups is not None and other.groups is not None:
            groups = np.append(self.groups, other.groups + self.groups.max() + 1)
        names = "outputs", "lengths", "Y", "apart"
        arrays: dict[str, Any] = {name: np.concatenate((getattr(self, name), getattr(other, name))) for name in names}
        return replace(self, groups=groups, **arrays)

    def check_fits(self, model: Model) -> None:
        require_shape(self.outputs, int(self.lengths.sum()), model.state_size + model.n_labels)
        require_shape(self.apart, len(self.lengths))
        require(self.lengths.min() >= 1, "a recorded series is empty")
        Playing(model).check_fits(self.dataset(model, exclusive=False))

    def dataset(self, model: Model, exclusive: bool) -> Dataset:
        """Series whose readings are the outputs, for `Playing(model)` to read."""
        series = Series.from_rows(self.outputs, self.lengths)
        classes = np.arange(model.n_labels) if exclusive else None
        data = Dataset(series, self.Y, onsets=self.onsets, lead=model.lead, groups=self.groups, classes=classes)
        return data.with_horizon(model.horizon)


class Playing(Model):
    """Stands in for a `model`, whose recorded outputs are its readings."""

    replayable = True

    def __init__(self, model: Model) -> None:
        self._model = model
        self.n_features = model.state_size + model.n_labels
        for name in ("n_labels", "horizon", "lead", "state_size", "state_bound", "calibrated", "trust"):
            setattr(self, name, getattr(model, name))

    @property
    def dependence(self) -> Dependence | None:  # type: ignore[override]
        return self._model.dependence

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, 0))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return x[:, : self.state_size], x[:, self.state_size :], state

    def paths(self, series: Series, halting_steps: np.ndarray | None = None) -> Paths:
        return Paths(Series.from_rows(series.readings[series.rows()], series.lengths), self.state_size)

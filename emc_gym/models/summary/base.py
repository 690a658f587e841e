"""The base of models that score running features of the series so far."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from emc_gym.data import Dataset, Series
from emc_gym.jobs import each
from emc_gym.metrics import base_rates, has_both_classes
from emc_gym.models.base import LearntModel
from emc_gym.models.dependence import HeldOut
from emc_gym.models.paths import Paths
from emc_gym.models.summary.blend import Blend, Prior
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.member import Rows
from emc_gym.models.summary.reading import ROWS_AT_ONCE, read_series
from emc_gym.saving.fields import Steps, require

if TYPE_CHECKING:
    from emc_gym.models.summary.blend_training import BlendFitter

CALIBRATION_STEPS = 12  # Of each series.
_CALIBRATION_VALUES = 120_000
_MIN_CALIBRATION_SERIES = 500


@dataclass(eq=False, repr=False)
class SummaryModel(LearntModel):
    """Reads every step into its `features`, scores them, and calibrates the scores with its `blend`.

    Its memory is the features', the probabilities, and a subclass's own.

    Attributes:
        checkpoints: The only steps at which the probabilities are renewed. None, as after `fit`, for every step.
    """

    features: RunningFeatures = field(init=False, repr=False)
    blend: Blend = field(init=False, repr=False)
    checkpoints: Steps | None = field(init=False, repr=False, default=None)

    replayable = True
    rows_at_once: ClassVar[int] = ROWS_AT_ONCE

    @abstractmethod
    def _scores(self, rows: Rows) -> np.ndarray:
        """`[S, R, L]`: log-odds beyond the base rate's. Its own memory begins at `_own_memory_start`."""

    @property
    def _own_memory_size(self) -> int:
        return 0

    @property
    def _own_memory_start(self) -> int:
        return self.features.memory_size + self.n_labels

    @cached_property
    def _memory_size(self) -> int:
        return self._own_memory_start + self._own_memory_size

    def check_loaded(self) -> None:
        require(self.checkpoints is None or self.checkpoints[0] == 1, "the checkpoints do not begin at step 1")
        require(self.horizon == self.features.horizon, "the horizons differ")
        require(self.n_features == self.features.n_variables, "the features do not fit the variables")

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, self._memory_size))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return self.advance(x, halted, np.array(state, np.float64, order="C"))

    def advance(
        self, x: np.ndarray, halted: np.ndarray, state: np.ndarray, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        state = np.ascontiguousarray(state, np.float64)
        owner = np.arange(len(state)) if rows is None else np.arange(len(state))[rows]
        x = np.array(x, np.float64, order="C")
        if x.shape != (len(owner), self.n_features) or state.shape[1:] != (self._memory_size,):
            raise ValueError(f"{self!r} cannot read an x of shape {x.shape} into a state of shape {state.shape}.")
        if len(x) <= self.rows_at_once:
            proba = self._read(x, owner, state)
        else:
            parts = (slice(start, start + self.rows_at_once) for start in range(0, len(x), self.rows_at_once))
            proba = np.concatenate(each(lambda part: self._read(x[part], owner[part], state), parts))
        return proba[:, :0], proba, state

    def paths(self, series: Series, halting_steps: np.ndarray | None = None) -> Paths:
        lengths = series.last_steps(self.step_limit)
        self._check_variables(series)
        proba = read_series(
            lambda x, owner, memory, _: self._read(x, owner, memory),
            self._memory_size,
            self.n_labels,
            series,
            lengths,
            self.rows_at_once,
        )
        return Paths(Series.from_rows(proba, lengths), state_size=0)

    def _check_variables(self, series: Series) -> None:
        if series.n_features != self.n_features:
            raise ValueError(f"{self!r} cannot read series of {series.n_features} variables.")

    def _rows(self, x: np.ndarray, owner: np.ndarray, memory: np.ndarray) -> Rows:
        return Rows(x, owner, memory, *self.features.read(x, owner, memory, np.ones(len(x), bool)))

    def _read(self, x: np.ndarray, owner: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """The probabilities `[R, L]` after each of these rows."""
        rows = self._rows(x, owner, memory)
        if self.checkpoints is None:
            return self.blend(self._scores(rows), rows.steps, self.horizon)
        due = np.isin(rows.steps, self.checkpoints)
        due_rows = Rows(x[due], owner[due], memory, rows.features[due], rows.steps[due])
        renewed = iter(self.blend(self._scores(due_rows), due_rows.steps, self.horizon))
        held = memory[:, self.features.memory_size : self._own_memory_start]
        proba = np.empty((len(x), self.n_labels), np.float32)
        for r, series in enumerate(owner):
            if due[r]:
                held[series] = next(renewed)
            proba[r] = held[series]
        return proba

    def _take_shape(self, train: Dataset) -> None:
        super()._take_shape(train)
        self.checkpoints = None
        vars(self).pop("_memory_size", None)

    def _calibration_size(self) -> int:
        """The number of series that are enough to fit the blend."""
        return max(_CALIBRATION_VALUES // (CALIBRATION_STEPS * self.n_labels), _MIN_CALIBRATION_SERIES)

    def _blend_fitter(
        self, scores: np.ndarray, steps: np.ndarray, Y: np.ndarray, train: Dataset, prior: Prior
    ) -> "BlendFitter":
        """For `scores [S, N, K, L]` at `steps [N, K]` of unseen series with the labels `Y`."""
        from emc_gym.models.summary.blend_training import BlendFitter  # SciPy's optimisers are slow to import.

        varies = has_both_classes(train.Y, axis=0)
        return BlendFitter(scores, steps / self.horizon, Y, base_rates(train.Y), varies, prior, train.exclusive)

    def _keep_held_out(self, scores: np.ndarray, steps: np.ndarray, Y: np.ndarray) -> None:
        """Of the same arguments, once the blend is fitted."""
        flat = np.ascontiguousarray(scores.reshape(len(scores), -1, self.n_labels), float)
        proba = self.blend(flat, steps.ravel().astype(float), self.horizon)
        self.held_out = HeldOut.sample(proba, Y, np.arange(len(Y)).repeat(steps.shape[1]))

"""The base of models that score running features of the series so far."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from emc_gym.data import Dataset
from emc_gym.data.checks import some_known_label
from emc_gym.logistic import log_odds
from emc_gym.metrics import base_rates, has_both_classes
from emc_gym.models.base import LearntModel
from emc_gym.models.dependence import HeldOut
from emc_gym.models.paths import checkpoints
from emc_gym.models.summary.blend import Blend
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.saving.fields import Flags, Shares, Steps, require, require_shape

_HELD_OUT_ROWS = 20_000


@dataclass(eq=False, repr=False)
class SummaryModel(LearntModel):
    """Reads every step into its `features`, and renews its calibrated probabilities at the `checkpoints`.

    Its memory is the step count, the probabilities, the features' memory, and a subclass's own.

    Attributes:
        varies: `[L]`, False for a label with one class in training, which keeps its smoothed base rate.
    """

    features: RunningFeatures = field(init=False, repr=False)
    checkpoints: Steps = field(init=False, repr=False)
    varies: Flags = field(init=False, repr=False)
    base_rates: Shares = field(init=False, repr=False)
    blend: Blend = field(init=False, repr=False)

    replayable = True

    @property
    def own_memory_size(self) -> int:
        return 0

    @cached_property
    def base_log_odds(self) -> np.ndarray:
        return log_odds(self.base_rates)

    def check_loaded(self) -> None:
        require(self.checkpoints[0] == 1, "the checkpoints do not begin at step 1")
        require(self.checkpoints[-1] == self.horizon == self.features.horizon, "the horizons differ")
        require_shape(self.features.scaler.centre, self.n_features)
        require_shape(self.varies, self.n_labels)
        require_shape(self.base_rates, self.n_labels)

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, 1 + self.n_labels + self.features.memory_size + self.own_memory_size))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        state = np.array(state, order="C")
        t, proba, feature_memory, _ = self._parts(state)
        t += 1
        self.features.update(x, feature_memory)
        due = self.checkpoints.take(self.checkpoints.searchsorted(t), mode="clip") == t
        if due.all():
            self._renew(state)
        elif due.any():
            state[due] = self._renew(state[due])
        return x[:, :0], proba.astype(np.float32), state

    @abstractmethod
    def _scores(self, features: np.ndarray, t: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """`[B, L, S]`: log-odds beyond the base rate's, at a checkpoint. It may change its own `memory` in place."""

    def _parts(self, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Views of the memory's four parts."""
        features_start = 1 + self.n_labels
        own_start = features_start + self.features.memory_size
        return state[:, 0], state[:, 1:features_start], state[:, features_start:own_start], state[:, own_start:]

    def _renew(self, state: np.ndarray) -> np.ndarray:
        """Bring the probabilities in `state` up to date, in place."""
        t, proba, feature_memory, own_memory = self._parts(state)
        proba[:] = self._proba(self._scores(self.features(feature_memory, t), t, own_memory), t)
        return state

    def _fit_features(self, train: Dataset, filtered: bool) -> None:
        some_known_label(train.Y, "training")
        self._take_shape(train)
        self.features = RunningFeatures.fit(train, filtered)
        self.checkpoints = checkpoints(train, train.horizon)
        self.varies = has_both_classes(train.Y, axis=0)
        self.base_rates = base_rates(train.Y)
        self.base_log_odds = log_odds(self.base_rates)

    def _fit_blend(self, scores: np.ndarray, steps: np.ndarray, data: Dataset, prior: np.ndarray) -> None:
        """Calibrate on `scores [N, K, L, S]` of unseen series at `steps [K]`."""
        time = np.where(steps <= data.lengths[:, None], steps / self.horizon, np.nan)
        self.blend = Blend.fit(scores, time, np.where(self.varies, data.Y, np.nan), prior, self.base_log_odds)
        series, places = np.nonzero(~np.isnan(time))
        chosen = np.random.default_rng(0).permutation(len(series))[:_HELD_OUT_ROWS]
        proba = self._proba(scores[series[chosen], places[chosen]], steps[places[chosen]])
        self.held_out = HeldOut.sample(proba, data.Y, series[chosen])

    def _proba(self, scores: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.where(self.varies, self.blend(scores, t / self.horizon), self.base_rates)

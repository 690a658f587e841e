"""The base of models that score a summary of the series so far."""

from abc import abstractmethod

import numpy as np

from emc_gym.data import Dataset
from emc_gym.data.checks import some_known_label
from emc_gym.metrics import has_both_classes
from emc_gym.models.base import Model
from emc_gym.models.blend import Blend, log_odds
from emc_gym.models.paths import checkpoints
from emc_gym.models.summary import Summary


class SummarisingModel(Model):
    """Reads every step into its `summary`, and renews its calibrated probabilities at the checkpoints, `steps`.

    Its memory is the step count, the probabilities, the summary's memory, and `own_memory` numbers for a subclass.
    A label with one class in training keeps its smoothed base rate.
    """

    replayable = True
    own_memory = 0

    def __init__(self, train: Dataset, summary: Summary) -> None:
        some_known_label(train.Y, "training")
        self.n_features, self.n_labels, self.horizon = train.n_features, train.n_labels, train.horizon
        self.summary, self.steps = summary, checkpoints(train, train.horizon)
        self.varies = has_both_classes(train.Y, axis=0)
        self.base_rates = ((train.Y == 1).sum(0) + 0.5) / ((~np.isnan(train.Y)).sum(0) + 1)
        self.base_log_odds = log_odds(self.base_rates, 0)

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, 1 + self.n_labels + self.summary.memory_size + self.own_memory))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        state = np.array(state, order="C")
        proba, own = slice(1, 1 + self.n_labels), slice(state.shape[1] - self.own_memory, None)
        summary = slice(proba.stop, own.start)
        state[:, 0] += 1
        self.summary.update(x, state[:, summary])
        due = self.steps.take(self.steps.searchsorted(state[:, 0]), mode="clip") == state[:, 0]
        if count := np.count_nonzero(due):
            part = state if count == len(due) else state[due]
            t = part[:, 0]
            part[:, proba] = self._proba(self._scores(self.summary.features(part[:, summary], t), t, part[:, own]), t)
            if part is not state:
                state[due] = part
        return x[:, :0], state[:, proba].astype(np.float32), state

    @abstractmethod
    def _scores(self, features: np.ndarray, t: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """`[B, L, S]`: log-odds beyond the base rate's, at a checkpoint. It may change its own `memory` in place."""

    def _calibrate(self, scores: np.ndarray, steps: np.ndarray, data: Dataset, prior: np.ndarray) -> None:
        """Fit the blend to `scores [N, K, L, S]` of unseen series at `steps [K]`."""
        time = np.where(steps <= data.lengths[:, None], steps / self.horizon, np.nan)
        self.blend = Blend(scores, time, np.where(self.varies, data.Y, np.nan), prior, self.base_log_odds)

    def _proba(self, scores: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.where(self.varies, self.blend(scores, t / self.horizon), self.base_rates)

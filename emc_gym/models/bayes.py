"""The exact posterior of a generated task."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emc_gym.data import Dataset, Series, Task
from emc_gym.logistic import log_odds, sigmoid
from emc_gym.models.base import Model


@dataclass(eq=False, repr=False)
class Bayes(Model):
    """P(label | readings so far). Its memory is each label's log-likelihood ratio and the step count.

    Args:
        task: By default, that of the series given to `fit`.
    """

    task: Task | None = None

    replayable = True
    calibrated = True

    def __post_init__(self) -> None:
        if self.task is None:
            return
        self.n_labels = self.task.n_labels
        self.n_features = self.task.n_labels + self.task.noise_channels
        self.horizon = self.task.length
        self._signal = self.task.signal
        self._flip = self.task.flip
        self._prior_log_odds = log_odds(np.array(self.task.prior))

    @property
    def is_fitted(self) -> bool:
        return self.task is not None

    def fit(self, train: Dataset, val: Dataset | None = None, seed: int = 0) -> Self:
        if train.task is None:
            raise ValueError('The exact posterior, model="bayes", is known only for the generated tasks.')
        self.task = train.task
        self.__post_init__()
        return self

    def has_seen(self, series: Series) -> bool:
        return False

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, self.n_labels + 1))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        read = state[:, -1].astype(int)
        evidence = state[:, :-1] + 2 * self._signal[read] * np.nan_to_num(x[:, : self.n_labels])
        proba = sigmoid(self._log_odds(evidence)).astype(np.float32)
        return proba[:, :0], proba, np.column_stack((evidence, read + 1))

    def _log_odds(self, evidence: np.ndarray) -> np.ndarray:
        if self._flip is None:
            return self._prior_log_odds + evidence
        keep = np.log((1 - self._flip) / self._flip)

        def across_link(message: np.ndarray) -> np.ndarray:
            return np.logaddexp(message + keep, 0) - np.logaddexp(message, keep)

        # Forward-backward along the chain of labels.
        from_before = np.zeros_like(evidence)
        from_after = np.zeros_like(evidence)
        from_before[:, 0] = self._prior_log_odds[0]
        for label in range(1, self.n_labels):
            from_before[:, label] = across_link(from_before[:, label - 1] + evidence[:, label - 1])
            from_after[:, -label - 1] = across_link(from_after[:, -label] + evidence[:, -label])
        return from_before + evidence + from_after

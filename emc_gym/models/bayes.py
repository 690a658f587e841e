"""The exact posterior of a generated task."""

import numpy as np

from emc_gym.data import Task
from emc_gym.models.base import Model
from emc_gym.models.lstm import sigmoid
from emc_gym.storage import storable


@storable("bayes")
class Bayes(Model):
    """P(label | readings so far). Its memory is each label's log-likelihood ratio and the step count."""

    replayable = True
    calibrated = True

    def __init__(self, task: Task) -> None:
        self.task = task
        self.n_labels = task.n_labels
        self.n_features = task.n_labels + task.noise_channels
        self.horizon = task.length
        self._signal = task.signal
        self._prior_log_odds = np.log(task.prior) - np.log1p(-np.array(task.prior))

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, self.n_labels + 1))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        read = state[:, -1].astype(int)
        evidence = state[:, :-1] + 2 * self._signal[read] * np.nan_to_num(x[:, : self.n_labels])
        proba = sigmoid(self._log_odds(evidence)).astype(np.float32)
        return proba[:, :0], proba, np.column_stack((evidence, read + 1))

    def _log_odds(self, evidence: np.ndarray) -> np.ndarray:
        if self.task.flip is None:
            return self._prior_log_odds + evidence
        keep = np.log((1 - self.task.flip) / self.task.flip)

        def across_link(log_odds: np.ndarray) -> np.ndarray:
            return np.logaddexp(log_odds + keep, 0) - np.logaddexp(log_odds, keep)

        # Forward-backward along the chain of labels.
        from_before, from_after = np.zeros_like(evidence), np.zeros_like(evidence)
        from_before[:, 0] = self._prior_log_odds[0]
        for label in range(1, self.n_labels):
            from_before[:, label] = across_link(from_before[:, label - 1] + evidence[:, label - 1])
            from_after[:, -label - 1] = across_link(from_after[:, -label] + evidence[:, -label])
        return from_before + evidence + from_after

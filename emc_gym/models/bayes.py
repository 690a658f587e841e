"""The exact posterior of a generated task."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from emc_gym.data import Dataset, Series
from emc_gym.data.tasks import EvidenceTask
from emc_gym.logistic import log_odds, sigmoid
from emc_gym.models.base import Model
from emc_gym.models.dependence import Independence, MarkovChain


@dataclass(eq=False, repr=False)
class Bayes(Model):
    """P(label | readings so far). Its memory is the task's own, and the step count.

    Args:
        task: By default, that of the series given to `fit`.
        reads_decisions: If False, it gives marginals under subset loss too.
    """

    task: EvidenceTask | None = None
    reads_decisions: bool = True

    replayable = True
    calibrated = True

    def __post_init__(self) -> None:
        if self.task is None:
            return
        self.n_labels = self.task.n_labels
        self.n_features = self.task.n_features
        self.horizon = self.task.length
        self.state_size = self.task.features(self.initial_state(1)[:, :-1]).shape[1]
        self._flip = self.task.flip
        self._prior_log_odds = log_odds(np.array(self.task.prior))
        if self._flip is None:
            self.dependence = Independence()
        elif self.reads_decisions:
            self.dependence = MarkovChain(odds_ratio=((1 - self._flip) / self._flip) ** 2)

    @property
    def is_fitted(self) -> bool:
        return self.task is not None

    def fit(self, train: Dataset, val: Dataset | None = None, seed: int = 0) -> Self:
        if not isinstance(train.task, EvidenceTask):
            raise ValueError('The exact posterior, model="bayes", is known only for the generated tasks.')
        self.task = train.task
        self.__post_init__()
        return self

    def has_seen(self, series: Series) -> bool:
        return False

    def initial_state(self, n_series: int) -> np.ndarray:
        assert self.task is not None
        return np.zeros((n_series, self.task.memory_size + 1))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        assert self.task is not None
        read = state[:, -1].astype(int)
        memory = self.task.remember(x, read, state[:, :-1])
        proba = sigmoid(self.log_odds(self.task.evidence(memory))).astype(np.float32)
        return self.task.features(memory).astype(np.float32), proba, np.column_stack((memory, read + 1))

    def log_odds(self, evidence: np.ndarray) -> np.ndarray:
        """`[B, L]`, from each label's own log-likelihood ratio."""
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

"""Keeps track of the best validation score."""

import numpy as np


class EarlyStopping:
    """For `members` that train side by side. Each gives up after `patience` scores that were not its best."""

    def __init__(self, patience: float, members: int = 1) -> None:
        self._patience = patience
        self._best = np.full(members, np.inf)
        self._since_best = np.zeros(members, int)

    @property
    def exhausted(self) -> bool:
        return bool((self._since_best >= self._patience).all())

    def improved(self, scores: np.ndarray | float) -> np.ndarray:
        """Record the scores, and return which members should keep their present weights."""
        # A member out of patience keeps its best weights, however long its neighbours go on.
        improved = (scores <= self._best) & (self._since_best < self._patience)
        self._best = np.where(improved, scores, self._best)
        self._since_best = np.where(improved, 0, self._since_best + 1)
        return improved

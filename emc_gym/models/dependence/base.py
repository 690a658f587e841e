"""What subset loss asks of a joint distribution of the labels."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np


class Dependence(ABC):
    """Turns marginal probabilities into a joint distribution. A subclass needs only `given`.

    Arrays are `[L, B]`. `known` and `asked` are masks that share no label, and `labels` holds values for them.
    """

    @abstractmethod
    def given(self, marginals: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        """Each label's probability, given the `labels` in `known`. Entries of known labels mean nothing."""

    def most_probable(
        self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """`labels`, with the most probable set of values for those `asked`.

        Here that is found greedily: a classifier chain that takes the surest label first.
        """
        labels = labels.copy()
        left = asked.copy()
        known = known.copy()
        while len(series := np.flatnonzero(left.any(0))):
            proba = self.given(marginals[:, series], labels[:, series], known[:, series])
            surest = np.where(left[:, series], np.abs(proba - 0.5), -1).argmax(0)
            labels[surest, series] = proba[surest, np.arange(len(series))] > 0.5
            known[surest, series] = True
            left[surest, series] = False
        return labels

    def chance(self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """`[B]`, the probability of the `labels` in `asked`, by the chain rule."""
        chance = np.ones(marginals.shape[1])
        known = np.zeros_like(asked)
        for label in np.flatnonzero(asked.any(1)):
            series = np.flatnonzero(asked[label])
            proba = self.given(marginals[:, series], labels[:, series], known[:, series])[label]
            chance[series] *= np.where(labels[label, series], proba, 1 - proba)
            known[label] |= asked[label]
        return chance


@dataclass(frozen=True)
class Independence(Dependence):
    """No label tells of another."""

    def given(self, marginals: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        return marginals

    def most_probable(
        self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        return np.where(asked, marginals > 0.5, labels)

    def chance(self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return np.where(labels, marginals, 1 - marginals).prod(0, where=asked)

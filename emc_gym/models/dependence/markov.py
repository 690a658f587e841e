"""The exact dependence of the generated tasks, whose labels form a Markov chain."""

from dataclasses import dataclass

import numpy as np

from emc_gym.models.dependence.base import Dependence
from emc_gym.saving.fields import Positive

_FLOOR = 1e-7  # About float32's resolution below 1. No value is impossible, so any lock can be conditioned on.
_VALUES = np.array([[0.0], [1.0]])


@dataclass(frozen=True)
class MarkovChain(Dependence):
    """Each label depends on the others only through its neighbours, with which it has this `odds_ratio`.

    Evidence on single labels moves the marginals, but not that ratio. So the two fix the whole posterior.
    """

    odds_ratio: Positive

    def given(self, marginals: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        proba, covariance = self._moments(marginals)
        from_before = _given_earlier(proba, covariance, labels, known)
        from_after = _given_earlier(proba[::-1], covariance[::-1], labels[::-1], known[::-1])[::-1]
        # Given a label, its two sides are independent, so their likelihood ratios multiply.
        yes = from_before * from_after / proba
        no = (1 - from_before) * (1 - from_after) / (1 - proba)
        return (yes / (yes + no)).astype(np.float32)

    def chance(self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
        proba = _given_earlier(*self._moments(marginals), labels, asked)
        return np.where(labels, proba, 1 - proba).prod(0, where=asked)

    def most_probable(
        self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """Exactly, by Viterbi's algorithm over the labels that are asked. The others are summed out."""
        proba, covariance = self._moments(marginals)
        allowed = ~known[:, None] | (labels[:, None] == _VALUES)
        slope = covariance / (proba * (1 - proba))[:-1]
        # links[l, u, v] is the chance that label l + 1 has the value v, if label l has the value u.
        of_yes = proba[1:, None] + slope[:, None] * (_VALUES - proba[:-1, None])
        links = np.abs(of_yes[:, :, None] + _VALUES - 1) * allowed[1:, None]

        # weight[a, v] is that of the best way to the value v here, if the last label asked has the value a.
        weight = np.tile(np.abs(proba[0] + _VALUES - 1) * allowed[0], (2, 1, 1))
        same_value = np.eye(2)[:, :, None]
        best_before = []
        for label in range(len(marginals)):
            if label:
                weight = weight[:, :1] * links[label - 1, 0] + weight[:, 1:] * links[label - 1, 1]
            best_before.append(weight[1] > weight[0])
            best = np.maximum(weight[0], weight[1])
            weight = np.where(asked[label], same_value * best, weight) / (best[0] + best[1])

        labels = labels.copy()
        value = weight[1].sum(0) > weight[0].sum(0)
        for label in reversed(range(len(marginals))):
            np.copyto(labels[label], value, where=asked[label])
            if_no, if_yes = best_before[label]
            np.copyto(value, np.where(value, if_yes, if_no), where=asked[label])
        return labels

    def _moments(self, marginals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The marginals, kept off 0 and 1, and `[L − 1, B]`, the covariance of each label with the next."""
        proba = np.minimum(np.maximum(marginals, _FLOOR, dtype=np.float64), 1 - _FLOOR)
        # The chance that both are 1 is the root of a quadratic (Plackett, 1965), here in a form that is stable.
        product = proba[:-1] * proba[1:]
        excess = self.odds_ratio - 1
        middle = 1 + excess * (proba[:-1] + proba[1:])
        both = 2 * self.odds_ratio * product / (middle + np.sqrt(middle**2 - 4 * excess * self.odds_ratio * product))
        return proba, both - product


def _given_earlier(proba: np.ndarray, covariance: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Each label's probability given the known ones before it. A binary label is linear in its neighbour."""
    slope = covariance / (proba * (1 - proba))[:-1]
    by_known = slope * (known * (labels - proba))[:-1]
    passed_on = slope * ~known[:-1]
    shift = np.zeros_like(proba)
    for label in range(len(slope)):
        shift[label + 1] = by_known[label] + passed_on[label] * shift[label]
    return np.minimum(np.maximum(proba + shift, _FLOOR**2), 1 - _FLOOR**2)

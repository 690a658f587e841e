"""The exact dependence of the generated tasks, whose labels form a Markov chain."""

from dataclasses import dataclass

import numpy as np

from emc_gym.models.dependence.base import Dependence
from emc_gym.saving.fields import Positive

_FLOOR = 1e-7  # About float32's resolution below 1. No value is impossible, so any lock can be conditioned on.


@dataclass(frozen=True)
class MarkovChain(Dependence):
    """Each label depends on the others only through its neighbours, with which it has this `odds_ratio`.

    Evidence on single labels moves the marginals, but not that ratio. So the two fix the whole posterior.
    """

    odds_ratio: Positive

    def given(self, marginals: np.ndarray, labels: np.ndarray, known: np.ndarray) -> np.ndarray:
        first, links = self._links(marginals)
        allowed = _allowed(labels, known)
        forward, _ = _forward(first, links, allowed)
        proba = np.empty(marginals.shape, np.float32)
        backward = np.ones_like(first)
        for label in reversed(range(len(marginals))):
            no, yes = forward[label] * backward
            proba[label] = yes / (no + yes)
            if label:
                backward = (links[label - 1] * (backward * allowed[label])).sum(1)
                backward /= backward[0] + backward[1]
        return proba

    def chance(self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
        _, totals = _forward(*self._links(marginals), _allowed(labels, asked))
        return np.prod(totals, axis=0)

    def most_probable(
        self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray, known: np.ndarray
    ) -> np.ndarray:
        """Exactly, by Viterbi's algorithm over the labels that are asked. The others are summed out."""
        first, links = self._links(marginals)
        allowed = _allowed(labels, known)
        # weight[a, v] is that of the best way to the value v here, if the last label asked has the value a.
        weight = np.stack((first, first))
        best_before = []
        for label in range(len(marginals)):
            if label:
                weight = (weight[:, :, None] * links[label - 1]).sum(1)
            weight = weight * allowed[label]
            best_before.append(weight[1] > weight[0])
            weight = np.where(asked[label], np.eye(2)[:, :, None] * weight.max(0), weight)
            weight /= weight.max((0, 1))

        labels = labels.copy()
        value = weight[1].sum(0) > weight[0].sum(0)
        for label in reversed(range(len(marginals))):
            labels[label] = np.where(asked[label], value, labels[label])
            if_no, if_yes = best_before[label]
            value = np.where(asked[label], np.where(value, if_yes, if_no), value)
        return labels

    def _links(self, marginals: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The first label's distribution `[2, B]`, and `[L − 1, 2, 2, B]`: P(next label's value | this one's)."""
        proba = marginals.astype(np.float64).clip(_FLOOR, 1 - _FLOOR)
        this = proba[:-1]
        following = proba[1:]
        # The chance that both are 1 is the root of a quadratic (Plackett, 1965), here in a form that is stable.
        excess = self.odds_ratio - 1
        product = self.odds_ratio * this * following
        middle = 1 + excess * (this + following)
        both = 2 * product / (middle + np.sqrt(middle**2 - 4 * excess * product))

        links = np.empty((len(this), 2, 2, proba.shape[1]))
        links[:, 0, 1] = (following - both) / (1 - this)
        links[:, 1, 1] = both / this
        links[:, :, 0] = 1 - links[:, :, 1]
        return np.stack((1 - proba[0], proba[0])), np.maximum(links, _FLOOR**2)


def _allowed(labels: np.ndarray, known: np.ndarray) -> np.ndarray:
    """`[L, 2, B]`, False for the value that a known label does not have."""
    return ~np.stack((known & labels, known & ~labels), axis=1)


def _forward(first: np.ndarray, links: np.ndarray, allowed: np.ndarray) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each label's distribution `[2, B]` given what is allowed up to it, and the chance that it is allowed itself."""
    distributions: list[np.ndarray] = []
    totals = []
    weight = first
    for label in range(len(allowed)):
        if label:
            weight = (distributions[-1][:, None] * links[label - 1]).sum(0)
        weight = weight * allowed[label]
        totals.append(weight[0] + weight[1])
        distributions.append(weight / totals[-1])
    return distributions, totals

"""Under subset loss, the chain reads its own decisions.

The open labels count only if the locked ones are right, so they are decided as if that were known.
Classes are the case in which one decision settles all the others.
"""

import numpy as np

from emc_gym.cost import Cost
from emc_gym.envs.episode import Episode
from emc_gym.models import Model
from emc_gym.models.dependence import Dependence, Independence

_LEAST_PROBA = np.float32(1e-30)


class Conditioning:
    """Applies a model's `dependence` to an episode. Arrays are `[L, ...]`, as in `Episode`."""

    def __init__(self, dependence: Dependence) -> None:
        self._dependence = dependence

    def shown(self, episode: Episode, marginals: np.ndarray) -> np.ndarray:
        """An open label's probability given the locked decisions; a halted label's of having been decided rightly."""
        if episode.open.all():
            return marginals
        of_being_right = np.where(episode.labels, marginals, 1 - marginals)
        return np.where(episode.open, self._given_locks(episode, marginals, episode.open), of_being_right)

    def halt(self, episode: Episode, wanted: np.ndarray, marginals: np.ndarray) -> np.ndarray:
        """As `Episode.halt`, but the labels that halt together get their most probable values as a set."""
        halting = episode.due(wanted)
        if np.count_nonzero(halting):
            proba = self._given_locks(episode, marginals, halting)
            episode.lock(halting, proba, self._decided(episode, halting, marginals, proba))
        return halting

    def decided(self, episode: Episode, halting: np.ndarray, marginals: np.ndarray) -> np.ndarray:
        """The episode's labels as they would be if these were to halt now."""
        return self._decided(episode, halting, marginals, self._given_locks(episode, marginals, halting))

    def chance(self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
        """`[...]`, the probability that the `labels` in `asked` are all right."""
        chance = self._dependence.chance(*map(_columns, (marginals, labels, asked)))
        return chance.reshape(marginals.shape[1:])

    def _given_locks(self, episode: Episode, marginals: np.ndarray, needed: np.ndarray) -> np.ndarray:
        """Only the entries that are `needed` are sure to be conditioned."""
        locked = ~episode.open
        partly_locked = np.flatnonzero(locked.any(0) & needed.any(0))
        if len(partly_locked) == 0:
            return marginals
        proba = _columns(marginals).copy()
        arguments = _chosen(partly_locked, marginals, episode.labels, locked)
        proba[:, partly_locked] = self._dependence.given(*arguments)
        return proba.reshape(marginals.shape)

    def _decided(self, episode: Episode, halting: np.ndarray, marginals: np.ndarray, proba: np.ndarray) -> np.ndarray:
        labels = _columns(episode.labels | (halting & (proba > 0.5)))
        several = np.flatnonzero(np.add.reduce(halting) > 1)
        if len(several):
            arguments = _chosen(several, marginals, episode.labels, halting, ~episode.open)
            labels[:, several] = self._dependence.most_probable(*arguments)
        return labels.reshape(halting.shape)


class OneClass(Conditioning):
    """Exactly one label is true, so all halt together: when the label of the class that would be decided does."""

    def __init__(self, cost: Cost) -> None:
        self._cost = cost

    def shown(self, episode: Episode, marginals: np.ndarray) -> np.ndarray:
        return as_classes(marginals)

    def halt(self, episode: Episode, wanted: np.ndarray, marginals: np.ndarray) -> np.ndarray:
        if not np.count_nonzero(wanted) and not np.count_nonzero(episode.t == episode.last_step):
            return np.zeros_like(episode.open)
        proba = as_classes(marginals)
        chosen = self._chosen(proba)
        halting = episode.due((wanted & chosen).any(0))
        episode.lock(halting, proba, chosen)
        return halting

    def decided(self, episode: Episode, halting: np.ndarray, marginals: np.ndarray) -> np.ndarray:
        return episode.labels | (halting & self._chosen(as_classes(marginals)))

    def chance(self, marginals: np.ndarray, labels: np.ndarray, asked: np.ndarray) -> np.ndarray:
        return np.where(asked.any(0), (as_classes(marginals) * labels).sum(0), 1)

    def _chosen(self, proba: np.ndarray) -> np.ndarray:
        return self._cost.decide(proba.T).T.astype(bool)


def as_classes(marginals: np.ndarray) -> np.ndarray:
    """`[L, ...]` made to sum to 1, which those of a model that learnt each label alone do not."""
    above_zero = marginals + _LEAST_PROBA
    return (above_zero / above_zero.sum(0, dtype=np.float64)).astype(np.float32)


def dependence_under(cost: Cost, model: Model) -> Dependence | None:
    """A model is not asked for one that the cost would not use, since it may have to learn it."""
    return model.dependence if cost.loss == "subset" else None


def conditioning(cost: Cost, dependence: Dependence | None) -> Conditioning | None:
    """None under Hamming loss, where each label's best decision needs only its marginal."""
    if cost.loss == "class":
        return OneClass(cost)
    return Conditioning(dependence or Independence()) if cost.loss == "subset" else None


def _columns(array: np.ndarray) -> np.ndarray:
    """`[L, ...]` as `[L, B]`."""
    return array.reshape(len(array), -1)


def _chosen(series: np.ndarray, *arrays: np.ndarray) -> list[np.ndarray]:
    return [_columns(array).take(series, axis=1) for array in arrays]

"""Tasks whose readings are votes. They have few enough states for the best policy to be found under any cost."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from emc_gym.data.tasks.base import EvidenceTask
from emc_gym.logistic import log_odds
from emc_gym.saving.fields import Count, Share, Whole, require


@dataclass(frozen=True, kw_only=True)
class BinaryTask(EvidenceTask):
    """Channel `l` reads ±1: a fair coin before its onset, and from then on a vote on label `l`.

    The posterior's memory is each label's lead, its votes for less those against, and then each label's cue.

    Attributes:
        accuracy: For each label, the chance that a vote is right.
        onsets: Zero-based steps, of which each label of each series draws one; `length` or more means never.
            If there are several, L more channels give the cues at the first step: 1 for the first of these onsets,
            2 for the second, and so on. After that they read 0.
    """

    accuracy: tuple[Share, ...]
    onsets: tuple[Whole, ...] = (0,)
    length: Count = 12

    def __post_init__(self) -> None:
        super().__post_init__()
        require(len(self.accuracy) == self.n_labels, "Each label needs an accuracy.")
        require(all(0.5 < share < 1 for share in self.accuracy), "Each accuracy must lie between 0.5 and 1.")
        require(len(self.onsets), "A task needs at least one onset.")
        for onset in self.onsets:
            require(isinstance(onset, int) and onset >= 0, f"An onset is a whole number from 0; got {onset!r}.")

    @property
    def n_cues(self) -> int:
        return self.n_labels if len(self.onsets) > 1 else 0

    @property
    def n_features(self) -> int:
        return self.n_labels + self.n_cues + self.noise_channels

    @property
    def memory_size(self) -> int:
        return self.n_labels + self.n_cues

    @cached_property
    def vote_weight(self) -> np.ndarray:
        """`[L]`, the log-likelihood ratio of one vote."""
        return log_odds(np.array(self.accuracy))

    def draw(self, n_series: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        Y = self._draw_labels(n_series, rng)
        cues = rng.integers(len(self.onsets), size=(n_series, 1, self.n_labels))
        voting = np.arange(self.length)[:, None] >= np.take(self.onsets, cues)
        chance_of_yes = np.where(Y, self.accuracy, 1 - np.array(self.accuracy))[:, None]
        draws = rng.random((n_series, self.length, self.n_features), np.float32)
        X = np.where(draws < 0.5, np.float32(1), np.float32(-1))
        X[:, :, : self.n_labels] = np.where(draws[:, :, : self.n_labels] < np.where(voting, chance_of_yes, 0.5), 1, -1)
        X[:, :, self._cues] = 0
        X[:, :1, self._cues] = 1 + cues[:, :, : self.n_cues]
        return X, Y

    def remember(self, x: np.ndarray, read: np.ndarray, memory: np.ndarray) -> np.ndarray:
        x = np.nan_to_num(x)
        cues = np.where(read[:, None] == 0, x[:, self._cues], memory[:, self._cues])
        onsets = np.take(self.onsets, cues.astype(int) - 1, mode="clip") if self.n_cues else self.onsets[0]
        leads = memory[:, : self.n_labels] + x[:, : self.n_labels] * (read[:, None] >= onsets)
        return np.hstack((leads, cues))

    def evidence(self, memory: np.ndarray) -> np.ndarray:
        return memory[:, : self.n_labels] * self.vote_weight

    def features(self, memory: np.ndarray) -> np.ndarray:
        """The leads in units of `√length`, and the cues spread from −1 to 1."""
        leads = memory[:, : self.n_labels] / self.length**0.5
        cues = np.interp(memory[:, self._cues], (1, len(self.onsets)), (-1, 1))
        return np.hstack((leads, cues))

    def leads_and_cues(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `features`: two integer arrays `[B, L]`. A cue is a place in `onsets`."""
        leads = np.rint(features[:, : self.n_labels] * self.length**0.5).astype(int)
        if not self.n_cues:
            return leads, np.zeros_like(leads)
        return leads, np.rint(np.interp(features[:, self._cues], (-1, 1), (0, len(self.onsets) - 1))).astype(int)

    @property
    def _cues(self) -> slice:
        """Their place in a reading, and in the memory."""
        return slice(self.n_labels, self.n_labels + self.n_cues)

    def _resized_evidence(self, pattern: list[int], length: int) -> dict[str, Any]:
        weights = self.vote_weight[pattern] * (self.length / length) ** 0.5
        accuracy = np.take(self.accuracy, pattern) if length == self.length else 1 / (1 + np.exp(-weights))
        onsets = tuple(onset * length // self.length for onset in self.onsets)
        return {"accuracy": tuple(accuracy.tolist()), "onsets": onsets}

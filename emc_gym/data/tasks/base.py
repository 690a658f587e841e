"""What a generated task is."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from emc_gym.cost import Cost, check_cost
from emc_gym.data.checks import whole_number
from emc_gym.data.dataset import Dataset
from emc_gym.saving.fields import Count, Share, Whole, require


@dataclass(frozen=True, kw_only=True)
class Task(ABC):
    """A source of series. A subclass needs only `draw`.

    Attributes:
        cost: What the env and the benchmark use for this task unless they are given another.
    """

    cost: Cost = field(default_factory=Cost)

    @abstractmethod
    def draw(self, n_series: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """`X` and `Y`, in any form that `Dataset` takes."""

    def resized(self, **sizes: int) -> Self:
        """With the options that `load` was given."""
        if sizes:
            raise ValueError(f"{type(self).__name__} has no option {min(sizes)!r}.")
        return self

    def sample(self, n_series: int, seed: int | np.random.SeedSequence = 0) -> Dataset:
        data = Dataset(*self.draw(whole_number(n_series, "n_series"), np.random.default_rng(seed)))
        data.task = self
        return data

    def fresh(self, n_series: int, seed: int) -> Dataset:
        """Series to score on. The seed sequence's child never repeats those that `sample` gives for a seed."""
        return self.sample(n_series, np.random.SeedSequence(seed).spawn(1)[0])


@dataclass(frozen=True, kw_only=True)
class EvidenceTask(Task):
    """Channel `l` gives evidence on label `l` alone, so the posterior is known exactly.

    Attributes:
        prior: Each label's probability.
        flip: If given, each label after the first copies the one before it and flips with that probability.
        noise_channels: Further variables, which tell nothing.
    """

    prior: tuple[Share, ...]
    flip: Share | None = None
    length: Count = 20
    noise_channels: Whole = 0

    def __post_init__(self) -> None:
        whole_number(self.length, "length")
        whole_number(self.noise_channels, "noise_channels", 0)
        require(self.n_labels and all(0 < share < 1 for share in self.prior), "Each prior must lie between 0 and 1.")
        require(self.flip is None or 0 < self.flip < 1, "flip must be None, or lie between 0 and 1.")
        check_cost(self.cost, self.n_labels)

    @property
    def n_labels(self) -> int:
        return len(self.prior)

    @property
    def n_features(self) -> int:
        return self.n_labels + self.noise_channels

    @property
    def memory_size(self) -> int:
        return self.n_labels

    @abstractmethod
    def remember(self, x: np.ndarray, read: np.ndarray, memory: np.ndarray) -> np.ndarray:
        """The `memory [B, memory_size]`, zeros at first, after the reading `x` that follows `read [B]` others."""

    def evidence(self, memory: np.ndarray) -> np.ndarray:
        """`[B, L]`, each label's log-likelihood ratio."""
        return memory

    def features(self, memory: np.ndarray) -> np.ndarray:
        """`[B, V]`, what a policy sees beside the probabilities."""
        return memory[:, :0]

    def resized(self, length: int | None = None, n_labels: int | None = None, noise_channels: int = 0) -> Self:  # type: ignore[override]
        """More labels repeat the pattern; a longer series spreads the same evidence more thinly."""
        length = self.length if length is None else whole_number(length, "length")
        n_labels = self.n_labels if n_labels is None else whole_number(n_labels, "n_labels")
        pattern = [label % self.n_labels for label in range(n_labels)]
        return replace(
            self,
            prior=tuple(self.prior[label] for label in pattern),
            length=length,
            noise_channels=noise_channels or self.noise_channels,
            **self._resized_evidence(pattern, length),
        )

    @abstractmethod
    def _resized_evidence(self, pattern: list[int], length: int) -> dict[str, Any]:
        """A subclass's own fields, for these labels and that length."""

    def probability(self, Y: np.ndarray) -> np.ndarray:
        """`[N]`, the prior probability of each set of labels in `Y [N, L]`."""
        chance_of_yes = np.tile(self.prior, (len(Y), 1))
        if self.flip is not None:
            chance_of_yes[:, 1:] = np.where(Y[:, :-1], 1 - self.flip, self.flip)
        return np.where(Y, chance_of_yes, 1 - chance_of_yes).prod(1)

    def _draw_labels(self, n_series: int, rng: np.random.Generator) -> np.ndarray:
        chance = rng.random((n_series, self.n_labels))
        Y = chance < self.prior
        if self.flip is None:
            return Y
        Y[:, 1:] = chance[:, 1:] < self.flip
        return np.logical_xor.accumulate(Y, axis=1)

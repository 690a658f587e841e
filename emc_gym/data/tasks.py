"""Generated tasks whose posterior is known exactly."""

from dataclasses import dataclass, replace

import numpy as np

from emc_gym.data.checks import whole_number
from emc_gym.data.dataset import Dataset
from emc_gym.saving.fields import Count, Finite, Share, Whole, require


@dataclass(frozen=True)
class Task:
    """Channel `l` is N(0, 1) noise plus `±strength[l]` from zero-based step `onset[l]` on.

    The sign is label `l`. Labels are drawn independently from `prior`, or, if `flip` is given,
    each one after the first copies the one before it and flips with that probability.
    """

    prior: tuple[Share, ...]
    strength: tuple[Finite, ...]
    onset: tuple[Whole, ...]
    flip: Share | None = None
    length: Count = 20
    noise_channels: Whole = 0

    def check_loaded(self) -> None:
        require(len(self.prior) == len(self.strength) == len(self.onset), "a task's labels differ in number")

    @property
    def n_labels(self) -> int:
        return len(self.prior)

    @property
    def signal(self) -> np.ndarray:
        """The mean of each channel at each step when its label is 1, `[T, L]`."""
        return (np.arange(self.length)[:, None] >= self.onset) * np.array(self.strength)

    def resized(self, length: int | None = None, n_labels: int | None = None, noise_channels: int = 0) -> "Task":
        """More labels repeat the pattern; a longer series spreads the same evidence more thinly."""
        length = self.length if length is None else whole_number(length, "length")
        n_labels = self.n_labels if n_labels is None else whole_number(n_labels, "n_labels")
        stretch = length / self.length
        pattern = [label % self.n_labels for label in range(n_labels)]
        return replace(
            self,
            prior=tuple(self.prior[label] for label in pattern),
            strength=tuple(self.strength[label] / stretch**0.5 for label in pattern),
            onset=tuple(self.onset[label] * length // self.length for label in pattern),
            length=length,
            noise_channels=whole_number(noise_channels, "noise_channels", 0),
        )

    def fresh(self, n_series: int, seed: int) -> Dataset:
        """Series to score on. The seed sequence's child never repeats those that `sample` gives for a seed."""
        return self.sample(n_series, np.random.SeedSequence(seed).spawn(1)[0])

    def sample(self, n_series: int, seed: int | np.random.SeedSequence = 0) -> Dataset:
        rng = np.random.default_rng(seed)
        chance = rng.random((whole_number(n_series, "n_series"), self.n_labels))
        Y = chance < self.prior
        if self.flip is not None:
            Y[:, 1:] = chance[:, 1:] < self.flip
            Y = np.logical_xor.accumulate(Y, axis=1)
        X = rng.standard_normal((n_series, self.length, self.n_labels + self.noise_channels), np.float32)
        X[:, :, : self.n_labels] += self.signal.astype(np.float32) * (2 * Y.astype(np.int8) - 1)[:, None]
        data = Dataset(X, Y)
        data.task = self
        return data


TASKS = {
    "evidence": Task(
        prior=(0.5, 0.4, 0.3, 0.5, 0.4, 0.3),
        strength=(0.5, 0.35, 0.25, 0.5, 0.35, 0.6),
        onset=(0, 0, 0, 4, 4, 8),
    ),
    "cascade": Task(prior=(0.5,) * 6, strength=(0.5,) * 6, onset=(0, 3, 6, 9, 12, 15), flip=0.1),
}

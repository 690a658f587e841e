"""Where each part of an observation lies."""

from dataclasses import dataclass
from functools import cache, cached_property

from emc_gym.models import Model


@dataclass(frozen=True)
class Layout:
    """Slices of the observation `[model state, probabilities, halted mask, t / horizon]`."""

    state: slice
    proba: slice
    halted: slice
    time: slice

    @classmethod
    def of(cls, model: Model) -> "Layout":
        return cls.sized(model.state_size, model.n_labels)

    @classmethod
    @cache  # A live step asks for it.
    def sized(cls, state_size: int, n_labels: int) -> "Layout":
        proba = state_size
        halted = proba + n_labels
        time = halted + n_labels
        return cls(slice(0, proba), slice(proba, halted), slice(halted, time), slice(time, time + 1))

    @cached_property
    def size(self) -> int:
        return int(self.time.stop)

    @property
    def state_size(self) -> int:
        return int(self.state.stop)

    @cached_property
    def n_labels(self) -> int:
        return int(self.proba.stop - self.proba.start)

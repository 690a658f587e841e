"""Where each part of an observation lies."""

from dataclasses import dataclass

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
        proba = model.state_size
        halted = proba + model.n_labels
        time = halted + model.n_labels
        return cls(slice(0, proba), slice(proba, halted), slice(halted, time), slice(time, time + 1))

    @property
    def size(self) -> int:
        return int(self.time.stop)

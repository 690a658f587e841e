"""What the environment asks of a model."""

from abc import ABC, abstractmethod

import numpy as np

from emc_gym.data import Dataset


class Model(ABC):
    """Anything that steps: batched, causal, and with its own input scaling.

    Attributes:
        n_features: M, the variables of a reading.
        n_labels: L.
        horizon: The step at which every open label halts.
        state_size: V, the width of the state features that a policy observes. May be 0.
        state_bound: No state feature exceeds this in magnitude.
        replayable: True if the model is frozen and ignores the halted mask.
            The env then computes its paths once and replays them.
        calibrated: True if the model is frozen and its probabilities can be taken at their word on
            the env's series. Only then may its own risk stand in for its errors.
    """

    n_features: int
    n_labels: int
    horizon: int
    state_size: int = 0
    state_bound: float = float(np.finfo(np.float32).max)
    replayable: bool = False
    calibrated: bool = False

    @abstractmethod
    def initial_state(self, n_series: int) -> np.ndarray:
        """A new array with one row per series: the memory before the first reading."""

    @abstractmethod
    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Read one step of B series. Must not change its arguments.

        Args:
            x: `[B, M]` raw readings, NaN where not measured.
            halted: `[B, L]`, True for the labels halted before this step.
            state: The memory, from `initial_state` or the previous step.

        Returns:
            State features `[B, V]`, probabilities `[B, L]` and the new memory.
        """

    def out_of_fold(self, data: Dataset) -> np.ndarray | None:
        """If cross-fitted on `data`: its `Paths.outputs`, each from members that never saw that series."""
        return None

    def check_fits(self, data: Dataset) -> None:
        if (self.n_features, self.n_labels) != (data.n_features, data.n_labels):
            raise ValueError(
                f"The model reads {self.n_features} variables and predicts {self.n_labels} labels, "
                f"but the data has {data.n_features} variables and {data.n_labels} labels."
            )

    def __repr__(self) -> str:
        shape = f"{self.n_features} variables, {self.n_labels} labels, horizon {self.horizon}"
        return f"{type(self).__name__}({shape})"

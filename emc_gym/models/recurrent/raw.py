"""A model that shows the policy the readings themselves, for end-to-end reinforcement learning."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from emc_gym.models.recurrent.lstm import LSTM


@dataclass(kw_only=True, eq=False, repr=False)
class Raw(LSTM):
    """Its state features are the scaled reading; an LSTM gives the probabilities."""

    shows_readings = True
    state_bound = float(np.finfo(np.float32).max)

    @property
    def state_size(self) -> int:  # type: ignore[override]
        return self.scaler.width

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        _, proba, state = super().step(x, halted, state)
        return self.scaler(x.T).T, proba, state

    def stack_key(self) -> Hashable:
        return "raw", super().stack_key()

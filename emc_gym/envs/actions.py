"""The forms that a halting action can take, for libraries that need one or another."""

from typing import Any

import numpy as np
from gymnasium import spaces

ACTION_FORMATS = ("multi-binary", "multi-discrete", "box", "discrete")
MAX_DISCRETE_LABELS = 12


class Actions:
    """Translates between one action format and halting masks.

    - `"multi-binary"`, `MultiBinary(L)`, and `"multi-discrete"`, `MultiDiscrete([2] * L)`: 1 halts.
    - `"box"`, `Box(-1, 1, (L,))`: a value above 0 halts.
    - `"discrete"`, `Discrete(2**L)`: bit `l`, of value `2**l`, halts label `l`.
    """

    def __init__(self, action_format: str, n_labels: int) -> None:
        if action_format not in ACTION_FORMATS:
            raise ValueError(f"action_format must be one of {', '.join(ACTION_FORMATS)}; got {action_format!r}.")
        if action_format == "discrete" and n_labels > MAX_DISCRETE_LABELS:
            raise ValueError(
                f"The discrete format needs 2**{n_labels} actions for {n_labels} labels, and takes at most "
                f"{MAX_DISCRETE_LABELS} labels. Use the per-label view, in emc_gym.wrappers or as PerLabelVecEnv."
            )
        self.format = action_format
        self.n_labels = int(n_labels)
        self._shape = () if action_format == "discrete" else (self.n_labels,)

    def space(self) -> spaces.Space[Any]:
        if self.format == "discrete":
            return spaces.Discrete(2**self.n_labels)
        if self.format == "box":
            return spaces.Box(-1, 1, self._shape)
        if self.format == "multi-discrete":
            return spaces.MultiDiscrete([2] * self.n_labels)
        return spaces.MultiBinary(self.n_labels)

    def decode(self, action: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
        """Check an action, or a batch of them, and return the halting mask `[L, ...]`."""
        action = np.asarray(action)
        if action.shape != batch_shape + self._shape:
            raise ValueError(
                f"A {self.format} action for {self.n_labels} labels must have shape "
                f"{batch_shape + self._shape}; got shape {action.shape}."
            )
        if action.dtype.kind not in "biuf":
            raise ValueError(f"The action must hold numbers; got dtype {action.dtype}.")
        if self.format == "box":
            halt = action > 0
            invalid = ~np.isfinite(action)
            allowed = "finite numbers"
        elif self.format == "discrete":
            invalid = ~np.isin(action, np.arange(2**self.n_labels))
            halt = self._bits(np.where(invalid, 0, action))
            allowed = f"0 to {2**self.n_labels - 1}"
        else:
            halt = action.astype(bool)
            invalid = halt != action
            allowed = "0 (wait) and 1 (halt)"
        if np.count_nonzero(invalid):
            raise ValueError(f"The action must hold only {allowed}; got {action[invalid][0]}.")
        return np.ascontiguousarray(halt.T)

    def masks(self, is_open: np.ndarray) -> np.ndarray:
        """Which choices halt no halted label, given `is_open [..., L]`, as sb3-contrib lays them out.

        That is `[..., 2**L]` for the discrete format, and otherwise `[..., 2L]`: wait, halt, wait, halt, ...
        """
        if self.format == "discrete":
            return ~(~is_open @ self._bits(np.arange(2**self.n_labels)).T)
        return np.stack((np.ones_like(is_open), is_open), axis=-1).reshape(*is_open.shape[:-1], -1)

    def _bits(self, numbers: np.ndarray) -> np.ndarray:
        return (numbers.astype(int)[..., None] >> np.arange(self.n_labels) & 1).astype(bool)

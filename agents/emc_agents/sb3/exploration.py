"""Exploration that starts patient. A fair coin would halt every label within a few steps."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from emc_agents.sb3.algorithms import find_algorithm
from emc_agents.sb3.kinds import PolicyKind
from emc_gym.envs.unwrapping import unwrap


class _PatientDiscrete(spaces.Discrete):
    halt_rate: float

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        if self.n == 2:
            return int(self.np_random.random() < self.halt_rate)
        bits = np.arange(int(self.n).bit_length() - 1)
        return (self.np_random.random(len(bits)) < self.halt_rate) @ 2**bits


class _PatientBox(spaces.Box):
    halt_rate: float

    def sample(self, *args: Any, **kwargs: Any) -> np.ndarray:
        size, chance = self.np_random.random((2, *self.shape), np.float32)
        return np.where(chance < self.halt_rate, size, -size)


def start_patient(algorithm: BaseAlgorithm, halt_rate: float | None = None, kind: PolicyKind | None = None) -> None:
    """Make a new SB3 algorithm halt each label with about `halt_rate` per step (1 / horizon by default).

    This sets the bias of the actor's last layer, and the random actions of warm-up and ε-exploration.
    `kind` is by default that of the algorithm's row in `ALGORITHMS`.
    """
    rate = halt_rate or 1 / max(unwrap(algorithm.get_env())[0].model.horizon, 2)
    if not 0 < rate < 1:
        raise ValueError(f"halt_rate must lie between 0 and 1; got {rate!r}.")
    space = algorithm.action_space
    if isinstance(space, spaces.Box | spaces.Discrete):
        patient: Any = _PatientBox(-1, 1, space.shape) if isinstance(space, spaces.Box) else _PatientDiscrete(space.n)
        patient.halt_rate = rate
        patient.seed(algorithm.seed)
        algorithm.action_space = patient
    (kind or find_algorithm(type(algorithm)).policy_kind).start_patient(algorithm.policy, space, rate)

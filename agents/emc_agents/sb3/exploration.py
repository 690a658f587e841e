"""Exploration that starts patient. A fair coin would halt every label within a few steps."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm

from emc_gym.envs.unwrapping import unwrap

_BOX_START = -1.0  # Before the squashing tanh.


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


def start_patient(algorithm: BaseAlgorithm, halt_rate: float | None = None) -> None:
    """Make a new SB3 algorithm halt each label with about `halt_rate` per step (1 / horizon by default).

    This sets the bias of the actor's last layer, and the random actions of warm-up and ε-exploration.
    """
    rate = halt_rate or 1 / max(unwrap(algorithm.get_env())[0].model.horizon, 2)
    if not 0 < rate < 1:
        raise ValueError(f"halt_rate must lie between 0 and 1; got {rate!r}.")
    space: Any = algorithm.action_space
    policy: Any = algorithm.policy
    log_odds = float(np.log(rate / (1 - rate)))

    if isinstance(space, spaces.Box | spaces.Discrete):
        patient: Any = _PatientBox(-1, 1, space.shape) if isinstance(space, spaces.Box) else _PatientDiscrete(space.n)
        patient.halt_rate = rate
        patient.seed(algorithm.seed)
        algorithm.action_space = patient

    if hasattr(policy, "action_net"):
        bias = policy.action_net.bias.data
        if isinstance(space, spaces.Box):
            bias.fill_(torch.special.ndtri(torch.tensor(rate)) * policy.log_std.data.exp().mean())
        elif isinstance(space, spaces.Discrete):
            bias.copy_(torch.tensor([log_odds * action.bit_count() for action in range(space.n)]))
        else:  # One logit for each label, or a pair: wait, halt.
            bias.view(space.shape[0], -1)[:, -1] = log_odds
    for actor in ("actor", "actor_target"):
        if hasattr(policy, actor):
            layers = [layer for layer in getattr(policy, actor).mu.modules() if isinstance(layer, torch.nn.Linear)]
            layers[-1].bias.data.fill_(_BOX_START)

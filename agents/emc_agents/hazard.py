"""Acting on halting probabilities."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.policy import Observation, Policy
from emc_gym import Dataset, Model
from emc_gym.envs import Problem
from emc_gym.logistic import sigmoid
from emc_gym.progress import Progress
from emc_gym.saving.fields import Finite

Memory = tuple[np.ndarray, ...]

MEDIAN = 0.5
_BIAS_REACH = 14.0  # On a sinh scale: fine near 0, and far enough for the sharpest policy.


@dataclass(eq=False)
class HazardPolicy(Policy):
    """A stochastic policy: at each step it gives every label a probability of halting.

    `halts` halts a label once its cumulative halting probability reaches ½, so answers repeat and
    a small probability at each step still halts. `sample` draws instead.

    Attributes:
        bias: What the dial adds to the halting log-odds.
    """

    bias: Finite = field(init=False, repr=False, default=0.0)

    minimises_cost = True

    @abstractmethod
    def logits(self, seen: Observation, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        """The log-odds of halting, `[B, L]`, and what a recurrent policy carries to the next step."""

    def turn(self, dial: float) -> None:
        super().turn(dial)
        self.bias = float(np.sinh(_BIAS_REACH * dial))

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        _, state = self._waiting(seen, state)
        survival = state[0]
        return survival <= MEDIAN, state

    def sample(self, seen: Observation, state: Any, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        waiting, state = self._waiting(seen, state)
        return rng.random(waiting.shape) >= waiting, state

    def _waiting(self, seen: Observation, state: Any) -> tuple[np.ndarray, Memory]:
        """The probability of waiting now, and the next state: that of having waited so far, then the memory."""
        survival, *memory = state or (1.0,)
        logits, carried = self.logits(seen, tuple(memory))
        waiting = sigmoid(-logits - self.bias)
        # The clock tells where an episode starts, whether or not the caller does.
        survival = waiting * np.where(seen.step == 1, 1.0, survival)
        return waiting, (survival, *carried)


@dataclass(eq=False)
class _LogitFunction(HazardPolicy):
    function: Callable[[np.ndarray], np.ndarray]

    def logits(self, seen: Observation, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        return np.asarray(self.function(seen.array)), ()


@dataclass(kw_only=True, eq=False)
class FromLogits(Agent):
    """A policy trained elsewhere, acting by the cumulative rule. It needs `fit` only to meet a budget.

    Attributes:
        logits: From observations `[B, size]` to the log-odds of halting `[B, L]`.
        model: The fitted model whose observations it reads.
    """

    logits: Callable[[np.ndarray], np.ndarray]

    def __post_init__(self) -> None:
        if not isinstance(self.model, Model):
            raise TypeError(f"model must be the fitted Model whose observations the logits read; got {self.model!r}.")
        self.model_ = self.model
        self.policy_ = _LogitFunction(self.logits)

    @property
    def takes_onsets(self) -> bool:
        return True

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> Problem | None:
        self.policy_.turn(0.0)
        if self.budget is None:
            return None
        return self.tuning_problem(train if val is None else val)

"""Acting on halting probabilities."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from emc_agents.base import Agent
from emc_gym import Dataset, Model
from emc_gym.models.lstm import sigmoid
from emc_gym.models.progress import Progress

Memory = tuple[np.ndarray, ...]

_HASTE_REACH = 14.0  # On a sinh scale: fine near 0, and far enough for the sharpest policy.


@dataclass(kw_only=True, eq=False)
class HazardAgent(Agent):
    """A stochastic policy: at each step it gives every label a probability of halting.

    `predict` halts a label once its cumulative halting probability reaches ½, so answers repeat and
    a small probability at each step still halts. With `deterministic=False` it samples instead.

    Attributes:
        haste_: Added to the halting log-odds to meet the budget.
    """

    haste_: float = field(init=False, default=0.0, repr=False)
    _rng: np.random.Generator | None = field(init=False, default=None, repr=False)
    transient: ClassVar[tuple[str, ...]] = ("_rng",)

    def turn(self, dial: float) -> None:
        self._set_haste(_HASTE_REACH * dial)

    @abstractmethod
    def halting_logits(self, observations: np.ndarray, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        """The log-odds of halting, `[B, L]`, and what a recurrent policy carries to the next step."""

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        survival, *memory = state or (1.0,)
        logits, carried = self.halting_logits(observations, tuple(memory))
        waiting = sigmoid(-logits - self.haste_)
        # The clock tells where an episode starts, whether or not the caller does.
        survival = waiting * np.where(self._step_count(observations) == 1, 1.0, survival)
        if deterministic:
            return survival <= 0.5, (survival, *carried)
        self._rng = self._rng or np.random.default_rng(self.seed)
        return self._rng.random(waiting.shape) >= waiting, (survival, *carried)

    def _calibrate(self, val: Dataset) -> None:
        self.haste_, self._rng = 0.0, None
        if self.budget is not None:
            self._meet_budget(val, self._set_haste, _HASTE_REACH)

    def _set_haste(self, dial: float) -> None:
        self.haste_ = float(np.sinh(dial))


@dataclass(kw_only=True, eq=False)
class FromLogits(HazardAgent):
    """A policy trained elsewhere, acting by the cumulative rule. It needs `fit` only to meet a budget.

    Attributes:
        logits: From observations `[B, size]` to the log-odds of halting `[B, L]`.
        model: The model whose observations it reads.
    """

    logits: Callable[[np.ndarray], np.ndarray]
    model: Model

    def __post_init__(self) -> None:
        self.model_ = self.model

    def halting_logits(self, observations: np.ndarray, memory: Memory = ()) -> tuple[np.ndarray, Memory]:
        return np.asarray(self.logits(observations)), ()

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        self._calibrate(val)

"""A user's own policy class as an agent."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.base import AnyModelAgent
from emc_gym import Dataset, Model
from emc_gym.envs import EMCEnv
from emc_gym.models.progress import Progress


@dataclass(kw_only=True, eq=False)
class Foreign(AnyModelAgent):
    """Wraps any class with SB3's `predict`.

    Its constructor is given whichever it names of `env` (on the training series), `model`, `layout`, `cost`,
    `budget` and `seed`. If it has a method `fit(train, val)`, that is called; if it then has a `model_`, that is used.

    Attributes:
        settings: More keyword arguments for the constructor.
    """

    maker: Callable[..., Any]
    settings: dict[str, Any] = field(default_factory=dict)
    policy_: Any = field(init=False, repr=False)

    @property
    def takes_budget(self) -> bool:  # type: ignore[override]
        return "budget" in inspect.signature(self.maker).parameters

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        self.model_ = self._trained_model(train, val)
        env = EMCEnv(dataset=train, split="all", model=self.model_, cost=self.cost)
        offered = {"env": env, "model": self.model_, "layout": self.layout}
        offered |= {"cost": self.cost, "budget": self.budget, "seed": self.seed}
        wanted = inspect.signature(self.maker).parameters
        self.policy_ = self.maker(**{name: value for name, value in offered.items() if name in wanted} | self.settings)
        if hasattr(self.policy_, "fit"):
            self.policy_.fit(train, val)
        if isinstance(getattr(self.policy_, "model_", None), Model):
            self.model_ = self.policy_.model_

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        starts = self._step_count(observations)[:, 0] == 1
        action, state = self.policy_.predict(
            observations, state=state, episode_start=starts, deterministic=deterministic
        )
        if (
            np.shape(action) != (shape := (len(observations), self.model_.n_labels))
            or not np.isin(action, (0, 1)).all()
        ):
            raise ValueError(f"{self.maker.__name__}.predict must return 0s and 1s of shape {shape}, and its state.")
        return np.asarray(action), state

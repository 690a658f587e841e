"""A user's own class with Stable-Baselines3's `predict`, as an agent."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.policy import Observation, Policy
from emc_gym import Dataset, Model
from emc_gym.envs import EMCEnv
from emc_gym.progress import Progress


@dataclass(eq=False)
class PredictorPolicy(Policy):
    """Asks `predictor.predict`."""

    predictor: Any

    has_dial = False

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        return self._predict(seen, state, deterministic=True)

    def sample(self, seen: Observation, state: Any, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        return self._predict(seen, state, deterministic=False)

    def _predict(self, seen: Observation, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        starts = seen.step[:, 0] == 1
        action, state = self.predictor.predict(
            seen.array, state=state, episode_start=starts, deterministic=deterministic
        )
        shape = seen.proba.shape
        if np.shape(action) != shape or not np.isin(action, (0, 1)).all():
            name = type(self.predictor).__name__
            raise ValueError(f"{name}.predict must return 0s and 1s of shape {shape}, and its state.")
        return np.asarray(action), state


@dataclass(kw_only=True, eq=False)
class Adapter(Agent):
    """Wraps any class with SB3's `predict`.

    Its constructor is given whichever it names of `env` (on the training series), `model`, `layout`, `cost`,
    `budget` and `seed`. If it has a method `fit(train, val)`, that is called; if it then has a `model_`, that is used.

    Attributes:
        settings: More keyword arguments for the constructor.
    """

    maker: Callable[..., Any]
    settings: dict[str, Any] = field(default_factory=dict)
    model: Any = "lstm"

    @property
    def takes_budget(self) -> bool:
        return "budget" in inspect.signature(self.maker).parameters

    @property
    def takes_onsets(self) -> bool:
        return True

    def needs_validation(self) -> bool:
        return True

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> None:
        self.model_ = self.fit_model(train, val)
        offered = {
            "env": EMCEnv(dataset=train, split="all", model=self.model_, cost=self.cost),
            "model": self.model_,
            "layout": self.layout,
            "cost": self.cost,
            "budget": self.budget,
            "seed": self.seed,
        }
        wanted = inspect.signature(self.maker).parameters
        arguments = {name: value for name, value in offered.items() if name in wanted}
        predictor = self.maker(**(arguments | self.settings))
        if hasattr(predictor, "fit"):
            predictor.fit(train, val)
        if isinstance(getattr(predictor, "model_", None), Model):
            self.model_ = predictor.model_
        self.policy_ = PredictorPolicy(predictor)

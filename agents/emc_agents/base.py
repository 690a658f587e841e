"""What every agent has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from emc_gym import Cost, Dataset, Model
from emc_gym.cost import check_cost
from emc_gym.data.checks import some_known_label, whole_number
from emc_gym.envs import Layout, Problem
from emc_gym.evaluation import mean_cost, play
from emc_gym.models import trained_model
from emc_gym.models.progress import Progress, no_progress
from emc_gym.storage import storable

_SEARCH_STEPS = 16
_BUDGET_TOLERANCE = 0.005


@dataclass(kw_only=True, eq=False)
class Agent(ABC):
    """A halting policy with SB3's `predict`. Once fitted, it carries its model as `model_`.

    Attributes:
        cost: What the agent minimises.
        budget: The mean earliness wanted. It takes the place of the cost's `delay`.
        seed: Fixes every random choice. Global generators are left alone.
    """

    cost: Cost = field(default_factory=Cost)
    budget: float | None = None
    seed: int = 0

    action_format: ClassVar[str] = "multi-binary"
    takes_budget: ClassVar[bool] = True
    memoryless: ClassVar[bool] = False  # True if a label's probability and the time alone decide its halt.
    fits_together: ClassVar[bool] = False  # True if `fit_together` is quicker than one fit after another.
    is_bound: ClassVar[bool] = False  # True if it reads the true labels, and so cannot be deployed.
    model_: Model = field(init=False, repr=False)

    def __init_subclass__(cls) -> None:
        if cls.__module__.startswith("emc_agents."):  # Saved files know our agents by these names.
            storable(f"agent:{cls.__name__}")(cls)

    def fit(self, train: Dataset, val: Dataset, progress: Progress = no_progress) -> Self:
        """Learn from `train`; stop early, tune and meet the budget on `val`."""
        self.fit_together([self], [train], [val], progress)
        return self

    @classmethod
    def fit_together(
        cls,
        agents: Sequence[Self],
        trains: Sequence[Dataset],
        vals: Sequence[Dataset],
        progress: Progress = no_progress,
    ) -> None:
        """Fit each agent on its own data. Agents built on small networks train as one stack."""
        for agent, train, val in zip(agents, trains, vals, strict=True):
            agent.check(train, val)
        cls._fit_all(agents, trains, vals, progress)
        progress(1.0)

    def check(self, train: Dataset, val: Dataset) -> None:
        """Raise the error that `fit` would, without training."""
        whole_number(self.seed, "seed", 0)
        check_cost(self.cost, train.n_labels)
        if (train.n_features, train.n_labels) != (val.n_features, val.n_labels):
            raise ValueError(f"The training and validation data differ in shape: {train} and {val}.")
        some_known_label(train.Y, "training")
        some_known_label(val.Y, "validation")
        if self.budget is None:
            return
        if not self.takes_budget:
            raise ValueError(f"{type(self).__name__} minimises its cost and takes no budget.")
        if not isinstance(self.budget, Real) or not 1 / train.horizon - 1e-9 <= self.budget <= 1:
            raise ValueError(
                f"budget must lie between 1/{train.horizon} = {1 / train.horizon:.4g}, the smallest "
                f"possible (every label halts at step 1), and 1; got {self.budget!r}."
            )

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation or a batch, and the state to pass to the next call."""
        if not hasattr(self, "model_"):
            raise RuntimeError(f"This {type(self).__name__} is not fitted: call fit(train, val) first.")
        observation = np.asarray(observation, np.float32)
        if observation.ndim not in (1, 2) or observation.shape[-1] != self.layout.size:
            raise ValueError(
                f"The agent expects observations of width {self.layout.size}, got shape {observation.shape}. "
                "Make the env with model=agent.model_."
            )
        halt, state = self._halts(np.atleast_2d(observation), state, deterministic)
        return halt.astype(np.int8).reshape(*observation.shape[:-1], -1), state

    @property
    def layout(self) -> Layout:
        return Layout.of(self.model_)

    def turn(self, dial: float) -> None:
        """Make a fitted agent halt later or earlier: from −1, never, to 1, at the first step."""
        raise ValueError(f"{type(self).__name__} has no dial between late and early.")

    def waiting_region(self, proba: np.ndarray) -> np.ndarray | None:
        """Whether a label waits at each of P probabilities, `[T, P, L]`. None if more than those and time decide."""
        if not self.memoryless:
            return None
        seen = np.zeros((len(proba), self.layout.size), np.float32)
        seen[:, self.layout.proba] = proba[:, None]
        region = []
        for t in range(1, self.model_.horizon + 1):
            seen[:, self.layout.time] = t / self.model_.horizon
            region.append(self.predict(seen)[0] == 0)
        region[-1][:] = False
        return np.array(region)

    @classmethod
    def _fit_all(
        cls, agents: Sequence[Self], trains: Sequence[Dataset], vals: Sequence[Dataset], progress: Progress
    ) -> None:
        for i, (agent, train, val) in enumerate(zip(agents, trains, vals, strict=True)):
            agent._fit(train, val, part_of(progress, i, len(agents)))

    @abstractmethod
    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None: ...

    @abstractmethod
    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        """A mask `[B, L]` for observations `[B, size]`."""

    def _step_count(self, observations: np.ndarray) -> np.ndarray:
        """t, `[B, 1]`."""
        return np.rint(observations[:, self.layout.time] * self.model_.horizon).astype(int)

    def _meet_budget(self, val: Dataset, set_haste: Callable[[float], None], reach: float) -> None:
        """Bisect a dial from `−reach` (late) to `reach` (early) for the earliness nearest the budget."""
        assert self.budget is not None
        problem, misses = Problem(val, self.model_, self.cost), {}
        low, high = -reach, reach
        for _ in range(_SEARCH_STEPS):
            haste = (low + high) / 2
            set_haste(haste)
            excess = play(self, problem).earliness - self.budget
            misses[haste] = abs(excess)
            if abs(excess) < _BUDGET_TOLERANCE * min(self.budget - 1 / self.model_.horizon, 1 - self.budget):
                break
            low, high = (haste, high) if excess > 0 else (low, haste)
        set_haste(min(misses, key=misses.__getitem__))

    def _cheapest(self, val: Dataset, set_haste: Callable[[float], None], candidates: Sequence[float]) -> None:
        """Leave a dial at the first of the `candidates` that costs least."""
        problem, costs = Problem(val, self.model_, self.cost), []
        for haste in candidates:
            set_haste(haste)
            costs.append(mean_cost(play(self, problem), problem))
        set_haste(candidates[int(np.argmin(costs))])


@dataclass(kw_only=True, eq=False)
class AnyModelAgent(Agent):
    """An agent that works with any model.

    Attributes:
        model: A name or a scikit-learn classifier, which is then trained on the training series, or a `Model`.
    """

    model: Any = "lstm"

    def model_series(self, train: Dataset) -> Dataset:
        """The series that the model trains on."""
        return train

    def _trained_model(self, train: Dataset, val: Dataset) -> Model:
        model = trained_model(self.model, self.model_series(train), val, self.seed)
        model.check_fits(val)
        return model


def part_of(progress: Progress, part: int, parts: int) -> Progress:
    return lambda share: progress((part + share) / parts)

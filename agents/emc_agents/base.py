"""An agent is a model, a policy and one dial."""

import copy
import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from emc_agents.policy import Observation, Policy
from emc_agents.saving import files
from emc_agents.tuning import Budget, CostGoal, LeastAlarmCost, LeastCost
from emc_gym import Cost, Dataset, Decisions, Model, Series
from emc_gym.cost import check_cost
from emc_gym.data.checks import some_known_label, whole_number
from emc_gym.envs import Layout, Problem
from emc_gym.envs.playing import play
from emc_gym.models import fitted_model, make_model
from emc_gym.models.fingerprints import NOT_FOUND, Fingerprints
from emc_gym.progress import Progress, no_progress, part_of
from emc_gym.saving.fields import TRANSIENT, Share, Whole

_VALIDATION_SHARE = 0.15
_ROUNDING = 1e-9
_PROBED_STEPS = 100


@dataclass(kw_only=True, eq=False)
class Agent(ABC):
    """Fits a model and a halting policy, turns the policy's dial to its goal, and has SB3's `predict`.

    Attributes:
        model: A name, a scikit-learn classifier or a `Model`; one that is not fitted is fitted on the training
            series. None for an agent that brings its own.
        cost: What the agent minimises.
        budget: The share of the readings to read. It takes the place of the cost's `delay`.
        seed: Fixes every random choice. Global generators are left alone.
        model_, policy_: The fitted ones.
    """

    model: Any = None
    cost: Cost = field(default_factory=Cost)
    budget: Share | None = None
    seed: Whole = 0

    model_: Model = field(init=False, repr=False)
    policy_: Policy = field(init=False, repr=False)
    _rng: np.random.Generator | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    action_format: ClassVar[str] = "multi-binary"
    fits_together: ClassVar[bool] = False  # True if `fit_together` is quicker than one fit after another.
    is_bound: ClassVar[bool] = False  # True if it reads the true labels.

    @abstractmethod
    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> Problem | None:
        """Set `model_` and `policy_`. Return the problem on which to turn the dial, or None to leave it.

        `val` is None only if the agent does not `need_validation`.
        """

    @property
    def takes_budget(self) -> bool:
        return True

    @property
    def takes_onsets(self) -> bool:
        return False

    @property
    def name(self) -> str:
        """For messages."""
        return type(self).__name__

    def takes_model(self, model: Any) -> bool:
        """Whether that model could take the place of its own."""
        return self.model is not None

    def needs_validation(self) -> bool:
        return self.model is None or make_model(self.model).needs_validation

    def fit(self, train: Dataset, val: Dataset | None = None, progress: Progress = no_progress) -> Self:
        """Learn from `train`; stop early and turn the dial on `val`, or on series held out of `train`."""
        self.learn_and_tune(train, val, progress)
        progress(1.0)
        return self

    def learn_and_tune(self, train: Dataset, val: Dataset | None, progress: Progress) -> Problem | None:
        """`fit`, which returns the problem on which the dial was turned."""
        self.check(train, val)
        problem = self.learn(*self.hold_out(train, val), progress)
        self.tune(problem)
        return problem

    def relearn(self, problem: Problem) -> None:
        """Fit the policy to a new `cost` or `budget`, as far as that is quick, and turn its dial."""
        self.policy_.minimises_cost = False  # It learnt under another cost.
        self.tune(problem)

    @classmethod
    def fit_together(
        cls,
        agents: Sequence[Self],
        trains: Sequence[Dataset],
        vals: Sequence[Dataset | None],
        progress: Progress = no_progress,
    ) -> None:
        """Fit each agent on its own data. Agents built on small networks train as one stack."""
        for i, (agent, train, val) in enumerate(zip(agents, trains, vals, strict=True)):
            agent.fit(train, val, part_of(progress, i, len(agents)))

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        """Raise the error that `fit` would, without training."""
        whole_number(self.seed, "seed", 0)
        check_cost(self.cost, train.n_labels)
        train.check_loss(self.cost)
        some_known_label(train.Y, "training")
        if train.onsets is not None and not self.takes_onsets:
            raise ValueError(f'{self.name} cannot learn from onsets. Use "auto", or an RL algorithm such as "ppo".')
        if val is not None:
            check_same_shape(train, val)
            some_known_label(val.Y, "validation")
        self.check_budget(train)

    def check_budget(self, data: Dataset) -> None:
        if self.budget is None:
            return
        if not self.takes_budget:
            raise ValueError(f"{type(self).__name__} minimises its cost and takes no budget.")
        length = float(data.last_steps(data.step_limit).mean())
        smallest = 1 / length
        if not isinstance(self.budget, Real) or not smallest - _ROUNDING <= self.budget <= 1:
            raise ValueError(
                f"budget must lie between 1/{length:.6g} = {smallest:.4g}, the smallest "
                f"possible (every label halts at step 1), and 1; got {self.budget!r}."
            )

    def hold_out(self, train: Dataset, val: Dataset | None) -> tuple[Dataset, Dataset | None]:
        """The series to train and to validate on. Training series that are given as `val` cannot validate."""
        if val is not None:
            training_series = Fingerprints.of(train, train.horizon)
            if (training_series.find(val) != NOT_FOUND).all() and training_series.cover(val):
                val = None
        if val is None and self.needs_validation():
            train, val = train.divide([1 - _VALIDATION_SHARE], self.seed)
        return train, val

    def model_series(self, train: Dataset) -> Dataset:
        """Those of the training series that the model is fitted on."""
        return train

    def fit_model(self, train: Dataset, val: Dataset | None) -> Model:
        model = fitted_model(self.model, self.model_series(train), val, self.seed)
        model.check_fits(train)
        return model

    def tuning_problem(self, data: Dataset) -> Problem:
        """`data` with the model's honest probabilities, or an error if it has none."""
        self.model_.require_honest_on(data)
        cost = self.cost
        if self.budget is not None and isinstance(cost.delay, tuple):  # A budget prices every label's time alike.
            cost = replace(cost, delay=float(np.mean(cost.delay)))
        return Problem(data, self.model_, cost, honest=True)

    def goal(self, problem: Problem) -> CostGoal:
        """What `cost` and `budget` ask for on a `tuning_problem`."""
        model = problem.model
        trust = model.trust * model.is_calibrated_for(self.cost)
        if self.budget is None and model.lead is not None:
            return LeastAlarmCost(self.cost, trust, problem.costs)
        if self.budget is None:
            return LeastCost(self.cost, trust)
        return Budget(self.cost, trust, self.budget)

    def tune(self, problem: Problem | None) -> None:
        """Turn the dial to the agent's goal."""
        self._rng = None
        if problem is not None:
            self.policy_.tune(self.goal(problem), self.player(problem), problem.data.Y)

    def player(self, problem: Problem) -> Callable[[], Decisions]:
        """A function that gives the agent's decisions on `problem`, wherever its dial then stands."""
        return self.policy_.player(problem, lambda: play(self, problem))

    def turn(self, dial: float) -> None:
        """Make a fitted agent halt later or earlier: from −1, never, to 1, at the first step."""
        if not self.policy_.has_dial:
            raise ValueError(f"{type(self).__name__} has no dial between late and early.")
        self.policy_.turn(dial)

    @property
    def layout(self) -> Layout:
        return Layout.of(self.model_)

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation or a batch, and the state to pass to the next call."""
        self._require_fitted()
        observation = np.asarray(observation, np.float32)
        layout = self.layout
        if observation.ndim not in (1, 2) or observation.shape[-1] != layout.size:
            raise ValueError(
                f"The agent expects observations of width {layout.size}, got shape {observation.shape}. "
                "Make the env with model=agent.model_."
            )
        seen = Observation(observation.reshape(-1, layout.size), layout, self.model_.horizon, self.cost)
        if deterministic:
            halt, state = self.policy_.halts(seen, state)
        else:
            self._rng = self._rng or np.random.default_rng(self.seed)
            halt, state = self.policy_.sample(seen, state, self._rng)
        action = np.empty((len(halt), layout.n_labels), np.int8)
        action[:] = halt
        return action.reshape(*observation.shape[:-1], -1), state

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted agent and its model as one file of arrays and JSON, atomically."""
        self._require_fitted()
        stored = copy.copy(self)
        stored.cost = self.cost.tabulated(self.model_.horizon)
        files.save(stored, Path(path).expanduser())

    @staticmethod
    def load(path: str | os.PathLike[str], modules: Iterable[type] = ()) -> "Agent":
        """Read what any agent's `save` wrote. `modules` are the classes of your own torch modules."""
        agent = files.load(Path(path).expanduser(), modules)
        if not isinstance(agent, Agent) or not hasattr(agent, "model_"):
            raise ValueError(f"{path} holds no fitted agent. A classifier's file opens with EarlyClassifier.load.")
        return agent

    def _require_fitted(self) -> None:
        if not hasattr(self, "model_"):
            raise RuntimeError(f"This {type(self).__name__} is not fitted: call fit(train, val) first.")

    def check_loaded(self) -> None:
        """The parts must fit together: the model has to step, and the policy to answer at any time."""
        model = self.model_
        horizon = model.horizon
        check_cost(self.cost, model.n_labels)
        model.paths(Series(np.zeros((1, 1, model.n_features))))
        steps = np.unique(np.linspace(1, horizon, _PROBED_STEPS).round())
        for proba in (0.0, 1.0):
            probes = np.zeros((len(steps), self.layout.size), np.float32)
            probes[:, self.layout.proba] = proba
            probes[:, self.layout.time] = steps[:, None] / horizon
            self.predict(probes)


@dataclass(kw_only=True, eq=False)
class OfflineAgent(Agent):
    """Decides whole series at once, so it can be scored but not deployed. It has no `policy_`."""

    policy_: Any = field(init=False, repr=False, default=None)

    @abstractmethod
    def decide_all(self, problem: Problem) -> Decisions:
        """`evaluate` calls this in place of `predict`."""

    def predict(
        self, observation: Any, state: Any = None, episode_start: Any = None, deterministic: bool = True
    ) -> tuple[np.ndarray, Any]:
        raise ValueError(f"{self.limitation()}; only emc_gym.evaluate can score it.")

    def check_loaded(self) -> None:
        check_cost(self.cost, self.model_.n_labels)

    def limitation(self) -> str:
        what = "is a bound that reads the true labels" if self.is_bound else "decides whole series"
        return f"{type(self).__name__} {what}"


def check_same_shape(train: Dataset, val: Dataset) -> None:
    if (train.n_features, train.n_labels) != (val.n_features, val.n_labels):
        raise ValueError(f"The training and validation data differ in shape: {train} and {val}.")
    if (train.onsets is None) != (val.onsets is None):
        raise ValueError("Give onsets for both the training and the validation series, or for neither.")

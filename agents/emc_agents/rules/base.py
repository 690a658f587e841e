"""The one family of stopping rules. Each learns from a `Record`, and has a dial."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np

from emc_agents.policy import Observation, Policy
from emc_agents.rules.record import Record
from emc_agents.tuning import CostGoal
from emc_gym import Cost, Decisions
from emc_gym.envs import Problem
from emc_gym.saving.fields import Steps, require

# A dial is a price of delay on a sinh scale: linear up to the small price, and then exponential.
_SMALL_PRICE = 1e-4
_PRICE_REACH = 17.0
_COMPARED_VALUES = 200_000
_MOST_PADDING = 3


def price_at(dial: float, cost: Cost) -> float:
    """The price of reading a whole series. Below 0 it pays to wait, which a late budget can need."""
    return float(_SMALL_PRICE * cost.largest_price() * np.sinh(_PRICE_REACH * dial))


def dial_at(price: float, cost: Cost) -> float:
    return float(np.clip(np.arcsinh(price / _SMALL_PRICE / cost.largest_price()) / _PRICE_REACH, -1, 1))


@dataclass(eq=False)
class StoppingRule(Policy):
    """A policy that looks at each label's probability and the time."""

    memoryless = True

    @abstractmethod
    def learn(self, record: Record, goal: CostGoal) -> None:
        """Fit everything but the dial."""

    def fit(self, problem: Problem, goal: CostGoal, seed: int) -> None:
        self.learn(Record.of(problem), goal)

    def player(self, problem: Problem, play: Callable[[], Decisions]) -> Callable[[], Decisions]:
        """From a record of every step, unless the model heeds the halts or padding would make that too large."""
        model = problem.model
        if not (self.memoryless and model.replayable):
            return play
        if len(problem.data) * model.horizon > _MOST_PADDING * len(problem.paths.proba):
            return play
        record = cache(lambda: Record.of(problem, at=np.arange(1, model.horizon + 1)))
        return lambda: record().play(self)

    def tune_on(self, record: Record, goal: CostGoal) -> None:
        self.tune(goal, lambda: record.play(self), record.Y)


@dataclass(eq=False)
class CheckpointRule(StoppingRule):
    """A rule with parameters for each of the record's `checkpoints`. They hold until the next.

    Attributes:
        only_at_checkpoints: It waits at the steps in between.
    """

    checkpoints: Steps = field(init=False, repr=False)
    only_at_checkpoints: bool = field(init=False, repr=False, default=False)

    @abstractmethod
    def stops(self, seen: Observation, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """As `halts`, at or after the checkpoints `k [B, 1]`, counted from 0."""

    def check_loaded(self) -> None:
        require(self.checkpoints[0] == 1, "the checkpoints do not begin at step 1")

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        k = self.checkpoints[1:].searchsorted(seen.step, "right")
        halt, after = self.stops(seen, k, state)
        due = seen.step < seen.horizon
        if self.only_at_checkpoints:
            due &= self.checkpoints[k] == seen.step
        if state is not None:
            after = tuple(np.where(due, new, old) for new, old in zip(after, state, strict=True))
        return halt & due, after


@dataclass(eq=False)
class RefittedRule(CheckpointRule):
    """A rule that goes back to its `record` when the dial turns, and so is saved with it.

    Attributes:
        record: None if the rule comes from a file that did not keep it.
    """

    record: Record | None = field(init=False, repr=False)

    @abstractmethod
    def refit(self, record: Record, dial: float) -> None: ...

    def turn(self, dial: float) -> None:
        if self.record is None:
            raise ValueError("This rule was saved without what it learnt from, so it cannot be turned. Fit it again.")
        super().turn(dial)
        self.refit(self.record, dial)

    def keep(self, record: Record) -> None:
        self.checkpoints = record.checkpoints
        self.record = record


def cheapest_form(forms: Sequence[StoppingRule], record: Record, goal: CostGoal) -> int:
    """Which of some variants of one rule does best on a sample of `record`, each with its dial tuned."""
    if len(forms) == 1:
        return 0
    few = record.sample(_COMPARED_VALUES)
    objectives = []
    for form in forms:
        form.learn(few, goal)
        form.tune_on(few, goal)
        objectives.append(goal.objective(few.play(form), few.Y))
    return int(np.argmin(objectives))

"""A halting policy: what it sees, and its one dial."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from emc_agents.tuning import EARLIEST, LATEST, CostGoal, Goal, LeastCost, search
from emc_gym import Cost, Decisions
from emc_gym.envs import Layout, Problem
from emc_gym.saving.fields import Condition

Dial = Annotated[float, Condition("from −1 to 1", lambda dial: LATEST <= dial <= EARLIEST)]


@dataclass(eq=False)
class Observation:
    """A batch of the env's observations, `array [B, size]`, by its parts."""

    array: np.ndarray
    layout: Layout
    horizon: int
    cost: Cost

    def rows(self, rows: np.ndarray) -> "Observation":
        return replace(self, array=self.array[rows])

    @property
    def features(self) -> np.ndarray:
        """`[B, V]`, the model's state features."""
        return self.array[:, self.layout.state]

    @property
    def proba(self) -> np.ndarray:
        """`[B, L]`."""
        return self.array[:, self.layout.proba]

    @property
    def halted(self) -> np.ndarray:
        """`[B, L]`, 1 for a label that has halted."""
        return self.array[:, self.layout.halted]

    @property
    def time(self) -> np.ndarray:
        """`[B, 1]`, t / horizon."""
        return self.array[:, self.layout.time]

    @cached_property
    def step(self) -> np.ndarray:
        """`[B, 1]`, t, from 1."""
        return np.rint(self.time * self.horizon).astype(int)

    @cached_property
    def risk(self) -> np.ndarray:
        """`[B, L]`, the expected error cost of deciding now. Classes share one column."""
        return self.cost.per_decision(self.cost.risk(np.ascontiguousarray(self.proba, np.float64)))

    @cached_property
    def margin(self) -> np.ndarray:
        """`[B, L]`, the log-odds beyond the cost's decision threshold. Classes share one column."""
        return self.cost.margin(np.ascontiguousarray(self.proba))


@dataclass(eq=False)
class Policy(ABC):
    """Says which labels to halt. A subclass needs only `halts`, which should heed the `dial`.

    Attributes:
        dial: From −1, never halt, to 1, halt at once. The agent turns it to meet its goal.
        has_dial: False for a policy that ignores it, and so takes no budget or guarantee.
        minimises_cost: True if `fit` leaves it at its cheapest, so that only other goals need the dial.
        joint: True if it learns from the cost of the whole series. Any other needs the dial if that couples labels.
        memoryless: True if a label's probability and the time alone decide its halt.
        takes_onsets: True if it knows that where events have onsets, to halt is to raise the alarm.
    """

    dial: Dial = field(init=False, repr=False, default=0.0)

    has_dial = True
    minimises_cost = False
    joint = False
    memoryless = False
    takes_onsets = False

    @abstractmethod
    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        """A mask `[B, L]`, or `[B, 1]` for all labels at once, and the state for the next step.

        `state` is None at first. If kept, it is a tuple of arrays with the series on their second-last axis.
        """

    def sample(self, seen: Observation, state: Any, rng: np.random.Generator) -> tuple[np.ndarray, Any]:
        """`halts`, at random where the policy is stochastic."""
        return self.halts(seen, state)

    def fit(self, problem: Problem, goal: CostGoal, seed: int) -> None:  # noqa: B027
        """Learn from a frozen model's probabilities on series that it has not seen."""

    def player(self, problem: Problem, play: Callable[[], Decisions]) -> Callable[[], Decisions]:
        """`play`, which steps this policy through `problem`; or a quicker way to the same decisions."""
        return play

    def turn(self, dial: float) -> None:
        self.dial = dial

    def turn_each(self, dials: np.ndarray) -> None:
        """`turn`, with a setting for each label."""
        if len(dials) > 1:
            raise ValueError(f"{type(self).__name__} has one dial for all labels, so it cannot meet a goal for each.")
        self.turn(float(dials[0]))

    def tune(self, goal: Goal, play: Callable[[], Decisions], Y: np.ndarray) -> None:
        """Turn the dial to `goal`. `play` gives this policy's decisions on series with the labels `Y`."""
        if not self.has_dial:
            return
        if isinstance(goal, LeastCost) and self.minimises_cost and (self.joint or not goal.cost.couples_labels):
            return

        def decisions_at(dial: float) -> Decisions:
            self.turn(dial)
            return play()

        self.turn(search(goal, decisions_at, Y))

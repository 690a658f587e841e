"""The simplest rules, which can halt at any step: a fixed step, and a confidence threshold."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from emc_agents.frozen import PolicyAgent
from emc_agents.policy import Observation, Policy
from emc_agents.rules.base import StoppingRule, price_at
from emc_agents.rules.record import Record
from emc_agents.tuning import EARLIEST, LATEST, Budget, CostGoal, search
from emc_gym import Cost, Dataset, Decisions, Model
from emc_gym.envs import Problem
from emc_gym.saving.fields import Count, Indices, Limits, require

_LEVELS = 201
_TRIED_FOR_EACH_LABEL = np.arange(0, _LEVELS, 4)
_TRIED_VALUES = 600_000
_JUST_ABOVE = 1e-6


@dataclass(eq=False)
class FixedStep(StoppingRule):
    """Halts every label at one `step`."""

    horizon: Count = field(init=False, repr=False)
    step: Count = field(init=False, repr=False)

    @classmethod
    def at(cls, step: int, horizon: int) -> Self:
        rule = cls()
        rule.horizon = horizon
        rule.step = step
        return rule

    @classmethod
    def meeting(cls, goal: Budget, data: Dataset, horizon: int) -> Self:
        """The step that meets a budget on `data`. That needs no model, since only the lengths matter."""
        rule = cls.at(1, horizon)
        lengths = data.last_steps(horizon)
        rule.tune(goal, lambda: Decisions.at_steps(data.last_steps(rule.step), horizon, lengths), data.Y)
        return rule

    def fit(self, problem: Problem, goal: CostGoal, seed: int) -> None:
        self.horizon = problem.model.horizon
        self.turn(0.0)

    def learn(self, record: Record, goal: CostGoal) -> None:
        self.horizon = record.horizon
        self.turn(0.0)

    def turn(self, dial: float) -> None:
        super().turn(dial)
        self.step = round(float(np.interp(dial, (LATEST, EARLIEST), (self.horizon, 1))))

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        return seen.step >= self.step, None


@dataclass(eq=False)
class ConfidenceThreshold(StoppingRule):
    """Halts a label once its confidence reaches a `level`.

    Confidence is 1 − the expected error cost of deciding now: `max(p, 1 − p)` under the default prices.

    Attributes:
        per_label: Whether each label has a level of its own.
        ladder: `[levels, L or 1]`, the rising levels that the dial moves along.
        middle: `[L or 1]`, each label's place on the ladder when the dial is at 0.
    """

    per_label: bool = False

    ladder: Limits = field(init=False, repr=False)
    middle: Indices = field(init=False, repr=False)
    level: Limits = field(init=False, repr=False)

    def check_loaded(self) -> None:
        require(self.middle.max() < len(self.ladder), "a threshold's level is out of range")

    def learn(self, record: Record, goal: CostGoal) -> None:
        confidence = 1 - record.risk
        reached = np.diff(record.steps, axis=0, prepend=0) > 0
        peaks = np.maximum.accumulate(confidence)[reached]
        if not self.per_label:
            peaks = peaks.reshape(-1, 1)
        # Just above a value, not on it: a model can dwell on one value, and rounding must not decide.
        self.ladder = np.quantile(peaks, np.linspace(0, 1, _LEVELS), axis=0) + _JUST_ABOVE
        self.ladder[0] = -np.inf
        self.ladder[-1] = np.inf
        self.middle = self._best_places(record, goal) if self.per_label else np.array([_LEVELS // 2])
        self.turn(0.0)

    def turn(self, dial: float) -> None:
        super().turn(dial)
        end = 0 if dial > 0 else len(self.ladder) - 1
        places = np.rint(self.middle + abs(dial) * (end - self.middle)).astype(int)
        self.level = self.ladder[places, np.arange(self.ladder.shape[1])]

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        return 1 - seen.risk >= self.level, None

    def _best_places(self, record: Record, goal: CostGoal) -> np.ndarray:
        """Each label's cheapest level: under the cost's delay, or at the one price of delay that meets the budget."""
        record = record.sample(_TRIED_VALUES)
        tried = []
        for place in _TRIED_FOR_EACH_LABEL:
            self.level = self.ladder[place]
            tried.append(record.play(self))
        errors = np.array([goal.errors(decisions, record.Y) for decisions in tried])
        steps = np.array([decisions.steps for decisions in tried])
        scored = ~np.isnan(errors)
        error = np.nansum(errors, axis=1)

        def cheapest(delay: np.ndarray) -> np.ndarray:
            total = error + delay
            # A label that these series never show follows the others.
            return np.where(scored[0].any(0), total.argmin(0), total.sum(1).argmin())

        if not isinstance(goal, Budget):
            delay = (record.cost.delays(steps, record.horizon) * scored).sum(1)
            return _TRIED_FOR_EACH_LABEL[cheapest(delay)]
        time = (steps * scored).sum(1) / record.horizon

        def chosen_at(dial: float) -> np.ndarray:
            return cheapest(max(price_at(dial, record.cost), 0) * time)

        def decisions_at(dial: float) -> Decisions:
            chosen_steps = np.take_along_axis(steps, chosen_at(dial)[None, None], axis=0)[0]
            return Decisions.at_steps(chosen_steps, record.horizon, record.last_steps)

        return _TRIED_FOR_EACH_LABEL[chosen_at(search(goal, decisions_at, record.Y))]


@dataclass(kw_only=True, eq=False)
class Fixed(PolicyAgent):
    """The best single halting step, `step_`."""

    policy: Policy = field(default_factory=FixedStep, repr=False)

    @classmethod
    def at(cls, step: int, model: Model, cost: Cost) -> Self:
        """One that needs no fit: it halts at the given step."""
        agent = cls(model=model, cost=cost)
        agent.model_ = model
        agent.policy_ = FixedStep.at(step, model.horizon)
        return agent

    @property
    def step_(self) -> int:
        assert isinstance(self.policy_, FixedStep)
        return self.policy_.step


@dataclass(kw_only=True, eq=False)
class Threshold(PolicyAgent):
    """The best single confidence level."""

    policy: Policy = field(default_factory=ConfidenceThreshold, repr=False)


@dataclass(kw_only=True, eq=False)
class ThresholdPerLabel(PolicyAgent):
    """The best confidence level for each label."""

    policy: Policy = field(default_factory=lambda: ConfidenceThreshold(per_label=True), repr=False)

"""The default agent: whichever cheap rule costs least out of fold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.frozen import FrozenModelAgent, PolicyAgent
from emc_agents.policy import Policy
from emc_agents.rules.backward_induction import BackwardInduction
from emc_agents.rules.base import StoppingRule
from emc_agents.rules.economy import Economy
from emc_agents.rules.levels import ConfidenceThreshold
from emc_agents.rules.look_ahead import LookAhead
from emc_agents.rules.mori import Mori
from emc_agents.rules.pricing import price_of_time
from emc_agents.rules.record import Record
from emc_agents.rules.together import Together
from emc_agents.tuning import Budget, CostGoal
from emc_gym import Decisions
from emc_gym.data.splitting import folds
from emc_gym.envs import Problem
from emc_gym.envs.playing import play

RULES: dict[str, type[StoppingRule]] = {
    "threshold": ConfidenceThreshold,
    "mori": Mori,
    "backward-induction": BackwardInduction,
    "economy": Economy,
}
COUPLED_RULES: dict[str, type[StoppingRule]] = {"together": Together}
_FOLDS = 3
_COMPARED_VALUES = 600_000

Split = tuple[np.ndarray, np.ndarray]  # The series to learn from, and those to score on.


@dataclass(kw_only=True, eq=False)
class Auto(FrozenModelAgent):
    """Cross-validates the rules on the model's honest probabilities, and refits the cheapest on all of them.

    If the cost couples labels, the all-together and the look-ahead rule compete too.

    Attributes:
        costs_: Each rule's cost. Under a budget it is the error to be expected at that budget.
    """

    model: Any = "ensemble"
    costs_: dict[str, float] = field(init=False, repr=False)

    @property
    def rule_(self) -> Policy:
        """The chosen rule."""
        return self.policy_

    def learn_policy(self, problem: Problem, goal: CostGoal) -> Policy:
        record = Record.of(problem)
        few = record.sample(_COMPARED_VALUES)
        # Made once, since a record keeps what rules derive from it.
        splits = [(few.subset(training), few.subset(held_out)) for training, held_out in _splits(few, self.seed)]
        rules = RULES | COUPLED_RULES if goal.cost.couples_labels else RULES
        decisions = {name: _out_of_fold(rule(), splits, goal) for name, rule in rules.items()}
        Y = np.concatenate([held_out.Y for _, held_out in splits])
        self.costs_ = _costs(decisions, Y, few, goal)
        cheapest = rules[min(self.costs_, key=self.costs_.__getitem__)]()
        cheapest.learn(record, goal)
        if goal.cost.couples_labels:
            return self._or_look_ahead(cheapest, problem, record, goal)
        return cheapest

    def _or_look_ahead(self, rule: StoppingRule, problem: Problem, record: Record, goal: CostGoal) -> Policy:
        """The look-ahead rule is too slow to refit. So it meets the best other on one split, and is kept as it is."""
        training, held_out = _splits(record, self.seed)[0]
        look_ahead = PolicyAgent(policy=LookAhead(), cost=self.cost)
        look_ahead.model_ = self.model_
        learnt_from = self.tuning_problem(problem.data.subset(training))
        look_ahead.policy_ = look_ahead.learn_policy(learnt_from, goal)
        look_ahead.policy_.tune(goal, lambda: play(look_ahead, learnt_from), learnt_from.data.Y)
        decisions = {
            "look-ahead": play(look_ahead, self.tuning_problem(problem.data.subset(held_out))),
            "other": _out_of_fold(type(rule)(), [(record.subset(training), record.subset(held_out))], goal),
        }
        costs = _costs(decisions, record.Y[held_out], record, goal)
        saving = costs["other"] - costs["look-ahead"]
        self.costs_["look-ahead"] = min(self.costs_.values()) - saving
        return look_ahead.policy_ if saving > 0 else rule


def _splits(record: Record, seed: int) -> list[Split]:
    """A single series or group has to serve as both parts."""
    series = np.arange(len(record.Y))
    if np.ptp(record.unit) == 0:
        return [(series, series)]
    fold = folds(len(series), record.unit, _FOLDS, seed)
    return [(series[fold != k], series[fold == k]) for k in np.unique(fold)]


def _out_of_fold(rule: StoppingRule, splits: list[tuple[Record, Record]], goal: CostGoal) -> Decisions:
    parts = []
    for training, held_out in splits:
        rule.learn(training, goal)
        rule.tune_on(training, goal)
        parts.append(held_out.play(rule))
    return Decisions.stacked(parts, ids=None)


def _costs(decisions: dict[str, Decisions], Y: np.ndarray, record: Record, goal: CostGoal) -> dict[str, float]:
    costs = {name: goal.objective(made, Y) for name, made in decisions.items()}
    if isinstance(goal, Budget):  # No rule should win by landing slightly later.
        price = price_of_time(record, goal)
        for name, made in decisions.items():
            costs[name] += price * (made.earliness - goal.earliness)
    return costs

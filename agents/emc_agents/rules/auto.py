"""The default agent: whichever cheap rule costs least out of fold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.frozen import FrozenModelAgent
from emc_agents.policy import Policy
from emc_agents.rules.backward_induction import BackwardInduction
from emc_agents.rules.base import StoppingRule, price_at
from emc_agents.rules.economy import Economy
from emc_agents.rules.levels import ConfidenceThreshold
from emc_agents.rules.mori import Mori
from emc_agents.rules.record import Record
from emc_agents.tuning import Budget, CostGoal
from emc_gym import Decisions
from emc_gym.data.splitting import folds
from emc_gym.envs import Problem

RULES: dict[str, type[StoppingRule]] = {
    "threshold": ConfidenceThreshold,
    "mori": Mori,
    "backward-induction": BackwardInduction,
    "economy": Economy,
}
_FOLDS = 3
_COMPARED_VALUES = 600_000


@dataclass(kw_only=True, eq=False)
class Auto(FrozenModelAgent):
    """Cross-validates the rules on the model's honest probabilities, and refits the cheapest on all of them.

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
        splits = _splits(few, self.seed)
        Y = np.concatenate([held_out.Y for _, held_out in splits])
        decisions = {name: _out_of_fold(rule(), splits, goal) for name, rule in RULES.items()}
        self.costs_ = {name: goal.objective(made, Y) for name, made in decisions.items()}
        if isinstance(goal, Budget):  # No rule should win by landing slightly later.
            price = _price_of_time(few, goal)
            for name, made in decisions.items():
                self.costs_[name] += price * (made.earliness - goal.earliness)
        cheapest = RULES[min(self.costs_, key=self.costs_.__getitem__)]()
        cheapest.learn(record, goal)
        return cheapest


def _splits(record: Record, seed: int) -> list[tuple[Record, Record]]:
    """Pairs of series to learn from and to score on. A single series or group has to serve as both."""
    if np.ptp(record.unit) == 0:
        return [(record, record)]
    fold = folds(len(record.Y), record.unit, _FOLDS, seed)
    return [(record.subset(fold != k), record.subset(fold == k)) for k in np.unique(fold)]


def _out_of_fold(rule: StoppingRule, splits: list[tuple[Record, Record]], goal: CostGoal) -> Decisions:
    parts = []
    for training, held_out in splits:
        rule.learn(training, goal)
        rule.tune_on(training, goal)
        parts.append(held_out.play(rule))
    return Decisions.stacked(parts, ids=None)


def _price_of_time(record: Record, goal: Budget) -> float:
    """What a little more time is worth at the budget."""
    rule = BackwardInduction()
    rule.learn(record, goal)
    rule.tune_on(record, goal)
    return max(price_at(rule.dial, record.cost), 0)

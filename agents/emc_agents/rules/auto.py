"""The default agent: whichever cheap rule costs least on series that the model never saw."""

import copy
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from emc_agents.frozen import FrozenModelAgent, PolicyAgent
from emc_agents.policy import Policy
from emc_agents.rules.alarm import AlarmLevel
from emc_agents.rules.backward_induction import BackwardInduction
from emc_agents.rules.base import RefittedRule, StoppingRule
from emc_agents.rules.levels import ConfidenceThreshold
from emc_agents.rules.look_ahead import LookAhead
from emc_agents.rules.mori import Mori
from emc_agents.rules.pricing import price_beyond_shared
from emc_agents.rules.record import Record
from emc_agents.rules.together import Together
from emc_agents.tuning import Budget, CostGoal
from emc_gym import Decisions
from emc_gym.data.splitting import folds
from emc_gym.envs import Problem
from emc_gym.envs.playing import play
from emc_gym.jobs import each

RULES: dict[str, type[StoppingRule]] = {
    "threshold": ConfidenceThreshold,
    "mori": Mori,
    "backward-induction": BackwardInduction,
}
COUPLED_RULES: dict[str, type[StoppingRule]] = {"together": Together}
_PREFERRED = "mori"
_FOLDS = 5
_LOOK_AHEAD_HELD_OUT = 0, 3  # Of those folds.
_COMPARED_VALUES = 600_000


@dataclass(kw_only=True, eq=False)
class Auto(FrozenModelAgent):
    """Compares the rules on the model's honest probabilities, and refits the cheapest on all of them.

    Rules of one or two numbers are scored as they are. The others, which could fit noise, are cross-validated.
    If labels halt apart under a cost that couples them, the all-together and the look-ahead rule compete too.
    With onsets there is one rule, `AlarmLevel`.

    Attributes:
        costs_: Each rule's cost. Under a budget it is the error to be expected at that budget.
    """

    model: Any = "ensemble"
    costs_: dict[str, float] = field(init=False, repr=False)

    @property
    def takes_onsets(self) -> bool:
        return True

    @property
    def rule_(self) -> Policy:
        """The chosen rule."""
        return self.policy_

    def learn_policy(self, problem: Problem, goal: CostGoal) -> Policy:
        if problem.model.lead is not None:
            self.costs_ = {}
            return AlarmLevel.fitted_to(problem)
        record = Record.of(problem)
        few = record.sample(_COMPARED_VALUES)
        coupled = goal.cost.couples_labels and goal.cost.loss != "class"
        rules = {name: rule() for name, rule in (RULES | COUPLED_RULES if coupled else RULES).items()}
        fold = _folds(few, self.seed)
        decisions = each(lambda rule: _fitted_and_played(rule, few, fold, goal), rules.values())

        # No rule should win by landing slightly later, so time is priced as backward induction found it.
        price = price_beyond_shared(rules["backward-induction"].dial, few, goal)
        self.costs_ = {name: _cost(*made, few.Y, goal, price) for name, made in zip(rules, decisions, strict=True)}
        # On few series the cheapest is mostly the luckiest. So the others must beat the line by a standard error.
        played = {name: made for name, (made, _) in zip(rules, decisions, strict=True)}
        doubt = {name: _standard_error(made, played[_PREFERRED], few.Y, goal, price) for name, made in played.items()}
        cheapest = rules[min(rules, key=lambda name: self.costs_[name] + doubt[name])]
        if isinstance(cheapest, RefittedRule) and few is not record:
            cheapest.learn(record, goal)
        return self._or_look_ahead(cheapest, problem, record, goal, price) if coupled else cheapest

    def _or_look_ahead(
        self, rule: StoppingRule, problem: Problem, record: Record, goal: CostGoal, price: float
    ) -> Policy:
        """The look-ahead rule is too slow to refit. So it meets the best other on one split, and is kept as it is."""
        fold = _folds(record, self.seed)
        is_held_out = np.isin(fold, _LOOK_AHEAD_HELD_OUT)
        held_out = np.flatnonzero(is_held_out)
        training = np.flatnonzero(~is_held_out) if fold.any() else held_out
        look_ahead = PolicyAgent(policy=LookAhead(), cost=self.cost)
        look_ahead.model_ = self.model_
        learnt_from = self.tuning_problem(problem.data.subset(training))
        look_ahead.policy_ = look_ahead.learn_policy(learnt_from, goal)
        look_ahead.policy_.tune(goal, lambda: play(look_ahead, learnt_from), learnt_from.data.Y)
        other = type(rule)()
        its_record = record.subset(training)
        other.learn(its_record, goal)
        other.tune_on(its_record, goal)

        Y = record.Y[held_out]
        ours = play(look_ahead, self.tuning_problem(problem.data.subset(held_out)))
        theirs = record.subset(held_out).play(other)
        saving = _cost(theirs, None, Y, goal, price) - _cost(ours, None, Y, goal, price)
        self.costs_["look-ahead"] = min(self.costs_.values()) - saving
        return look_ahead.policy_ if saving > 0 else rule


def _folds(record: Record, seed: int) -> np.ndarray:
    """A single series or group is one fold."""
    if np.ptp(record.unit) == 0:
        return np.zeros(len(record.Y), int)
    return folds(len(record.Y), record.unit, _FOLDS, seed)


def _fitted_and_played(rule: StoppingRule, record: Record, fold: np.ndarray, goal: CostGoal) -> tuple[Decisions, float]:
    """Fit the rule and turn its dial.

    Returns:
        Its decisions, out of fold if it has more than the dial to fit; and the earliness at which the dial left it.
    """
    rule.learn(record, goal)
    rule.tune_on(record, goal)
    tuned = record.play(rule)
    if not isinstance(rule, RefittedRule) or not fold.any():
        return tuned, tuned.earliness
    parts = []
    for k in range(fold.max() + 1):
        without = copy.copy(rule)
        training = record.subset(np.flatnonzero(fold != k))
        without.learn(training, goal)
        if without.dial != rule.dial:
            without.turn(rule.dial)
        parts.append(record.subset(np.flatnonzero(fold == k)).play(without))
    return Decisions.stacked(parts, ids=None, order=np.argsort(np.argsort(fold, kind="stable"))), tuned.earliness


def _standard_error(one: Decisions, other: Decisions, Y: np.ndarray, goal: CostGoal, price: float) -> float:
    """Of the difference between their mean costs on the same series."""
    cost = replace(goal.cost, delay=price) if isinstance(goal, Budget) else goal.cost
    first, second = (goal.errors(made, Y) + cost.delays(made.steps, made.horizon) for made in (one, other))
    return float(np.nan_to_num(first - second).mean(1).std() / np.sqrt(len(Y)))


def _cost(decisions: Decisions, landed: float | None, Y: np.ndarray, goal: CostGoal, price: float) -> float:
    """Under a budget, what the rule costs where it `landed`. Time that it cannot use earns it nothing."""
    if not isinstance(goal, Budget):
        return goal.objective(decisions, Y)
    landed = goal.earliness if landed is None else landed
    beyond = (decisions.earliness - min(landed, goal.earliness)) * (decisions.mean_length / decisions.horizon)
    return goal.cost_without_delay(decisions, Y) + price * beyond + goal.overspending_fee(landed)

"""The default agent: whichever cheap rule costs least out of fold."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from emc_agents.stopping.forecasting import BackwardInduction, Economy
from emc_agents.stopping.heuristics import Mori
from emc_agents.stopping.record import Record
from emc_agents.stopping.rule import RecordAgent, StoppingRule, price_at
from emc_gym import Dataset
from emc_gym.models.progress import Progress

_FOLDS = 3
_COMPARED_VALUES = 600_000


@dataclass(kw_only=True, eq=False)
class Auto(RecordAgent):
    """Cross-validates the rules on the model's out-of-fold probabilities, and refits the cheapest on all of them.

    Attributes:
        costs_: Each rule's cost. Under a budget it is the error to be expected at that budget.
        rule_: The chosen rule.
    """

    costs_: dict[str, float] = field(init=False, repr=False)
    rule_: StoppingRule = field(init=False, repr=False)

    def turn(self, dial: float) -> None:
        self.rule_.turn(dial)

    def waiting_region(self, proba: np.ndarray) -> np.ndarray | None:
        return self.rule_.waiting_region(proba)

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        record = self._record(train, val)
        common: dict[str, Any] = {"cost": self.cost, "budget": self.budget}
        rules = {
            "threshold": Mori(slopes=(0,), **common),
            "mori": Mori(**common),
            "backward-induction": BackwardInduction(**common),
            "economy": Economy(**common),
        }
        few = record.sample(_COMPARED_VALUES)
        fold = np.random.default_rng(self.seed).permutation(len(few.Y)) % _FOLDS
        self.costs_, price = {}, self._price_of_time(few)
        for name, rule in rules.items():
            stops = np.zeros(few.Y.shape, int)
            for held_out in (fold == k for k in np.unique(fold)):
                rule.learn(few if held_out.all() else few.subset(~held_out))
                stops[held_out] = rule.stops(few.subset(held_out))
            self.costs_[name] = rule.expected_cost(few, stops) + price * (few.earliness(stops) - (self.budget or 0))
        self.rule_ = rules[min(self.costs_, key=self.costs_.__getitem__)]
        self.rule_.model_ = self.model_
        self.rule_.learn(record)

    def _price_of_time(self, record: Record) -> float:
        """What a little more time is worth at the budget, so that no rule wins by landing slightly later."""
        if self.budget is None:
            return 0.0
        rule = BackwardInduction(cost=self.cost, budget=self.budget)
        rule.learn(record)
        return max(price_at(rule.dial_ or 0, self.cost), 0)

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        return self.rule_._halts(observations, state, deterministic)

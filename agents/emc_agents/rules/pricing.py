"""What time is worth at a budget, for rules that learn under a price of delay."""

from dataclasses import replace

from emc_agents.rules.backward_induction import BackwardInduction
from emc_agents.rules.base import price_at
from emc_agents.rules.record import Record
from emc_agents.tuning import Budget, CostGoal, LeastCost


def price_of_time(record: Record, goal: Budget) -> float:
    """What a little more time is worth at the budget, beyond its shared delay."""
    rule = BackwardInduction()
    rule.learn(record, goal)
    rule.tune_on(record, goal)
    return price_beyond_shared(rule.dial, record, goal)


def price_beyond_shared(dial: float, record: Record, goal: CostGoal) -> float:
    """The price of time at which backward induction's `dial` stands, less the shared delay."""
    return max(price_at(dial, record.cost) - goal.cost.shared_delay, 0)


def as_least_cost(record: Record, goal: CostGoal) -> LeastCost:
    """A cost whose cheapest policy comes near to `goal`."""
    if not isinstance(goal, Budget):
        return LeastCost(goal.cost, goal.trust)
    return LeastCost(replace(goal.cost, delay=price_of_time(record, goal)), goal.trust)

"""Goals, and the one search that turns a dial to any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from emc_gym import Cost, Decisions
from emc_gym.metrics import mean_of_known

LATEST = -1.0
EARLIEST = 1.0

_BISECTIONS = 12
_BUDGET_TOLERANCE = 0.001
_TOLERANCE_NEAR_THE_ENDS = 0.02  # As a share of the way to the smallest or the largest budget.
_ROUNDING = 1e-9
# In comparing policies: the overspending that is let pass, and the fee for more, in errors for each budget's worth.
_ALLOWANCE = 0.01
_OVERSPENDING_FEE = 0.5


class Verdict(NamedTuple):
    """Of one setting of the dial.

    Attributes:
        loss: The search returns the setting with the lowest.
        too_early: No earlier setting is worth trying.
        good_enough: No other setting is.
    """

    loss: float
    too_early: bool = False
    good_enough: bool = False


class Goal(ABC):
    """What a dial is turned to. The search tries `points` settings in each of `rounds` ever narrower ranges."""

    points: ClassVar[int]
    rounds: ClassVar[int]

    @abstractmethod
    def judge(self, decisions: Decisions, Y: np.ndarray) -> Verdict: ...


def search(goal: Goal, decisions_at: Callable[[float], Decisions], Y: np.ndarray) -> float:
    """The dial that meets `goal` best on series with the labels `Y`.

    Each round scans its range from late to early. The next range ends at the first setting that was too early or,
    if none was, lies around the best. With three points that is bisection.
    """
    verdicts: dict[float, Verdict] = {}

    def rank(dial: float) -> tuple[float, float]:
        return verdicts[dial].loss, abs(dial)  # Among equals, leave the policy as near as possible to how it learnt.

    low, high = LATEST, EARLIEST
    for _ in range(goal.rounds):
        grid = np.linspace(low, high, goal.points).round(12).tolist()
        for i, dial in enumerate(grid):
            if dial not in verdicts:
                verdicts[dial] = goal.judge(decisions_at(dial), Y)
            if verdicts[dial].good_enough:
                return dial
            if verdicts[dial].too_early:
                low, high = grid[max(i - 1, 0)], dial
                break
        else:
            best = grid.index(min(grid, key=rank))
            low, high = grid[max(best - 1, 0)], grid[min(best + 1, len(grid) - 1)]
    return min(verdicts, key=rank)


def search_each(judge: Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]], n_labels: int) -> np.ndarray:
    """`search` by bisection, for a dial of each label at once. `judge` gives each one's `loss` and `too_early`."""
    low = np.full(n_labels, LATEST)
    high = np.full(n_labels, EARLIEST)
    best = np.zeros(n_labels)
    least = np.full(n_labels, np.inf)
    for _ in range(_BISECTIONS):
        dials = (low + high) / 2
        loss, too_early = judge(dials)
        best = np.where(loss < least, dials, best)
        least = np.minimum(loss, least)
        low = np.where(too_early, low, dials)
        high = np.where(too_early, dials, high)
    return best


def blended(risk: np.ndarray, error: np.ndarray, trust: float) -> np.ndarray:
    """That share of the way from the realised `error` to the model's `risk`, which stands alone where that is NaN."""
    return np.where(np.isnan(error), risk, error + trust * (risk - error))


@dataclass(frozen=True)
class CostGoal(Goal):
    """A goal that a policy can also learn towards.

    Attributes:
        trust: The weight of the model's risk beside its realised errors. If the model is calibrated, that
            estimates them with far less noise; if not, this is 0.
    """

    cost: Cost
    trust: float

    def errors(self, decisions: Decisions, Y: np.ndarray) -> np.ndarray:
        """The error cost of each decision, `[N, L]`; NaN where it cannot be told."""
        realised = self.cost.error(decisions.labels, Y)
        if not self.trust:
            return realised
        if decisions.set_proba is None:
            return blended(self.cost.risk(decisions.proba), realised, self.trust)
        return blended(self.cost.largest_price() * (1 - decisions.set_proba[:, None]), realised, self.trust)

    def cost_without_delay(self, decisions: Decisions, Y: np.ndarray) -> float:
        """The mean of what a budget leaves of the cost: errors, and any shared delay."""
        return LeastCost(replace(self.cost, delay=0.0), self.trust).objective(decisions, Y)

    @abstractmethod
    def objective(self, decisions: Decisions, Y: np.ndarray) -> float:
        """By which to compare policies whose dials are set. Lower is better."""


@dataclass(frozen=True)
class LeastCost(CostGoal):
    points = 11
    rounds = 3

    def objective(self, decisions: Decisions, Y: np.ndarray) -> float:
        return mean_of_known(self.errors(decisions, Y) + self.cost.delays(decisions.steps, decisions.horizon))

    def judge(self, decisions: Decisions, Y: np.ndarray) -> Verdict:
        return Verdict(self.objective(decisions, Y))


@dataclass(frozen=True, eq=False)
class LeastAlarmCost(LeastCost):
    """Where events have onsets. `costs` gives those of decisions on the series that the goal is for."""

    costs: Callable[[Decisions], np.ndarray]

    def objective(self, decisions: Decisions, Y: np.ndarray) -> float:
        return mean_of_known(self.costs(decisions))


@dataclass(frozen=True)
class Budget(CostGoal):
    """The share of the readings to read. It takes the place of the cost's `delay`; a shared delay still counts."""

    earliness: float

    points = 3
    rounds = 18

    def objective(self, decisions: Decisions, Y: np.ndarray) -> float:
        return self.cost_without_delay(decisions, Y) + self.overspending_fee(decisions.earliness)

    def overspending_fee(self, earliness: float) -> float:
        overspent = max(earliness - self.earliness - _ALLOWANCE, 0)
        return _OVERSPENDING_FEE * self.cost.largest_price() * overspent / self.earliness

    def judge(self, decisions: Decisions, Y: np.ndarray) -> Verdict:
        excess = decisions.earliness - self.earliness
        room = max(min(self.earliness - 1 / decisions.mean_length, 1 - self.earliness), 0)
        tolerance = min(_BUDGET_TOLERANCE, _TOLERANCE_NEAR_THE_ENDS * room) + _ROUNDING
        return Verdict(abs(excess), too_early=excess < 0, good_enough=abs(excess) < tolerance)

"""A recall or a false-alarm rate as each label's goal."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.tuning import search_each
from emc_gym import Cost, Dataset, Decisions
from emc_gym.envs import Problem

_PRICE_REACH = 3.0  # On a sinh scale: a price is raised at most about 20,000 times.
_ROUNDING = 1e-9
_TIE = 1e-6  # The weight of what decides between settings that make as many errors of the other kind.
_RELEARNINGS = 1


@dataclass(frozen=True, eq=False)
class RateGoal:
    """Keeps one kind of error within each label's `limit [L]`, and then makes as few as it can of the other.

    Attributes:
        of_misses: The limit is on the share of positives missed, and otherwise on that of negatives given a yes.
    """

    of_misses: bool
    limit: np.ndarray

    @classmethod
    def of(cls, recall: Any, false_alarm_rate: Any, data: Dataset) -> "RateGoal":
        """From the one of the two that is not None: a number, or one for each label."""
        of_misses = recall is not None
        name, value = ("recall", recall) if of_misses else ("false_alarm_rate", false_alarm_rate)
        shares = np.asarray(value, object)
        is_share = [
            isinstance(share, Real) and not isinstance(share, bool) and 0 <= float(share) <= 1 for share in shares.flat
        ]
        if shares.shape not in ((), (data.n_labels,)) or not all(is_share):
            raise ValueError(f"{name} must be from 0 to 1: a number, or one for each label; got {value!r}.")
        if not np.equal(data.Y, of_misses).any():
            kind = "with" if of_misses else "without"
            raise ValueError(f"{name} is measured on series {kind} the label, but there are none.")
        wanted = np.broadcast_to(shares.astype(float), data.n_labels)
        return cls(of_misses, 1 - wanted if of_misses else wanted)

    def judge(self, decisions: Decisions, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """Each label's loss, and whether it says yes too readily."""
        Y = problem.data.Y
        yes = decisions.labels == 1
        caught = yes if problem.data.onsets is None else yes & (decisions.steps <= problem.data.onsets)
        missed = _share(~caught, Y == 1)
        false_alarms = _share(yes, Y == 0)
        limited, other = (missed, false_alarms) if self.of_misses else (false_alarms, missed)
        excess = limited - self.limit - _ROUNDING
        # Slack is worth using while errors of the other kind are left, even if these series happen not to show it.
        tie = np.where(other > 0, -excess, np.nansum(problem.costs(decisions), axis=0) / len(Y))
        loss = np.where(excess > 0, 2 + excess, other + _TIE * tie)
        # A label that these series cannot measure stays at the first setting tried, which is its cheapest.
        return loss * np.equal(Y, self.of_misses).any(0), (excess > 0) != self.of_misses


def meet(goal: RateGoal, agent: Agent, problem: Problem) -> None:
    """Move a fitted agent to the goal: by the levels of its alarms, or else by the prices of its errors."""
    n_labels = problem.model.n_labels
    if problem.model.lead is not None:
        play = agent.player(problem)

        def decisions_at(dials: np.ndarray) -> Decisions:
            agent.policy_.turn_each(dials)
            return play()

        decisions_at(_search(goal, decisions_at, problem, n_labels))
        return

    def decisions_under(dials: np.ndarray) -> Decisions:
        agent.cost = _tilted(problem.cost, dials)
        return agent.player(problem.with_cost(agent.cost))()

    # The prices also say how long it pays to wait, so the policy learns again under those that were found.
    for round_ in range(1 + _RELEARNINGS):
        if round_:
            agent.relearn(problem.with_cost(agent.cost))
        agent.cost = _tilted(problem.cost, _search(goal, decisions_under, problem, n_labels))


def _search(
    goal: RateGoal, decisions_at: Callable[[np.ndarray], Decisions], problem: Problem, n_labels: int
) -> np.ndarray:
    return search_each(lambda dials: goal.judge(decisions_at(dials), problem), n_labels)


def _tilted(cost: Cost, dials: np.ndarray) -> Cost:
    """Above 0 a label's misses cost more, and below 0 its false alarms. Neither gets cheap enough to be ignored."""
    miss, false_alarm = cost.error_prices(len(dials))
    factor = np.exp(np.sinh(_PRICE_REACH * dials))
    return replace(cost, miss=miss * np.maximum(factor, 1), false_alarm=false_alarm / np.minimum(factor, 1))


def _share(happened: np.ndarray, among: np.ndarray) -> np.ndarray:
    return (happened & among).sum(0) / np.maximum(among.sum(0), 1)

"""Stops as early as Learn-then-Test can certify (Angelopoulos et al., 2021; Ringel et al., 2024)."""

from collections.abc import Callable
from dataclasses import dataclass
from math import ceil, log, log1p
from numbers import Real

import numpy as np

from emc_agents.base import Agent
from emc_agents.rules.levels import Fixed
from emc_agents.tuning import Goal, Verdict
from emc_gym import Dataset, Decisions
from emc_gym.data.splitting import partition, units
from emc_gym.envs import Problem
from emc_gym.envs.playing import play
from emc_gym.saving.fields import Count, Share

_CERTIFYING_SHARE = 0.25
_RARE_LOSS = 0.1  # The share of its right answers that a rare value may lose.


@dataclass(frozen=True)
class Certificate:
    """With probability `confidence`, the mean loss on new units is at most `max_accuracy_loss`.

    Attributes:
        units: The series, or groups, that it was certified on.
        observed_loss: Their mean share of known labels that were wrong early but right at the end.
        earliness: Theirs.
        exact: False if they had a part in the model, and their out-of-fold probabilities stood in for its own.
    """

    max_accuracy_loss: Share
    confidence: Share
    units: Count
    observed_loss: Share
    earliness: Share
    exact: bool = True


@dataclass(frozen=True, eq=False)
class Guarantee(Goal):
    """The earliest setting before the first that fails the test.

    Testing in one fixed order and stopping at the first failure needs no correction for the number of tests.
    A second, finer round would, so there is only one.

    Attributes:
        at_end: The decisions after the whole series.
        unit: `[N]`, as `labelled_units` gives them.
        gives_up: Whether the present setting fails for a reason of its own. That only ends the sequence sooner.
    """

    max_accuracy_loss: float
    confidence: float
    at_end: Decisions
    unit: np.ndarray
    gives_up: Callable[[], bool] | None = None

    points = 401
    rounds = 1

    def losses(self, decisions: Decisions, Y: np.ndarray) -> np.ndarray:
        """Each unit's mean share of known labels that are wrong early but right at the end."""
        counted = self.unit >= 0
        lost = (self.at_end.labels == Y) & (decisions.labels != Y)
        share = lost[counted].sum(1) / (~np.isnan(Y[counted])).sum(1)
        return np.bincount(self.unit[counted], share) / np.bincount(self.unit[counted])

    def judge(self, decisions: Decisions, Y: np.ndarray) -> Verdict:
        passes = is_certified(self.losses(decisions, Y), self.max_accuracy_loss, self.confidence, Y.shape[1])
        if passes and not (self.gives_up and self.gives_up()):
            return Verdict(decisions.earliness)
        return Verdict(np.inf, too_early=True)


def certify(
    agent: Agent, data: Dataset, max_accuracy_loss: float, confidence: float, guarded: Problem | None = None
) -> tuple[Agent, Certificate]:
    """Turn a fitted agent's dial as early as `data`, which it never saw, allows.

    If even the latest setting fails the test, the agent returned reads every series whole.

    Args:
        guarded: Series on which a label's dearer value must also keep nine tenths of the answers that are right at
            the end. All of a rare label's would fit within the loss allowed.
    """
    if agent.model_.has_seen(data):
        raise ValueError("The model was trained on the series that are to certify it. Give others as validation.")
    problem = agent.tuning_problem(data)
    whole = Fixed.at(agent.model_.horizon + 1, agent.model_, agent.cost)
    gives_up = _guard(agent, whole, guarded)
    goal = Guarantee(max_accuracy_loss, confidence, play(whole, problem), labelled_units(data), gives_up)
    agent.policy_.tune(goal, agent.player(problem), data.Y)
    decisions = play(agent, problem)
    if goal.judge(decisions, data.Y).too_early:
        agent = whole
        decisions = goal.at_end
    losses = goal.losses(decisions, data.Y)
    return agent, Certificate(max_accuracy_loss, confidence, len(losses), float(losses.mean()), decisions.earliness)


def _guard(agent: Agent, whole: Agent, problem: Problem | None) -> Callable[[], bool] | None:
    miss, false_alarm = agent.cost.error_prices(agent.model_.n_labels)
    if problem is None or (miss == false_alarm).all():
        return None
    Y = problem.data.Y
    at_stake = (play(whole, problem).labels == Y) & np.where(Y == 1, miss > false_alarm, miss < false_alarm)
    decisions = agent.player(problem)
    return lambda: bool(((at_stake & (decisions().labels != Y)).sum(0) > _RARE_LOSS * at_stake.sum(0)).any())


def is_certified(losses: np.ndarray, limit: float, confidence: float, n_labels: int) -> bool:
    """Test by betting (Waudby-Smith and Ramdas, 2024) that independent losses in [0, 1] have a mean below `limit`.

    If they do not, no stake of at most 1 makes the expected wealth grow, so by Markov's inequality it reaches
    `1 / (1 − confidence)` with probability at most `1 − confidence`.
    """
    goal = -log(1 - confidence)
    # The best stake if labels are lost one at a time. It depends on no loss, as validity requires.
    stake = min(1.0, (2 * goal * n_labels / (len(losses) * limit)) ** 0.5)
    return bool(np.log1p(stake * (limit - losses)).sum() >= goal)


def units_needed(max_accuracy_loss: float, confidence: float) -> int:
    """The fewest series or groups that can certify anything: that many without one loss."""
    for name, value in (("max_accuracy_loss", max_accuracy_loss), ("confidence", confidence)):
        if not isinstance(value, Real) or not 0 < value < 1:
            raise ValueError(f"{name} must lie strictly between 0 and 1; got {value!r}.")
    return ceil(-log1p(-confidence) / log1p(max_accuracy_loss))


def labelled_units(data: Dataset) -> np.ndarray:
    """Each series' unit, counted from 0: its group, or else itself. A series without a known label has −1."""
    known = ~np.isnan(data.Y).all(1)
    unit = np.full(len(data), -1)
    unit[known] = units(int(known.sum()), None if data.groups is None else data.groups[known])
    return unit


def check_certifying(train: Dataset, certifying: Dataset, needed: int) -> None:
    """Of series that the caller gave."""
    if train.groups is not None:
        if certifying.groups is None:
            raise ValueError("The training series have groups, so the guarantee needs validation=(X, Y, groups).")
        both = set(train.groups) & set(certifying.groups)
        if both:
            raise ValueError(f"Group {min(both)} is in both the training and the validation series.")
    count = labelled_units(certifying).max() + 1
    if count < needed:
        raise ValueError(
            f"This guarantee needs {needed} labelled validation {_kind(certifying)}, but there are {count}."
        )


def set_aside(data: Dataset, needed: int, seed: int) -> tuple[Dataset, Dataset]:
    """The series to learn from, and a quarter to a half of the labelled units, which only certify."""
    unit = labelled_units(data)
    count = int(unit.max()) + 1
    if count < 2 * needed:
        raise ValueError(
            f"This guarantee needs {needed} labelled {_kind(data)} to certify on and as many to train on, {2 * needed} "
            f"in all, but there are {count}. Give more, or allow a larger max_accuracy_loss or a lower confidence."
        )
    # The test counts units, whatever their sizes, so they are what is divided. The half keeps rounding from losing one.
    chosen, _ = partition(count, None, [max((needed + 0.5) / count, _CERTIFYING_SHARE)], seed)
    certifying = np.isin(unit, chosen)
    apart = certifying if data.groups is None else np.isin(data.groups, data.groups[certifying])
    return data.subset(~apart), data.subset(certifying)


def _kind(data: Dataset) -> str:
    return "series" if data.groups is None else "groups"

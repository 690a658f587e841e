"""Stops as early as Learn-then-Test can certify (Angelopoulos et al., 2021; Ringel et al., 2024)."""

from dataclasses import dataclass
from math import ceil, log, log1p
from numbers import Real

import numpy as np

from emc_agents.base import Agent
from emc_agents.rules import Fixed
from emc_gym import Dataset
from emc_gym.envs import Problem
from emc_gym.evaluation import play
from emc_gym.storage import storable

_DIALS = np.linspace(-1, 1, 401)


@storable("certificate")
@dataclass(frozen=True)
class Certificate:
    """With probability `confidence`, the mean loss on new units is at most `max_accuracy_loss`.

    Attributes:
        units: The series, or groups, that it was certified on.
        observed_loss: Their mean share of known labels that were wrong early but right at the end.
        earliness: Theirs.
    """

    max_accuracy_loss: float
    confidence: float
    units: int
    observed_loss: float
    earliness: float


def units_needed(max_accuracy_loss: float, confidence: float) -> int:
    """The fewest series or groups that can certify anything: that many without one loss."""
    for name, value in (("max_accuracy_loss", max_accuracy_loss), ("confidence", confidence)):
        if not isinstance(value, Real) or not 0 < value < 1:
            raise ValueError(f"{name} must lie strictly between 0 and 1; got {value!r}.")
    return ceil(-log1p(-confidence) / log1p(max_accuracy_loss))


def units(data: Dataset) -> np.ndarray:
    """Each series' unit, counted from 0: its group, or else itself. A series without a known label has −1."""
    known = ~np.isnan(data.Y).all(1)
    unit = np.full(len(data), -1)
    unit[known] = np.unique((np.arange(len(data)) if data.groups is None else data.groups)[known], return_inverse=True)[
        1
    ]
    return unit


def certify(agent: Agent, data: Dataset, max_accuracy_loss: float, confidence: float) -> tuple[Agent, Certificate]:
    """Turn a fitted agent's dial from late to early for as long as `data`, which it never saw, passes the test.

    Testing in a fixed order and stopping at the first failure needs no correction for the number of tests.
    If even the first fails, the agent returned reads every series whole.
    """
    problem, unit = Problem(data, agent.model_, agent.cost), units(data)
    counted = unit >= 0
    whole = Fixed.at(agent.model_.horizon + 1, agent.model_, agent.cost)
    at_end = play(whole, problem)
    right_at_end, known = (at_end.labels == data.Y)[counted], (~np.isnan(data.Y[counted])).sum(1)

    passed, loss, earliness = None, 0.0, at_end.earliness
    for dial in _DIALS:
        agent.turn(dial)
        early = play(agent, problem)
        lost = (right_at_end & (early.labels != data.Y)[counted]).sum(1) / known
        losses = np.bincount(unit[counted], lost) / np.bincount(unit[counted])
        if not is_certified(losses, max_accuracy_loss, confidence, data.n_labels):
            break
        passed, loss, earliness = dial, float(losses.mean()), early.earliness
    if passed is not None:
        agent.turn(passed)
    certificate = Certificate(max_accuracy_loss, confidence, int(unit.max()) + 1, loss, earliness)
    return whole if passed is None else agent, certificate


def is_certified(losses: np.ndarray, limit: float, confidence: float, n_labels: int) -> bool:
    """Test by betting (Waudby-Smith and Ramdas, 2024) that independent losses in [0, 1] have a mean below `limit`.

    If they do not, no stake of at most 1 makes the expected wealth grow, so by Markov's inequality it reaches
    `1 / (1 − confidence)` with probability at most `1 − confidence`.
    """
    goal = -log(1 - confidence)
    # The best stake if labels are lost one at a time. It depends on no loss, as validity requires.
    stake = min(1.0, (2 * goal * n_labels / (len(losses) * limit)) ** 0.5)
    return bool(np.log1p(stake * (limit - losses)).sum() >= goal)

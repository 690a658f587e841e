"""The rule for events that have onsets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from emc_agents.policy import Observation, Policy
from emc_agents.tuning import CostGoal
from emc_gym import Decisions
from emc_gym.envs import Problem
from emc_gym.logistic import log_odds, sigmoid
from emc_gym.saving.fields import Floats, Shares, require

_FLOOR = 1e-7
_STEP = 0.1  # Between the levels that are tried, in log-odds.
_SMOOTHING = 4  # So many on each side share in a level's cost.
_DIAL_REACH = 5.0  # On a sinh scale, far enough to pass any probability.


@dataclass(eq=False)
class AlarmLevel(Policy):
    """Raises a label's alarm once its probability passes its `level`. The dial moves all levels in log-odds.

    Attributes:
        cheapest: `[L]`, the log-odds of the levels when the dial is at 0.
        level: `[L]`.
    """

    cheapest: Floats = field(init=False, repr=False)
    level: Shares = field(init=False, repr=False)

    takes_onsets = True
    minimises_cost = True
    memoryless = True

    @classmethod
    def fitted_to(cls, problem: Problem) -> Self:
        rule = cls()
        rule._learn(problem)
        return rule

    def check_loaded(self) -> None:
        require(self.level.ndim == 1 and self.level.shape == self.cheapest.shape, "the alarm levels are misshapen")

    def fit(self, problem: Problem, goal: CostGoal, seed: int) -> None:
        if problem.model.lead is None:
            raise ValueError("AlarmLevel warns of events, so the series need onsets.")
        self._learn(problem)

    def turn(self, dial: float) -> None:
        super().turn(dial)
        self.turn_each(np.array(dial))

    def turn_each(self, dials: np.ndarray) -> None:
        self.level = sigmoid(self.cheapest - np.sinh(_DIAL_REACH * dials))

    def halts(self, seen: Observation, state: Any) -> tuple[np.ndarray, Any]:
        return seen.proba > self.level, None

    def player(self, problem: Problem, play: Callable[[], Decisions]) -> Callable[[], Decisions]:
        if not problem.model.replayable:
            return play
        first_above = _first_above(problem)
        return lambda: first_above(self.level)

    def _learn(self, problem: Problem) -> None:
        """The cost is a noisy staircase in the level, so the middle of its lowest stretch is taken."""
        first_above = _first_above(problem)
        widest = float(log_odds(np.array(1.0), _FLOOR))
        tried = np.arange(-widest, widest, _STEP)
        costs = np.array([np.nansum(problem.costs(first_above(level)), axis=0) for level in sigmoid(tried)])
        padded = np.pad(costs, ((_SMOOTHING, _SMOOTHING), (0, 0)), "edge")
        smooth = np.lib.stride_tricks.sliding_window_view(padded, 2 * _SMOOTHING + 1, axis=0).mean(-1)
        lowest = (tried[np.isclose(cost, cost.min())] for cost in smooth.T)
        self.cheapest = np.array([levels[len(levels) // 2] for levels in lowest])
        self.turn(0.0)


def _first_above(problem: Problem) -> Callable[[np.ndarray], Decisions]:
    """From levels to the decisions that stepping through the problem would give."""
    paths = problem.paths
    lengths = paths.outputs.lengths
    starts = paths.outputs.starts[:, None]
    labels = np.arange(problem.model.n_labels)
    # Each label of each series is lifted above the one before, so that all running peaks are one sorted array.
    lift = 2.0 * (labels * len(lengths) + np.arange(len(lengths))[:, None])
    peaks = np.maximum.accumulate((paths.proba + lift.repeat(lengths, axis=0)).T.ravel())
    first_rows = starts + labels * len(paths.proba)

    def decisions_at(level: np.ndarray) -> Decisions:
        quiet_steps = peaks.searchsorted((level + lift).T, "right").T - first_rows
        raised = quiet_steps < lengths[:, None]
        steps = quiet_steps + raised
        proba = paths.proba[starts + steps - 1, labels]
        return Decisions(raised.astype(np.int8), proba, steps, problem.model.horizon, ~raised, lengths=lengths)

    return decisions_at

"""Stopping rules with one number to tune, per label or for all."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from emc_agents.base import Agent, AnyModelAgent
from emc_gym import Cost, Dataset, Model
from emc_gym.models import Paths
from emc_gym.models.progress import Progress

_CANDIDATES = 200
_NUDGES = (0, 4, -4, 12, -12, 30, -30, 70, -70)


@dataclass(kw_only=True, eq=False)
class LevelRule(Agent):
    """Halts a label when its signal first reaches a level, which is tuned on the validation series."""

    per_label: ClassVar[bool] = False
    memoryless: ClassVar[bool] = True
    level_: np.ndarray = field(init=False, repr=False)
    _levels: np.ndarray = field(init=False, repr=False)
    _chosen: np.ndarray = field(init=False, repr=False)

    def turn(self, dial: float) -> None:
        self._set_haste(dial * len(self._levels))

    def _set_haste(self, haste: float) -> None:
        rungs = (self._chosen - round(haste)).clip(0, len(self._levels) - 1)
        self.level_ = self._levels[rungs, np.arange(self._levels.shape[1])]

    @abstractmethod
    def _signal(self, proba: np.ndarray, t: np.ndarray) -> np.ndarray:
        """`[rows, L]`, from probabilities `[rows, L]` and step counts `[rows, 1]`."""

    @abstractmethod
    def _candidates(self, peaks: np.ndarray) -> np.ndarray:
        """Rising levels `[C, L]` to try, given the signal's running maxima `[rows, L]`."""

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        signal = self._signal(observations[:, self.layout.proba], self._step_count(observations))
        return signal >= self.level_, state

    def _tune(self, val: Dataset) -> None:
        levels, error, delay, earliness = self._try_levels(val)
        if not self.per_label:
            error, delay, earliness = (table.mean(1, keepdims=True) for table in (error, delay, earliness))
        if self.budget is None:
            chosen = (error + delay).argmin(0)
            if self.per_label:  # A label that the validation series never show follows the others.
                chosen[np.isnan(val.Y).all(0)] = (error + delay).sum(1).argmin()
        else:
            chosen = _best_within(self.budget, error, earliness)
        self._levels, self._chosen = levels, chosen

        # The paths had nothing halted. A model that reads the mask departs from them, so finish on real play.
        if self.budget is None:
            self._cheapest(val, self._set_haste, _NUDGES)
        else:
            self._meet_budget(val, self._set_haste, len(levels))

    def _try_levels(self, val: Dataset) -> tuple[np.ndarray, ...]:
        """The candidate levels, and the mean error, delay and earliness that each gives: all `[C, L]`."""
        paths, horizon = Paths(self.model_, val), self.model_.horizon
        series = np.repeat(np.arange(len(val)), paths.lengths)
        t = np.arange(len(series)) - paths.starts[series] + 1
        peaks = self._signal(paths.proba, t[:, None]).astype(np.float64)
        for read in range(1, paths.lengths.max()):
            rows = paths.starts[paths.lengths > read] + read
            peaks[rows] = np.maximum(peaks[rows], peaks[rows - 1])
        levels = self._candidates(peaks)

        # A step is where its label halts for the levels above the previous peak and up to its own.
        reached = np.column_stack(
            [np.searchsorted(*pair, side="right") for pair in zip(levels.T, peaks.T, strict=True)]
        )
        reached[paths.starts + paths.lengths - 1] = len(levels)
        passed = np.roll(reached, 1, axis=0)
        passed[paths.starts] = 0
        Y = val.Y[series]
        tables = []
        for value in (
            np.nan_to_num(self.cost.error(self.cost.decide(paths.proba), Y)),
            self.cost.delay_prices(horizon)[t, None] * ~np.isnan(Y),
            t[:, None] / horizon,
        ):
            changes = np.zeros((len(levels) + 1, val.n_labels))
            np.add.at(changes, (passed, np.arange(val.n_labels)), value)
            np.subtract.at(changes, (reached, np.arange(val.n_labels)), value)
            tables.append(changes.cumsum(0)[:-1].round(6) / len(val))
        return levels, *tables


def _best_within(budget: float, error: np.ndarray, earliness: np.ndarray) -> np.ndarray:
    """One candidate for each column: the choice at the lowest price of time that keeps the budget."""
    for price in np.geomspace(1e-4, 1e2, 100) * error.max():
        chosen = (error + price * earliness).argmin(0)
        if np.take_along_axis(earliness, chosen[None], axis=0).mean() <= budget:
            break
    return chosen


@dataclass(kw_only=True, eq=False)
class FixedRule(LevelRule):
    """Halts every label at one step, `step_`."""

    @property
    def step_(self) -> int:
        return int(self.level_[0])

    def _signal(self, proba: np.ndarray, t: np.ndarray) -> np.ndarray:
        return np.broadcast_to(t, proba.shape)

    def _candidates(self, peaks: np.ndarray) -> np.ndarray:
        return np.tile(np.arange(1, self.model_.horizon + 1)[:, None], peaks.shape[1])


@dataclass(kw_only=True, eq=False)
class ThresholdRule(LevelRule):
    """Halts a label once the model is confident enough.

    Confidence is 1 − the expected error cost of deciding now: `max(p, 1 − p)` under the default prices.
    """

    def _signal(self, proba: np.ndarray, t: np.ndarray) -> np.ndarray:
        return 1 - self.cost.risk(proba.astype(np.float64))

    def _candidates(self, peaks: np.ndarray) -> np.ndarray:
        sample = peaks if self.per_label else peaks.reshape(-1, 1)
        levels = np.quantile(sample, np.linspace(0, 1, _CANDIDATES), axis=0)
        # Just above a value, not on it: a model can dwell on one value, and rounding must not decide.
        levels += 1e-6
        levels[0], levels[-1] = -np.inf, np.inf
        return np.broadcast_to(levels, (_CANDIDATES, peaks.shape[1]))


@dataclass(kw_only=True, eq=False)
class _RuleOnAnyModel(LevelRule, AnyModelAgent):
    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        self.model_ = self._trained_model(train, val)
        self._tune(val)


@dataclass(kw_only=True, eq=False)
class Fixed(FixedRule, _RuleOnAnyModel):
    """The best single halting step."""

    @classmethod
    def at(cls, step: int, model: Model, cost: Cost) -> Self:
        """One that needs no fit: it halts at the given step."""
        agent = cls(cost=cost)
        agent.model_, agent.level_ = model, np.array([step])
        return agent


@dataclass(kw_only=True, eq=False)
class Threshold(ThresholdRule, _RuleOnAnyModel):
    """The best single confidence level."""


@dataclass(kw_only=True, eq=False)
class ThresholdPerLabel(Threshold):
    """`Threshold` with a level for each label."""

    per_label: ClassVar[bool] = True

"""What the stopping rules share: their record, their dial and their budget."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from emc_agents.base import AnyModelAgent
from emc_agents.stopping.record import Record, margins
from emc_gym import Cost, Dataset
from emc_gym.models.progress import Progress

_NEAR_BUDGET, _ALLOWANCE = 0.001, 0.01
_PRICE_REACH, _SMALL_PRICE = 17.0, 1e-4


def price_at(dial: float, cost: Cost) -> float:
    """A price of delay for a dial from −1 to 1. Below 0 it pays to wait, which a late budget can need."""
    return float(
        _SMALL_PRICE * np.max([*np.ravel(cost.miss), *np.ravel(cost.false_alarm)]) * np.sinh(_PRICE_REACH * dial)
    )


def dial_for(budget: float, earliness_at: Callable[[float], float], steps: int = 18) -> float:
    """Bisect for the dial whose earliness is nearest the budget."""
    low, high, misses = -1.0, 1.0, {}
    for _ in range(steps):
        dial = (low + high) / 2
        excess = earliness_at(dial) - budget
        misses[dial] = abs(excess)
        if abs(excess) < _NEAR_BUDGET * min(1, 20 * (1 - budget)):
            break
        low, high = (dial, high) if excess > 0 else (low, dial)
    return min(misses, key=misses.__getitem__)


@dataclass(kw_only=True, eq=False)
class RecordAgent(AnyModelAgent):
    """Learns from a frozen model's probabilities on series that the model did not train on.

    Those are the validation series and, if the model is cross-fitted or exact, the training series too.
    """

    model: Any = "ensemble"

    def _record(self, train: Dataset, val: Dataset) -> Record:
        self.model_ = self._trained_model(train, val)
        unseen = self.model_.calibrated or self.model_.out_of_fold(train) is not None
        return Record.of(self.model_, [train, val] if unseen and train is not val else [val], self.cost).sample()


@dataclass(kw_only=True, eq=False)
class StoppingRule(RecordAgent):
    """Looks at each label's probability at the `checkpoints_`, which are all steps up to a horizon of 64."""

    checkpoints_: np.ndarray = field(init=False, repr=False)
    dial_: float | None = field(init=False, repr=False)
    _learnt_from: Record = field(init=False, repr=False)

    memoryless: ClassVar[bool] = True
    transient: ClassVar[tuple[str, ...]] = ("_learnt_from",)

    @abstractmethod
    def _learn(self, record: Record, dial: float | None) -> None:
        """Fit to the cost's own delay, or to a dial from −1 (late) to 1 (early)."""

    @abstractmethod
    def _stops(self, margin: np.ndarray, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """Whether to halt, `[B, L]`, given `margins [B, L]` at the checkpoints `k [B, 1]`; and the next state."""

    def turn(self, dial: float) -> None:
        self._learn(self._learnt_from, dial)

    def waiting_region(self, proba: np.ndarray) -> np.ndarray | None:
        """Between checkpoints, that of the next one."""
        region = super().waiting_region(proba)
        return None if region is None else region[self.checkpoints_.repeat(np.diff([0, *self.checkpoints_])) - 1]

    def learn(self, record: Record) -> None:
        """Fit to the cost or the budget."""
        self.checkpoints_, self._learnt_from = record.checkpoints, record

        def earliness_at(dial: float) -> float:
            self.turn(dial)
            return record.earliness(self.stops(record))

        self.dial_ = None if self.budget is None else dial_for(record.aim(self.budget), earliness_at)
        self._learn(record, self.dial_)

    def stops(self, record: Record) -> np.ndarray:
        """The checkpoint at which each label of `record` halts, `[N, L]`."""
        stops, waiting, state = np.zeros(record.Y.shape, int), np.ones(record.Y.shape, bool), None
        for k, margin in enumerate(record.margin[:-1]):
            halt, state = self._stops(margin, np.array([[k]]), state)
            waiting &= ~halt
            stops += waiting
        return stops

    def expected_cost(self, record: Record, stops: np.ndarray) -> float:
        """The mean cost of `stops`. Under a budget, the error and a fee for overspending."""
        error = record.at(record.expected_error, stops).mean()
        if self.budget is None:
            return float(error + record.at(record.delay(None), stops).mean())
        overspent = max(record.earliness(stops) - self.budget - _ALLOWANCE, 0)
        return float(error + overspent * record.expected_error[0].mean() / self.budget)

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        self.learn(self._record(train, val))

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        t = self._step_count(observations)
        k = self.checkpoints_.searchsorted(t, "right") - 1
        halt, after = self._stops(margins(observations[:, self.layout.proba], self.cost), k, state)
        due = self.checkpoints_[k] == t
        if state is not None:
            after = tuple(np.where(due, new, old) for new, old in zip(after, state, strict=True))
        return halt & due & (t < self.model_.horizon), after

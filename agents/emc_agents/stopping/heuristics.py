"""Rules of a fixed form, with two numbers that are searched on cost."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from emc_agents.stopping.record import Record
from emc_agents.stopping.rule import StoppingRule

_DIALS = np.linspace(-1, 1, 41)
_SEARCH_VALUES = 400_000


@dataclass(kw_only=True, eq=False)
class _SearchedRule(StoppingRule):
    """Tries each of its forms along the dial, and keeps the cheapest."""

    form_: float = field(init=False, repr=False)

    @abstractmethod
    def _forms(self) -> Sequence[float]: ...

    @abstractmethod
    def _set(self, record: Record, dial: float) -> None: ...

    def learn(self, record: Record) -> None:
        few, costs = record.sample(_SEARCH_VALUES), {}
        for form in self._forms():
            self.form_ = form
            super().learn(few)
            costs[form] = self.expected_cost(few, self.stops(few))
        self.form_ = min(costs, key=costs.__getitem__)
        super().learn(record)

    def _learn(self, record: Record, dial: float | None) -> None:
        def cost_at(dial: float) -> float:
            self._set(record, dial)
            return self.expected_cost(record, self.stops(record))

        self._set(record, min(_DIALS, key=cost_at) if dial is None else dial)


@dataclass(kw_only=True, eq=False)
class Mori(_SearchedRule):
    """Halts once a line in confidence and time passes a level (Mori et al., 2017).

    For a binary label their rule has two free numbers. Here it halts when the expected error of deciding now
    is at most `level_ · (1 + form_ · (2t / horizon − 1))`.

    Attributes:
        slopes: The values of `form_` to try. 0 is a plain threshold.
    """

    slopes: Sequence[float] = (0, 0.3, 0.6, 0.9, -0.3, -0.6)
    level_: float = field(init=False, repr=False)

    def _forms(self) -> Sequence[float]:
        return self.slopes

    def _set(self, record: Record, dial: float) -> None:
        # Fine steps among the usual risks, reaching from below any to above all.
        most = float(self.cost.risk(self.cost.thresholds(record.Y.shape[1])).max())
        share = (1 - dial) / 2
        self.level_ = most / (1 - abs(self.form_)) * np.exp(0.01 - 4 * share - 16 * share**4)

    def _stops(self, margin: np.ndarray, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        miss, false_alarm = (price.astype(np.float32) for price in self.cost.error_prices(margin.shape[1]))
        risk = 1 / (
            np.exp(np.abs(margin)) / np.where(margin > 0, miss, false_alarm)
            + 1 / np.where(margin > 0, false_alarm, miss)
        )
        return risk <= self.level_ * (1 + self.form_ * (2 * self.checkpoints_[k] / self.checkpoints_[-1] - 1)), None


@dataclass(kw_only=True, eq=False)
class TEASER(_SearchedRule):
    """Halts after `form_` accepted, equal predictions in a row (Schäfer and Leser, 2020).

    A one-class model of the right predictions accepts a probability. For a binary label its input is one number,
    so the model is a quantile: at each step, for each label, it rejects the least sure share of the right ones.

    Attributes:
        least_margin_: `[K, L]`, the log-odds beyond the decision threshold that are accepted.
    """

    least_margin_: np.ndarray = field(init=False, repr=False)
    memoryless: ClassVar[bool] = False

    def _forms(self) -> Sequence[float]:
        return range(1, 6)

    def _set(self, record: Record, dial: float) -> None:
        ranked, n_right = record.ranked_right_margins
        rank = np.floor(1.02 * -dial / 2 * n_right + n_right / 2).astype(int)
        least = np.take_along_axis(ranked, rank.clip(0, ranked.shape[1] - 1)[:, None], axis=1)[:, 0]
        self.least_margin_ = np.where(rank >= n_right, np.inf, np.where(rank <= 0, 0, least + 1e-5))

    def _stops(self, margin: np.ndarray, k: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        # The streak is signed by its prediction.
        vote = np.where(margin > 0, 1, -1) * (np.abs(margin) >= self.least_margin_[k[:, 0]])
        streak = vote if state is None else vote + state[0] * ((state[0] * vote > 0) & (k > 0))
        return np.abs(streak) >= self.form_, (streak,)

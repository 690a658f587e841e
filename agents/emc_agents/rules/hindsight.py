"""A bound on every stopping rule."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emc_agents.base import OfflineAgent
from emc_agents.rules.base import price_at
from emc_agents.rules.record import Record
from emc_agents.tuning import Budget, search
from emc_gym import Cost, Dataset, Decisions
from emc_gym.envs import Problem
from emc_gym.progress import Progress


@dataclass(kw_only=True, eq=False)
class Hindsight(OfflineAgent):
    """Halts each label at its cheapest step, knowing the truth and the future. It is a bound, not a policy.

    No rule can cost less on the same probabilities. A budget is an upper limit: more time may be of no use to it.
    A model that reads the halted mask is given an empty one.
    """

    model: Any = "ensemble"

    is_bound: ClassVar[bool] = True

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        super().check(train, val)
        _refuse_coupled(self.cost)

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> None:
        self.model_ = self.fit_model(train, val)

    def decide_all(self, problem: Problem) -> Decisions:
        _refuse_coupled(problem.cost)
        record = Record.of(problem, at=np.arange(1, problem.model.horizon + 1))

        def cheapest(delay: np.ndarray) -> Decisions:
            before = (record.error + delay).argmin(0)
            proba = np.take_along_axis(record.proba, before[None], axis=0)[0]
            return Decisions(problem.cost.decide(proba), proba, before + 1, record.horizon, lengths=record.last_steps)

        def cheapest_at(dial: float) -> Decisions:
            return cheapest(record.delay(max(price_at(dial, problem.cost), 0)))

        if self.budget is None:
            return cheapest(record.delay())
        return cheapest_at(search(Budget(problem.cost, False, self.budget), cheapest_at, record.Y))


def _refuse_coupled(cost: Cost) -> None:
    if cost.couples_labels:
        raise ValueError("Hindsight halts each label alone, which is no bound under shared delay or subset loss.")

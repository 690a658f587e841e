"""A bound on every stopping rule."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from emc_agents.base import AnyModelAgent
from emc_agents.stopping.record import Record
from emc_agents.stopping.rule import dial_for, price_at
from emc_gym import Dataset
from emc_gym.envs import Problem
from emc_gym.models.progress import Progress


@dataclass(kw_only=True, eq=False)
class Hindsight(AnyModelAgent):
    """Halts each label at its cheapest step, knowing the truth and the future. It is a bound, not a policy.

    No rule can cost less on the same probabilities. A budget is an upper limit: more time may be of no use to it.
    A model that reads the halted mask is given an empty one.
    """

    model: Any = "ensemble"
    is_bound: ClassVar[bool] = True

    def decide_all(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        """The halting steps and their probabilities, `[N, L]`. `evaluate` calls this in place of `predict`."""
        record = Record.of(problem.model, [problem.data], problem.cost, np.arange(1, problem.model.horizon + 1))

        def stops_at(price: float | None) -> np.ndarray:
            return (record.error + record.delay(price)[:, :, None]).argmin(0)

        if self.budget is None:
            stops = stops_at(None)
        else:
            dial = dial_for(self.budget, lambda dial: record.earliness(stops_at(max(price_at(dial, self.cost), 0))))
            stops = stops_at(max(price_at(dial, self.cost), 0))
        return record.at(record.steps, stops), record.at(record.proba, stops)

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        self.model_ = self._trained_model(train, val)

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        raise ValueError("Hindsight is a bound that reads the true labels; only emc_gym.evaluate can score it.")

"""The cheapest possible policy on a generated task."""

from dataclasses import dataclass, field

import numpy as np

from emc_agents.base import Agent
from emc_agents.rules import optimal_binary, optimal_gaussian
from emc_gym import Cost, Dataset
from emc_gym.data import BinaryTask, GaussianTask
from emc_gym.models import Bayes
from emc_gym.progress import Progress
from emc_gym.saving.fields import Floats


@dataclass(kw_only=True, eq=False)
class Optimal(Agent):
    """The best policy on the exact posterior, for the tasks and costs that `has_optimum` accepts.

    Attributes:
        label_costs_: `[L]`, each label's expected cost. Labels that had to be solved together each have their mean.
    """

    label_costs_: Floats = field(init=False, repr=False)

    @property
    def takes_budget(self) -> bool:
        return False

    def needs_validation(self) -> bool:
        return False

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        super().check(train, val)
        if not has_optimum(train, self.cost):
            raise ValueError(
                "The optimal policy is known only for the evidence task under a cost that couples no labels, and "
                "for tasks with binary readings that are small enough to solve, such as cue, shared and chain."
            )

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> None:
        solver = optimal_binary if isinstance(train.task, BinaryTask) else optimal_gaussian
        self.policy_, self.label_costs_ = solver.solve(train.task, self.cost)
        self.model_ = Bayes(train.task)


def has_optimum(data: Dataset, cost: Cost) -> bool:
    if isinstance(data.task, BinaryTask):
        return optimal_binary.is_solvable(data.task, cost)
    return isinstance(data.task, GaussianTask) and data.task.flip is None and not cost.couples_labels


def best_fixed_step(task: BinaryTask | GaussianTask, cost: Cost) -> tuple[int, float]:
    """The cheapest single halting step under the exact posterior, and its expected cost."""
    solver = optimal_binary if isinstance(task, BinaryTask) else optimal_gaussian
    steps = np.tile(np.arange(1, task.length + 1)[:, None], task.n_labels)
    costs = solver.fixed_step_errors(task, cost) + cost.delays(steps, task.length).mean(1)
    return int(costs.argmin()) + 1, float(costs.min())

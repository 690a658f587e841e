"""Agents whose policy learns from a frozen model's honest probabilities."""

import copy
from abc import abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from emc_agents.base import Agent
from emc_agents.policy import Policy
from emc_agents.tuning import CostGoal
from emc_gym import Dataset
from emc_gym.envs import Problem
from emc_gym.models.paths import series_for
from emc_gym.progress import Progress, reporting_to

_MODEL_SHARE = 0.95  # Of the work of a fit.


@dataclass(kw_only=True, eq=False)
class FrozenModelAgent(Agent):
    """Learns on the validation series and, if the model is honest on them, on the training series too."""

    model: Any = "lstm"

    @abstractmethod
    def learn_policy(self, problem: Problem, goal: CostGoal) -> Policy: ...

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> Problem:
        with reporting_to(lambda share: progress(_MODEL_SHARE * share)):
            self.model_ = self.fit_model(train, val)
        problem = self.tuning_problem(self._honest_series(train, val))
        self.policy_ = self.learn_policy(problem, self.goal(problem))
        return problem

    def relearn(self, problem: Problem) -> None:
        self.policy_ = self.learn_policy(problem, self.goal(problem))
        self.tune(problem)

    def _honest_series(self, train: Dataset, val: Dataset | None) -> Dataset:
        horizon = self.model_.horizon
        if val is None:
            return sample(train, series_for(train, horizon))
        if not self.model_.is_honest_on(train):
            return sample(val, series_for(val, horizon))
        share = series_for(train, horizon) / (len(train) + len(val))
        first, second = (sample(data, max(int(share * len(data)), 1)) for data in (train, val))
        return first.with_horizon(horizon).joined(second)


@dataclass(kw_only=True, eq=False)
class PolicyAgent(FrozenModelAgent):
    """Any `policy` on any model. A copy of the policy is fitted."""

    policy: Policy

    @property
    def takes_budget(self) -> bool:
        return self.policy.has_dial

    @property
    def takes_onsets(self) -> bool:
        return self.policy.takes_onsets

    @property
    def name(self) -> str:
        return type(self.policy).__name__

    def relearn(self, problem: Problem) -> None:
        if type(self.policy).fit is Policy.fit:  # It was trained elsewhere, so only its dial can move.
            Agent.relearn(self, problem)
        else:
            super().relearn(problem)

    def learn_policy(self, problem: Problem, goal: CostGoal) -> Policy:
        policy = copy.deepcopy(self.policy)
        policy.fit(problem, goal, self.seed)
        return policy


def sample(data: Dataset, count: int) -> Dataset:
    """That many random series, or all."""
    return data if count >= len(data) else data.subset(np.random.default_rng(0).permutation(len(data))[:count])

"""The paper's three methods with one binary LSTM for each label: LSTM-BD, E-LSTM and EARLIEST."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from emc_agents.policy import Policy
from emc_agents.recurrent.halting_network import HaltingNetworkPerLabel
from emc_agents.recurrent.rhc import EXPLORATION_DECAY, ChainMember, train_chains
from emc_agents.recurrent.rhc_training import Objective
from emc_agents.recurrent.stacking import Job, Member, StackedAgent, network_of, train_members
from emc_agents.recurrent.supervision import StepLearner, budgeted_step
from emc_agents.rules.levels import ConfidenceThreshold, FixedStep
from emc_gym import Dataset, Model, Series
from emc_gym.progress import Progress


@dataclass(eq=False, repr=False)
class OnePerLabel(Model):
    """Binary decomposition: independent one-label models side by side."""

    models: list[Model]

    replayable = True

    def __post_init__(self) -> None:
        first = self.models[0]
        self.n_features = first.n_features
        self.n_labels = len(self.models)
        self.horizon = first.horizon
        self.state_size = first.state_size * len(self.models)
        self.state_bound = first.state_bound

    def has_seen(self, series: Series) -> bool | None:
        return self.models[0].has_seen(series)

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.stack([model.initial_state(n_series) for model in self.models], axis=1)

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        outputs = [model.step(x, halted[:, [i]], state[:, i]) for i, model in enumerate(self.models)]
        features, proba, states = zip(*outputs, strict=True)
        return np.hstack(features), np.hstack(proba), np.stack(states, axis=1)


@dataclass(kw_only=True, eq=False)
class RuleOnBinaryModels(StackedAgent):
    """Trains a supervised model for each label, and then a stopping rule on them."""

    @abstractmethod
    def new_rule(self) -> Policy: ...

    def supervised_step(self, val: Dataset, horizon: int) -> int | None:
        """The one step at which the models must be right, or None for all of them."""
        return None

    @classmethod
    def learn_together(cls, jobs: Sequence[Job[Self]], progress: Progress) -> None:
        # Agents that differ only in the rule on top, such as its budget, share their models.
        shared: dict[object, list[Member]] = {}
        members_of_job = []
        for job in jobs:
            agent = job.agent
            step = agent.supervised_step(job.val, job.train.horizon)
            key = agent.training, id(agent.model), agent.hidden_size, agent.seed, step, job.train, job.val
            if key not in shared:
                shared[key] = [
                    Member(agent.new_model(train, reads_mask=False), train, val, agent.seed, agent.training, step)
                    for train, val in _by_label(job)
                ]
            members_of_job.append(shared[key])

        train_members([member for members in shared.values() for member in members], _step_learner, progress)
        for job, members in zip(jobs, members_of_job, strict=True):
            job.agent.model_ = OnePerLabel([member.model for member in members])
            job.agent.fit_rule(job.agent.new_rule(), job.val)


def _step_learner(stack: list[Member]) -> StepLearner:
    return StepLearner(network_of(stack), [member.seed for member in stack], step=stack[0].loss_key)


@dataclass(kw_only=True, eq=False)
class LSTMBD(RuleOnBinaryModels):
    """LSTM-BD: one LSTM for each label, all halted at one step. With a budget they train for that step."""

    def new_rule(self) -> Policy:
        return FixedStep()

    def supervised_step(self, val: Dataset, horizon: int) -> int | None:
        return budgeted_step(self, val, horizon)


@dataclass(kw_only=True, eq=False)
class ELSTM(RuleOnBinaryModels):
    """E-LSTM (Dennis et al., 2018): one LSTM for each label, halted once either class is likely enough."""

    def new_rule(self) -> Policy:
        return ConfidenceThreshold()


@dataclass(kw_only=True, eq=False)
class Earliest(StackedAgent):
    """EARLIEST (Hartvigsen et al., 2019): an LSTM and a halting policy for each label.

    That is RHC with one label and no mask, so it trains with RHC's code and settings.
    """

    @classmethod
    def learn_together(cls, jobs: Sequence[Job[Self]], progress: Progress) -> None:
        members_of_job = [cls._members(job) for job in jobs]
        train_chains([member for members in members_of_job for member in members], progress)
        for job, members in zip(jobs, members_of_job, strict=True):
            job.agent.model_ = OnePerLabel([member.model for member in members])
            job.agent.policy_ = HaltingNetworkPerLabel(np.array([member.extra["policy"] for member in members]))

    @classmethod
    def _members(cls, job: Job[Self]) -> list[ChainMember]:
        agent = job.agent
        members = []
        for label, (train, val) in enumerate(_by_label(job)):
            cost = agent.cost.of_label(label)
            objective = Objective(cost, agent.budget, lam=0.0, exploration_decay=EXPLORATION_DECAY)
            members.append(ChainMember.of(agent, agent.new_model(train, reads_mask=False), train, val, objective))
        return members


def _by_label(job: Job) -> list[tuple[Dataset, Dataset]]:
    return [(job.train.subset(labels=label), job.val.subset(labels=label)) for label in range(job.train.n_labels)]

"""Agents whose small networks train side by side, as members of one stack."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from emc_agents.base import Agent
from emc_agents.policy import Policy
from emc_gym import Dataset
from emc_gym.envs import Problem
from emc_gym.models import LSTM
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.models.recurrent.learner import SeriesLearner
from emc_gym.models.recurrent.network import Network
from emc_gym.models.recurrent.settings import Training
from emc_gym.progress import Progress, no_progress, part_of
from emc_gym.saving.fields import Count

# Past this many hidden-state values in a batch, a stack outgrows the CPU's cache and gains no more.
_CPU_STACK_VALUES = 750_000


@dataclass(kw_only=True, eq=False)
class StackedAgent(Agent):
    """An agent that brings its own small LSTMs; `fit_together` trains those of many agents at once.

    Attributes:
        hidden_size: The width of each LSTM.
        training: The optimiser's settings, and the device.
    """

    hidden_size: Count = 20
    training: Training = field(default_factory=Training)

    fits_together: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def learn_together(cls, jobs: Sequence["Job[Self]"], progress: Progress) -> None:
        """Set each agent's `model_` and `policy_`."""

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        super().check(train, val)
        if self.model is not None:
            raise ValueError(f"{type(self).__name__} brings its own model, so leave model out.")

    def new_model(self, train: Dataset, **settings: Any) -> RecurrentModel:
        """With fresh weights."""
        return LSTM(hidden_size=self.hidden_size, **settings).initialise(train, self.seed)

    def fit_rule(self, rule: Policy, val: Dataset) -> None:
        """Make `rule` the policy, over the model as it is."""
        problem = self.tuning_problem(val)
        rule.fit(problem, self.goal(problem), self.seed)
        self.policy_ = rule

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> Problem:
        assert val is not None
        self.learn_together([Job(self, train, val)], progress)
        return self.tuning_problem(val)

    @classmethod
    def fit_together(
        cls,
        agents: Sequence[Self],
        trains: Sequence[Dataset],
        vals: Sequence[Dataset | None],
        progress: Progress = no_progress,
    ) -> None:
        jobs = []
        for agent, train, val in zip(agents, trains, vals, strict=True):
            agent.check(train, val)
            train, val = agent.hold_out(train, val)
            assert val is not None
            jobs.append(Job(agent, train, val))
        cls.learn_together(jobs, progress)
        for job in jobs:
            job.agent.tune(job.agent.tuning_problem(job.val))
        progress(1.0)


AnyAgent = TypeVar("AnyAgent", bound=StackedAgent)


@dataclass(frozen=True)
class Job(Generic[AnyAgent]):
    """An agent and its series."""

    agent: AnyAgent
    train: Dataset
    val: Dataset


@dataclass(eq=False)
class Member:
    """One model to train.

    Attributes:
        loss_key: Equal for members whose losses can be computed together.
        extra: The weights that its learner trained beside the model's.
    """

    model: RecurrentModel
    train: Dataset
    val: Dataset
    seed: int
    training: Training
    loss_key: Any
    extra: dict[str, np.ndarray] = field(init=False)


AnyMember = TypeVar("AnyMember", bound=Member)


def train_members(
    members: Sequence[AnyMember], make_learner: Callable[[list[AnyMember]], SeriesLearner], progress: Progress
) -> None:
    """Train each member's model, in as few stacks as they allow."""
    stacks = _stacks(members)
    for i, stack in enumerate(stacks):
        learner = make_learner(stack)
        trains = [member.train for member in stack]
        vals = [member.val for member in stack]
        learner.fit(trains, vals, stack[0].training, part_of(progress, i, len(stacks)))
        for place, member in enumerate(stack):
            member.model.load_weights(learner.network.weights(place))
            member.model.remember(member.train)
            member.extra = learner.extra_weights(place)


def network_of(stack: Sequence[Member]) -> Network:
    return type(stack[0].model).network([member.model for member in stack])


def _stacks(members: Sequence[AnyMember]) -> list[list[AnyMember]]:
    alike = defaultdict(list)
    for member in members:
        key = member.model.stack_key(), member.training, member.loss_key, len(member.train), len(member.val)
        alike[key].append(member)

    stacks = []
    for group in alike.values():
        model = group[0].model
        training = group[0].training
        count = 1
        if training.device == "cpu":
            values = len(group) * model.horizon * model.state_size * training.batch_size
            count = min(len(group), ceil(values / _CPU_STACK_VALUES))
        stacks += [[group[i] for i in part] for part in np.array_split(np.arange(len(group)), count)]
    return stacks

"""Agents whose small networks train side by side, as members of one stack."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import ceil
from typing import Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from emc_agents.base import Agent
from emc_agents.policy import Policy
from emc_gym import Dataset
from emc_gym.envs import Problem
from emc_gym.models import LSTM, make_model
from emc_gym.models.recurrent.base import RecurrentModel
from emc_gym.models.recurrent.learner import SeriesLearner
from emc_gym.models.recurrent.network import Network
from emc_gym.models.recurrent.settings import Training
from emc_gym.progress import Progress, no_progress, part_of
from emc_gym.saving.fields import Count

# Past this many hidden-state values in a batch, a stack outgrows the CPU's cache and gains no more.
_CPU_STACK_VALUES = 750_000
_HIDDEN_SIZE = 20


@dataclass(kw_only=True, eq=False)
class StackedAgent(Agent):
    """An agent that trains its model with its own loss; `fit_together` trains the LSTMs of many agents at once.

    Attributes:
        model: A torch model, such as `"gru"` or `TorchModel(Net)`, in place of the paper's LSTM.
        hidden_size: The width of each LSTM.
        training: The optimiser's settings, and the device.
    """

    hidden_size: Count = _HIDDEN_SIZE
    training: Training = field(default_factory=Training)

    fits_together: ClassVar[bool] = True

    @classmethod
    @abstractmethod
    def learn_together(cls, jobs: Sequence["Job[Self]"], progress: Progress) -> None:
        """Set each agent's `model_` and `policy_`."""

    def __post_init__(self) -> None:
        if isinstance(self.training, dict):  # As a TOML file gives it.
            self.training = Training(**self.training)

    def takes_model(self, model: Any) -> bool:
        return isinstance(make_model(model), RecurrentModel)

    def needs_validation(self) -> bool:
        return True

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        super().check(train, val)
        if self.model is None:
            return
        if not self.takes_model(self.model):
            raise ValueError(
                f"{type(self).__name__} trains its model by gradient, so it takes the LSTM or a torch module; "
                f"got {self.model!r}."
            )
        if self.hidden_size != _HIDDEN_SIZE:
            raise ValueError("hidden_size is that of the agent's own LSTM. With a model, set the model's instead.")

    def template(self) -> RecurrentModel:
        """The kind of model to train."""
        model = LSTM(hidden_size=self.hidden_size) if self.model is None else make_model(self.model)
        assert isinstance(model, RecurrentModel)
        return model

    def new_model(self, train: Dataset, reads_mask: bool) -> RecurrentModel:
        """Like the `template`, with fresh weights."""
        template = self.template()
        return replace(template, reads_mask=reads_mask and template.reads_mask).initialise(train, self.seed)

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
            count = int(np.clip(ceil(values / _CPU_STACK_VALUES), 1, len(group)))
        stacks += [[group[i] for i in part] for part in np.array_split(np.arange(len(group)), count)]
    return stacks

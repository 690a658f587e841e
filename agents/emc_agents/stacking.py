"""Sorts independent members into stacks that train as one."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from emc_agents.base import Agent, part_of
from emc_gym import Dataset
from emc_gym.models import LSTM
from emc_gym.models.progress import Progress
from emc_gym.models.training import Learner, Training, fit_stack

# Past this many hidden-state values in a batch, a stack outgrows the CPU's cache and gains no more.
_CPU_STACK_VALUES = 750_000

AnyLearner = TypeVar("AnyLearner", bound=Learner)


@dataclass(kw_only=True, eq=False)
class StackedAgent(Agent):
    """An agent that brings its own small LSTMs; `fit_together` trains those of many agents at once.

    Attributes:
        hidden_size: The width of each LSTM.
        training: The optimiser's settings, and the device.
    """

    hidden_size: int = 20
    training: Training = field(default_factory=Training)
    fits_together: ClassVar[bool] = True

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        self._fit_all([self], [train], [val], progress)


def fit_in_stacks(
    make_learner: Callable[[list[int]], AnyLearner],
    alike: Sequence[tuple[Any, ...]],
    models: Sequence[LSTM],
    trains: Sequence[Dataset],
    vals: Sequence[Dataset],
    progress: Progress,
) -> list[tuple[list[int], AnyLearner]]:
    """Train every member, and return each stack's members with its trained learner.

    Members share a stack if their shapes and their `alike` tuples agree. Such a tuple begins with the `Training`.
    """
    groups = defaultdict(list)
    for member, (model, train, val) in enumerate(zip(models, trains, vals, strict=True)):
        shapes = model.gates.shape, model.head.shape, model.scaler.width, model.horizon, len(train), len(val)
        groups[alike[member], shapes].append(member)

    stacks = []
    for members in groups.values():
        model, training = models[members[0]], alike[members[0]][0]
        values = len(members) * model.horizon * model.state_size * training.batch_size
        count = min(len(members), -(-values // _CPU_STACK_VALUES)) if training.device == "cpu" else 1
        stacks += [stack.tolist() for stack in np.array_split(members, count)]

    trained: list[tuple[list[int], AnyLearner]] = []
    for members in stacks:
        learner = make_learner(members)
        data = [trains[i] for i in members], [vals[i] for i in members]
        fit_stack(learner, *data, alike[members[0]][0], part_of(progress, len(trained), len(stacks)))
        trained.append((members, learner))
    return trained

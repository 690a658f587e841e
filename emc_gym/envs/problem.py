"""What an env plays: series, a model and a cost."""

import copy
import os
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from emc_gym.cost import Cost, check_cost
from emc_gym.data import Dataset, Split, Task, load
from emc_gym.decisions import Decisions
from emc_gym.envs.actions import Actions
from emc_gym.envs.cotraining import trainable
from emc_gym.envs.layout import Layout
from emc_gym.envs.playback import Playback, Replay
from emc_gym.models import Model, Paths, fitted_model

SPLITS = (*Split._fields, "all")
_HELD_OUT = ("val", "test")


class Problem:
    """The part of an env that no episode changes.

    Args:
        honest: Replay the model's `honest_paths`, as is right for training and tuning a policy.
            Otherwise the model is as it will be deployed, as is right for scoring.
        co_train: The model learns from the episodes, so nothing that it computed earlier is replayed.
    """

    def __init__(
        self,
        data: Dataset,
        model: Model,
        cost: Cost,
        action_format: str = "multi-binary",
        honest: bool = False,
        co_train: bool = False,
    ) -> None:
        model.check_fits(data)
        # Prices that do not fit should fail here, not at the first step.
        check_cost(cost, model.n_labels)
        data.check_loss(cost)
        cost.delay_prices(model.horizon)
        if co_train:
            trainable(model)
        self.data = data
        self.model = model
        self.cost = cost
        self.honest = honest
        self.co_train = co_train
        self.layout = Layout.of(model)
        self.actions = Actions(action_format, model.n_labels)

    @classmethod
    def from_arguments(
        cls,
        dataset: Dataset | Task | str | os.PathLike[str] = "evidence",
        model: Model | str = "lstm",
        cost: Cost | Mapping[str, Any] | None = None,
        split: str = "train",
        split_seed: int = 0,
        grouped: bool = True,
        action_format: str = "multi-binary",
        co_train: bool = False,
    ) -> "Problem":
        """Resolve the arguments that `EMCEnv` documents."""
        if split not in SPLITS:
            raise ValueError(f"split must be one of {', '.join(SPLITS)}; got {split!r}.")
        if not isinstance(co_train, bool | np.bool_):
            raise TypeError(f"co_train must be True or False; got {co_train!r}.")
        if co_train and split in _HELD_OUT:
            raise ValueError(
                f'co_train=True would train the model on the held-out split {split!r}. Co-train on split="train", '
                "and give that env's model to this one with model=env.unwrapped.model."
            )
        if isinstance(cost, Mapping):
            cost = Cost.from_dict(cost)
        if not isinstance(dataset, Dataset | Task | str | os.PathLike) and not hasattr(dataset, "columns"):
            raise TypeError(
                f"dataset must be a name, a path, a DataFrame or an emc_gym.Dataset(X, Y); got {type(dataset)}."
            )
        data = dataset if isinstance(dataset, Dataset) else load(dataset)
        if cost is None:
            cost = data.default_cost
        check_cost(cost, data.n_labels)
        if split != "all" or not isinstance(model, Model):
            parts = data.split(split_seed, grouped=grouped)
            model = fitted_model(model, parts.train, parts.val, split_seed)
            data = parts._asdict().get(split, data)
        honest = bool(model.out_of_fold(data).any())
        return cls(data, model, cost, action_format, honest, co_train)

    @cached_property
    def paths(self) -> Paths:
        """The model's output at every step, with nothing halted."""
        return self.model.honest_paths(self.data) if self.honest else self.model.paths(self.data)

    def costs(self, decisions: Decisions) -> np.ndarray:
        """`[N, L]`, what each of these decisions on its series costs; NaN where the label is unknown."""
        return costs_of(decisions, self.data, self.cost, self.model.lead)

    def runner(self, batch_shape: tuple[int, ...]) -> Playback:
        if self.model.replayable and not self.co_train:
            return Replay(self.model, self.cost, batch_shape, self.paths)
        return Playback(self.model, self.cost, batch_shape, self.data)

    def deployed(self, model: Model, action_format: str) -> "Problem":
        """The same series and cost for scoring `model`. If nothing changes, that is this one, with its paths."""
        if model is self.model and action_format == self.actions.format and not (self.honest or self.co_train):
            return self
        return Problem(self.data, model, self.cost, action_format)

    def with_cost(self, cost: Cost) -> "Problem":
        """The same series, model and paths under another cost."""
        other = copy.copy(self)
        other.cost = cost
        return other

    def with_model(self, model: Model) -> "Problem":
        """The same series, cost and spaces with another model."""
        if self.co_train:
            raise ValueError("An env with co_train=True keeps the model that it trains.")
        if Layout.of(model) != self.layout:
            raise ValueError(f"{model!r} gives observations of another shape than the env's own {self.model!r}.")
        return self.deployed(model, self.actions.format)

    def observation_space(self) -> spaces.Box:
        low = np.zeros(self.layout.size, np.float32)
        high = np.ones(self.layout.size, np.float32)
        low[self.layout.state] = -self.model.state_bound
        high[self.layout.state] = self.model.state_bound
        return spaces.Box(low, high)

    def series_index(self, index: Any, batch_shape: tuple[int, ...]) -> np.ndarray:
        """Check `options["index"]` and return one series for each row."""
        chosen = np.asarray(index)
        if chosen.dtype.kind not in "iu" or chosen.min() < 0 or chosen.max() >= len(self.data):
            raise ValueError(f"index must be a whole number from 0 to {len(self.data) - 1}; got {index!r}.")
        if chosen.shape not in ((), batch_shape):
            raise ValueError(f"index must be one number, or one for each env; got shape {chosen.shape}.")
        return np.full(batch_shape, chosen, np.int64)


def costs_of(decisions: Decisions, data: Dataset, cost: Cost, lead: int | None) -> np.ndarray:
    """`Problem.costs`, for a model with that `lead`."""
    if lead is None or data.onsets is None:
        return cost.total(decisions.labels, data.Y, decisions.steps, decisions.horizon)
    return cost.of_alarms(decisions.labels, data.Y, data.onsets - decisions.steps, lead)


class ProblemView:
    """The public attributes that every kind of env has."""

    problem: Problem

    @property
    def dataset(self) -> Dataset:
        """The series that the env plays."""
        return self.problem.data

    @property
    def model(self) -> Model:
        return self.problem.model

    @property
    def cost(self) -> Cost:
        return self.problem.cost

    @property
    def layout(self) -> Layout:
        return self.problem.layout

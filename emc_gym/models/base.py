"""What the environment and the agents ask of a model."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Self

import numpy as np

from emc_gym.cost import Cost
from emc_gym.data import Dataset, Series
from emc_gym.models.dependence import Dependence, HeldOut
from emc_gym.models.fingerprints import Fingerprints
from emc_gym.models.paths import Paths
from emc_gym.saving.fields import TRANSIENT, Count


class Model(ABC):
    """Anything that steps: batched, causal, and with its own input scaling.

    A subclass needs only `initial_state`, `step` and the first three attributes.

    Attributes:
        n_features: M, the variables of a reading.
        n_labels: L.
        horizon: The step at which every open label halts; or, with a `lead`, only the unit of time.
        lead: If not None, a probability is that of the label's event within that many steps. To halt a label is
            then to raise its alarm, and only the series' end says no.
        state_size: V, the width of the state features that a policy observes. May be 0.
        state_bound: No state feature exceeds this in magnitude.
        replayable: True if the model is frozen and ignores the halted mask.
            The env then computes its paths once and replays them.
        calibrated: True if the model is frozen and its probabilities can be taken at their word on
            the env's series. Only then may its own risk stand in for its errors.
        trust: If it is calibrated: the weight of its risk, beside its realised errors, when policies are compared.
        dependence: How its labels depend on one another, which subset loss uses. None treats them as independent.
    """

    n_features: int
    n_labels: int
    horizon: int
    lead: int | None = None
    state_size: int = 0
    state_bound: float = float(np.finfo(np.float32).max)
    replayable: bool = False
    calibrated: bool = False
    trust: float = 1.0
    dependence: Dependence | None = None

    @abstractmethod
    def initial_state(self, n_series: int) -> np.ndarray:
        """A new array with one row per series: the memory before the first reading."""

    @abstractmethod
    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Read one step of B series. Must not change its arguments.

        Args:
            x: `[B, M]` raw readings, NaN where not measured.
            halted: `[B, L]`, True for the labels halted before this step.
            state: The memory, from `initial_state` or the previous step.

        Returns:
            State features `[B, V]`, probabilities `[B, L]` and the new memory.
        """

    def advance(
        self, x: np.ndarray, halted: np.ndarray, state: np.ndarray, rows: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`step` for some `rows` of `state`, or for all. It may change `state`, which spares copying a large one.

        `x`, `halted` and the outputs have those rows only, but the state that is returned has all.
        """
        if rows is None:
            return self.step(x, halted, state)
        features, proba, state[rows] = self.step(x, halted, state[rows])
        return features, proba, state

    @property
    def step_limit(self) -> int | None:
        """The last step that is ever read: the horizon, or None for alarms."""
        return self.horizon if self.lead is None else None

    @property
    def is_fitted(self) -> bool:
        """A fitted model is used as it is. Of any other, a copy is fitted."""
        return True

    @property
    def needs_validation(self) -> bool:
        """Whether series must be held out of `fit`: for it to stop early on, or for a policy to be tuned on."""
        return False

    def is_calibrated_for(self, cost: Cost) -> bool:
        """Whether its own risk may stand in for its errors. A set's risk needs more than calibrated marginals."""
        if self.lead is not None:  # The chance of an event soon says too little of what an alarm costs.
            return False
        return self.calibrated and (cost.loss != "subset" or self.dependence is not None)

    def fit(self, train: Dataset, val: Dataset | None = None, seed: int = 0) -> Self:
        """Learn from `train`. `val` may be None unless the model `needs_validation`."""
        return self

    def has_seen(self, series: Series) -> bool | None:
        """Did the model train on these series? None if it cannot tell, as with one that was trained elsewhere."""
        return None

    def out_of_fold(self, series: Series) -> np.ndarray:
        """`[N]`, True for the series whose `honest_paths` come from parts of the model that never saw them."""
        return np.zeros(len(series), bool)

    def is_honest_on(self, series: Series) -> bool:
        """Whether it is known that `honest_paths` are as confident here as the model will be on new series."""
        return self.has_seen(series) is False or bool(self.out_of_fold(series).any())

    def require_honest_on(self, series: Series) -> None:
        if self.has_seen(series) and not self.is_honest_on(series):
            raise ValueError(
                f"{self!r} was trained on these series, so it is surer of them than it will be of new ones. "
                "Give validation series that it has not seen, or an unfitted model."
            )

    def paths(self, series: Series, halting_steps: np.ndarray | None = None) -> Paths:
        """The deployed model's output at every step, under the mask of `halting_steps [N, L]`, or with none halted."""
        if halting_steps is None:
            halting_steps = np.full((len(series), self.n_labels), series.lengths.max())
        paths = Paths.empty(series.last_steps(self.step_limit), self.state_size, self.n_labels)
        state = self.initial_state(len(series))
        for t, running, x in series.walk(self.step_limit):
            features, proba, state = self.step(x, halting_steps[running] < t, state[: len(running)])
            paths.write(running, t, np.concatenate((features, proba), axis=1))
        return paths

    def honest_paths(self, series: Series) -> Paths:
        """Paths to tune a policy on: out of fold for series that it trained on, and plain for others; or an error."""
        self.require_honest_on(series)
        return self.paths(series)

    def check_fits(self, data: Dataset) -> None:
        if (self.n_features, self.n_labels) != (data.n_features, data.n_labels):
            raise ValueError(
                f"The model reads {self.n_features} variables and predicts {self.n_labels} labels, "
                f"but the data has {data.n_features} variables and {data.n_labels} labels."
            )
        if data.onsets is not None and self.lead is None:
            raise ValueError(f'{self!r} did not learn from onsets, but these series have them. Use model="ensemble".')
        if data.onsets is None and self.lead is not None:
            raise ValueError(f"{self!r} raises alarms, so these series need onsets: Dataset(X, Y, onsets=...).")

    def __repr__(self) -> str:
        if not self.is_fitted:
            return f"{type(self).__name__}()"
        return f"{type(self).__name__}({self.n_features} variables, {self.n_labels} labels, horizon {self.horizon})"


@dataclass(eq=False, repr=False)
class LearntModel(Model):
    """A model whose constructor only stores settings, and which remembers the series that `fit` gave it.

    Attributes:
        training_series: None if the model comes from a file that did not record them.
        held_out: What the `dependence` is learnt from. It is not saved.
    """

    n_features: Count = field(init=False, repr=False)
    n_labels: Count = field(init=False, repr=False)
    horizon: Count = field(init=False, repr=False)
    training_series: Fingerprints | None = field(init=False, repr=False)
    learnt_dependence: Dependence | None = field(init=False, repr=False, default=None)
    held_out: HeldOut | None = field(init=False, repr=False, default=None, metadata=TRANSIENT)

    learns_onsets: ClassVar[bool] = False

    @property
    def is_fitted(self) -> bool:
        return hasattr(self, "horizon")

    @property
    def needs_validation(self) -> bool:
        return not self.is_fitted

    @property
    def dependence(self) -> Dependence | None:  # type: ignore[override]
        """It is learnt when it is first asked for, since only subset loss needs it."""
        if self.learnt_dependence is None and self.held_out is not None:
            from emc_gym.models.dependence.training import learn_dependence  # Only training needs torch.

            self.learnt_dependence = learn_dependence(self.held_out)
        return self.learnt_dependence

    def has_seen(self, series: Series) -> bool | None:
        return None if self.training_series is None else self.training_series.cover(series)

    def _take_shape(self, train: Dataset) -> None:
        if train.onsets is not None and not self.learns_onsets:
            raise ValueError(f'{type(self).__name__} cannot learn from onsets. Use model="ensemble".')
        self.n_features = train.n_features
        self.n_labels = train.n_labels
        self.horizon = train.horizon
        self.learnt_dependence = None
        self.held_out = None
        self.training_series = Fingerprints.of(train, train.step_limit or train.horizon + 1)

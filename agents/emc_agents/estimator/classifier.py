"""Early decisions behind scikit-learn's interface."""

import copy
import os
import pkgutil
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

import emc_agents
from emc_agents import guarantee
from emc_agents.base import Agent, AnyModelAgent
from emc_agents.estimator import inputs, splitting
from emc_agents.estimator.stream import Stream
from emc_gym import Cost, Dataset, Decisions, metrics, models, storage
from emc_gym.cost import check_cost
from emc_gym.data.checks import whole_number
from emc_gym.models.named import CROSS_FITTED

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_BATCH = 2048


@storage.storable("early-classifier")
class EarlyClassifier(ClassifierMixin, BaseEstimator):
    """Decides each label of a series as early as the evidence allows.

    `X` is `[N, T, M]`, a list of N arrays `[T_i, M]`, a `Dataset` or a DataFrame.
    NaN means not measured in `X`, unknown in `Y`.

    Args:
        agent: The halting policy: a name in `AGENTS`, or an unfitted `Agent` with settings of its own.
        model: For agents that take one: a name, a scikit-learn classifier or a `Model`. By default `"ensemble"`.
        cost: The prices of errors and of delay. Alone, it asks for the cheapest policy. By default `Cost()`.
        budget: The mean earliness wanted. It replaces the cost's `delay`.
        max_accuracy_loss: Stop as early as can be certified to lose at most this share of labels: wrong
            early, but right after the whole series. It replaces the cost's `delay`.
        confidence: The probability with which that promise holds.
        horizon: The step at which every open label halts. By default, the longest training series.
        random_state: A seed, a `RandomState`, or None for a fresh seed. Global generators are left alone.

    Attributes:
        agent_: The fitted agent; its model is `agent_.model_`.
        certificate_: A `Certificate`, or None without `max_accuracy_loss`.
        horizon_, label_names_, feature_names_, n_features_in_, schema_: From the training data.
    """

    def __init__(
        self,
        agent: str | Agent = "auto",
        *,
        model: Any = None,
        cost: Cost | None = None,
        budget: float | None = None,
        max_accuracy_loss: float | None = None,
        confidence: float = 0.9,
        horizon: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.agent = agent
        self.model = model
        self.cost = cost
        self.budget = budget
        self.max_accuracy_loss = max_accuracy_loss
        self.confidence = confidence
        self.horizon = horizon
        self.random_state = random_state

    def fit(self, X: Any, Y: Any = None, groups: Any = None, validation: Any = None) -> Self:
        """Learn from `X` and `Y [N, L]`.

        Args:
            groups: `[N]`, such as subjects. No inner split parts a group.
            validation: A `Dataset`, `(X, Y)` or `(X, Y, groups)`, which no model trains on. With
                `max_accuracy_loss` it certifies, and does nothing else.
        """
        train = inputs.labelled(X, Y, groups, self.horizon)
        val = None if validation is None else inputs.validation_series(validation, train)
        if val is not None and (val.n_features, val.n_labels) != (train.n_features, train.n_labels):
            raise ValueError(f"The training and validation data differ in shape: {train} and {val}.")
        agent = self._unfitted_agent(train)
        if self.max_accuracy_loss is not None:
            needed = guarantee.units_needed(self.max_accuracy_loss, self.confidence)
            (train, certifying), val = splitting.set_aside(train, val, needed, agent.seed), None
        if val is None:
            model = getattr(agent, "model", None)
            cross_fitted = isinstance(model, str) and model in CROSS_FITTED
            train, val = (train, train) if cross_fitted else splitting.hold_out(train, agent.seed)
        agent.fit(train, val)
        certificate = None
        if self.max_accuracy_loss is not None:
            agent, certificate = guarantee.certify(agent, certifying, self.max_accuracy_loss, self.confidence)

        self.agent_, self.certificate_, self.horizon_ = agent, certificate, agent.model_.horizon
        self.label_names_, self.feature_names_ = train.label_names, train.feature_names
        self.n_features_in_, self.schema_ = train.n_features, train.schema
        # scikit-learn takes two classes for one binary target, and then keeps only a second column of probabilities.
        self.classes_ = np.tile([0, 1], (train.n_labels, 1)) if train.n_labels <= 2 else np.arange(train.n_labels)
        return self

    def decide(self, X: Any, ongoing: bool = False) -> Decisions:
        """Each label's decision, its probability and its step, `[N, L]`.

        Args:
            ongoing: The series have not ended, so one short of the horizon leaves its open labels undecided.
        """
        check_is_fitted(self)
        data = inputs.unlabelled(X, self, ongoing)
        batches = (data.subset(slice(start, start + _BATCH)) for start in range(0, len(data), _BATCH))
        parts = [self.stream(len(batch)).replay(batch, ongoing) for batch in batches]
        labels, proba, steps, forced = (
            np.concatenate([getattr(part, name) for part in parts]) for name in ("labels", "proba", "steps", "forced")
        )
        return Decisions(labels, proba, steps, self.horizon_, forced, data.ids)

    def predict(self, X: Any) -> np.ndarray:
        """`[N, L]` of 0 and 1, as locked at each label's halt."""
        return self.decide(X).labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[N, L]`, each label's probability at its halt."""
        return self.decide(X).proba

    def score(self, X: Any, y: Any = None) -> float:
        """1 − the mean cost of the known labels; under a budget or a guarantee, without the delay."""
        check_is_fitted(self)
        data = inputs.labelled(X, y, like=self.schema_).with_labels(self.label_names_)
        cost = self.agent_.cost
        decisions = self.decide(data)
        if data.Y.shape != decisions.labels.shape:
            raise ValueError(f"Y has {data.n_labels} labels, but the classifier has {len(self.label_names_)}.")
        priced = self.agent_.budget is None and self.certificate_ is None
        return 1 - metrics.mean_of_known(cost.total(decisions.labels, data.Y, decisions.steps * priced, self.horizon_))

    def stream(self, n_series: int | None = None) -> Stream:
        """One live series, or `n_series` of them that can advance together."""
        check_is_fitted(self)
        return Stream(self.agent_, self.feature_names_, n_series)

    def plot(self, X: Any, index: int = 0) -> "Figure":
        """Why series `index` of `X`, or the one series `[T, M]`, was decided when it was."""
        from emc_agents.estimator.explanation import explain  # Only plots need matplotlib.

        check_is_fitted(self)
        single = isinstance(X, np.ndarray) and X.ndim == 2
        series = inputs.unlabelled([X] if single else X, self).subset(index)
        return explain(self, series, f"Series {index}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of arrays and JSON. If that fails, an earlier file stays as it was."""
        check_is_fitted(self)
        stored = copy.copy(self)
        stored.cost = self.cost and self.agent_.cost
        stored.random_state = self.agent_.seed
        if isinstance(self.agent, Agent):
            stored.agent = copy.copy(self.agent)
            stored.agent.cost = self.agent_.cost
        storage.save(stored, Path(path).expanduser())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote. No code in the file is run."""
        stored = storage.load(Path(path).expanduser(), _imports())
        if not isinstance(stored, cls):
            raise ValueError(f"{path} holds a {type(stored).__name__}, not an EarlyClassifier.")
        return stored

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array, tags.input_tags.three_d_array, tags.input_tags.allow_nan = False, True, True
        tags.target_tags.multi_output = True
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        return tags

    def _unfitted_agent(self, train: Dataset) -> Agent:
        agent = copy.deepcopy(self.agent) if isinstance(self.agent, Agent) else emc_agents.make_agent(self.agent)
        if agent.is_bound:
            raise ValueError(
                f"{type(agent).__name__} is a bound that reads the true labels; it cannot decide new series."
            )
        if isinstance(agent, AnyModelAgent) and (self.model is not None or isinstance(self.agent, str)):
            agent.model = "ensemble" if self.model is None else self.model
        elif self.model is not None:
            raise ValueError(f"{type(agent).__name__} brings its own model, so leave model out.")
        cost = agent.cost if self.cost is None else self.cost
        check_cost(cost, train.n_labels)
        agent.cost, agent.seed = cost.tabulated(train.horizon), self._seed()
        agent.budget = agent.budget if self.budget is None else self.budget
        if self.max_accuracy_loss is not None and agent.budget is not None:
            raise ValueError("budget and max_accuracy_loss both set how early to stop; give one of them.")
        if self.max_accuracy_loss is not None and not agent.takes_budget:
            raise ValueError(f"{type(agent).__name__} minimises its cost and takes no max_accuracy_loss.")
        return agent

    def _seed(self) -> int:
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            return int(np.random.default_rng(self.random_state).integers(2**31))
        return whole_number(self.random_state, "random_state", 0)


def _imports() -> Iterator[object]:
    """Imports the modules whose classes can be stored, one by one, the default's first."""
    likely = ["emc_agents.stopping", "emc_gym.models.ensemble"]
    all_models = [f"{models.__name__}.{module.name}" for module in pkgutil.iter_modules(models.__path__)]
    return map(import_module, [*likely, *all_models, "emc_agents.registry"])

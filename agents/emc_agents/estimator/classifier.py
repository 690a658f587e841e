"""Early decisions behind scikit-learn's interface."""

import copy
import os
from collections.abc import Iterable
from dataclasses import fields, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from emc_agents.base import Agent, OfflineAgent
from emc_agents.estimator import inputs, targets
from emc_agents.estimator.drift import TrainingRanges
from emc_agents.estimator.goals import RIVALS, Goals, Tuned
from emc_agents.estimator.progress_bar import progress_bar
from emc_agents.estimator.row_splits import TrainingTable
from emc_agents.estimator.saved import SavedClassifier
from emc_agents.estimator.stream import Stream
from emc_agents.policy import Policy
from emc_agents.registry import make_agent
from emc_agents.saving import files
from emc_gym import Cost, Dataset, Decisions, Series
from emc_gym.data.checks import one_per_series, whole_number
from emc_gym.data.classes import classes_of, is_flat
from emc_gym.data.frames import as_pandas, is_pandas
from emc_gym.envs.actions import Actions
from emc_gym.envs.playback import Playback
from emc_gym.envs.playing import play_series
from emc_gym.envs.problem import costs_of
from emc_gym.jobs import jobs

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from emc_agents.estimator.monitor import Monitor
    from emc_agents.estimator.report import Report

DEFAULT_MODEL = "ensemble"
_SEEDS = 2**31


class EarlyClassifier(ClassifierMixin, BaseEstimator):
    """Decides each label of a series as early as the evidence allows.

    `X` is `[N, T, M]`, a list of N arrays `[T_i, M]`, a `Dataset`, `Series` or a DataFrame. `y` is `[N, L]` of 0 and 1,
    or `[N]` of classes, which gives one decision for each series. NaN means not measured in `X`, unknown in `y`.

    Args:
        agent: The halting policy: a name in `AGENTS`, a `Policy`, or an unfitted `Agent` with settings of its own.
        model: For agents that take one: a name, a scikit-learn classifier or a `Model`. By default `"ensemble"`.
        cost: The prices of errors and of delay. Alone, it asks for the cheapest policy. By default `Cost()`,
            with a higher price on missing a rare label, and with the delay of a series of the mean length.
        budget: The share of the readings to read. It replaces the cost's `delay`.
        max_accuracy_loss: Stop as early as can be certified to lose at most this share of labels: wrong
            early, but right after the whole series. It replaces the cost's `delay`.
        confidence: The probability with which that promise holds.
        recall: The share of each label's positives to catch, with the fewest false alarms: a number, or one for each.
        false_alarm_rate: The share of each label's negatives that may get a yes, with the most positives caught.
        lead: With onsets, the model learns whether the event comes within this many steps. By default the data's.
        horizon: The step at which every open label halts. By default, the longest training series.
        random_state: A seed, a `RandomState`, or None for a fresh seed. Global generators are left alone.
        n_jobs: The threads that fitting and deciding use; −1 is every core. It never changes the result.
        progress: Whether `fit` shows a progress bar. By default it does on large data, in a terminal or a notebook.

    Attributes:
        agent_: The fitted agent; its model is `agent_.model_`.
        certificate_: A `Certificate`, or None without `max_accuracy_loss`.
        cost_: The prices in use.
        lead_: The lead in use, or None without onsets.
        dtype_: That in which readings are read: float32, unless the training series needed float64.
        horizon_, label_names_, feature_names_, n_features_in_, classes_, schema_, ranges_: From the training data.
    """

    # With metadata routing on, the groups reach `fit` without being asked for.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def __init__(
        self,
        agent: str | Agent | Policy = "auto",
        *,
        model: Any = None,
        cost: Cost | None = None,
        budget: float | None = None,
        max_accuracy_loss: float | None = None,
        confidence: float = 0.9,
        recall: Any = None,
        false_alarm_rate: Any = None,
        lead: int | None = None,
        horizon: int | None = None,
        random_state: Any = 0,
        n_jobs: int | None = -1,
        progress: bool | None = None,
    ) -> None:
        self.agent = agent
        self.model = model
        self.cost = cost
        self.budget = budget
        self.max_accuracy_loss = max_accuracy_loss
        self.confidence = confidence
        self.recall = recall
        self.false_alarm_rate = false_alarm_rate
        self.lead = lead
        self.horizon = horizon
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: Any, y: Any = None, groups: Any = None, validation: Any = None) -> Self:
        """Learn from `X` and `y`.

        Args:
            groups: `[N]`, such as subjects. No inner split parts a group.
            validation: A `Dataset`, `(X, y)` or `(X, y, groups)`, which no model trains on. With
                `max_accuracy_loss` it certifies, and does nothing else.
        """
        X = as_pandas(X)
        y = as_pandas(y)
        from_table = is_pandas(X, "DataFrame")
        # The table reader has its own spellings of yes and no, and makes a label of each other name.
        classes = classes_of(y) if is_flat(y) and not from_table else None
        if isinstance(X, Dataset) and X.exclusive:
            classes = None
        train = inputs.labelled(X, targets.encoded(y, classes), groups, self.horizon)
        if self.lead is not None:
            train = train.with_lead(self.lead)
        if self.horizon is not None and train.onsets is not None:
            raise ValueError("With onsets every series is watched to its end, so leave horizon out.")
        if train.exclusive:
            classes = train.classes
        elif from_table and is_pandas(y, "Series") and train.n_labels == 1:
            classes = np.array([0, 1])
        val = None if validation is None else inputs.given_validation(validation, train, classes)

        agent = self._unfitted_agent()
        with jobs(self.n_jobs), progress_bar(self.progress, train) as progress:
            tuned = self._goals().fit(agent, train, val, progress)
        self._take_on(tuned, train.label_names, train.feature_names, train.schema, classes)
        self.dtype_ = train.readings.dtype
        self.ranges_: TrainingRanges | None = TrainingRanges.of(train, self.horizon_)
        self._training_table = TrainingTable.of(train, self.horizon_) if from_table else None
        return self

    def retune(self, validation: Any = None, **goal: Any) -> Self:
        """A classifier with the same model and another goal. This one stays as it is.

        Args:
            validation: Labelled series that the model has not seen, to tune on. By default, the probabilities that
                `fit` recorded are used.
            **goal: `budget`, `max_accuracy_loss`, `recall` or `false_alarm_rate`, which replaces the earlier one;
                and `cost` and `confidence`, which stay unless they are given.
        """
        check_is_fitted(self)
        names = [field.name for field in fields(Goals)]
        if not goal or not goal.keys() <= set(names):
            raise ValueError(f"retune takes a goal, of: {', '.join(names)}; got {', '.join(goal) or 'none'}.")
        other = copy.copy(self)
        if goal.keys() != {"confidence"}:
            goal = dict.fromkeys(RIVALS) | goal
            if isinstance(self.agent, Agent):
                other.agent = replace(self.agent, budget=None)
        other.set_params(**goal)
        if validation is not None:
            X, y, groups = inputs.validation_parts(validation)
            validation = self._labelled(X, y, groups).with_horizon(self.horizon_)
        with jobs(self.n_jobs):
            tuned = other._goals().retune(self.agent_, self._recording, validation)
        other._take_on(tuned, self.label_names_, self.feature_names_, self.schema_, self._classes)
        return other

    def decide(self, X: Any, ongoing: bool = False) -> Decisions:
        """Each label's decision, its probability and its step, `[N, L]`.

        After a 1-D `y`, `labels` holds classes and is `[N]`, as are `steps` and `forced`; `proba` is `[N, K]`.

        Args:
            ongoing: The series have not ended, so one short of the horizon leaves its open labels undecided.
        """
        decisions = self.decide_labels(X, ongoing)
        return decisions if self._classes is None else targets.one_decision_each(decisions, self._classes)

    def decide_labels(self, X: Any, ongoing: bool = False) -> Decisions:
        """`decide`, always with a column for each of `label_names_`."""
        series = self._series(X, ongoing)
        agent = self.agent_
        make_runner = partial(Playback, agent.model_, agent.cost, series=series, ongoing=ongoing)
        with jobs(self.n_jobs):
            return play_series(agent, series, make_runner, Actions(agent.action_format, agent.model_.n_labels))

    def predict(self, X: Any) -> np.ndarray:
        """`[N, L]` of 0 and 1, as locked at each label's halt. After a 1-D `y`, `[N]` of its classes."""
        return self.decide(X).labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """`[N, L]`, each label's probability at its halt. After a 1-D `y`, `[N, K]`, each class's."""
        return self.decide(X).proba

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """1 − the mean cost of the known labels; under a budget or a guarantee, without the delay."""
        check_is_fitted(self)
        X = as_pandas(X)
        data = self._labelled(X, y)
        if self._training_table is not None and is_pandas(X, "DataFrame"):
            self._training_table.check_apart(data)

        cost = self.cost_
        if self.agent_.budget is not None or self.certificate_ is not None:
            cost = replace(cost, delay=0.0)
        decisions = self.decide_labels(data)
        costs = costs_of(decisions, data, cost, self.lead_)
        weights = (
            np.ones(len(data)) if sample_weight is None else one_per_series(sample_weight, "sample_weight", len(data))
        )
        series, labels = np.nonzero(~np.isnan(costs))
        return 1 - float(np.average(costs[series, labels], weights=weights[series])) if len(series) else np.nan

    def report(self, X: Any, y: Any = None, **reading: Any) -> "Report":
        """The scores of `emc-gym evaluate` on labelled series: each label's, with intervals.

        Args:
            X, y: As in `fit`; or the path of the readings, and that of a table of labels if there is one.
            **reading: For a table, `load`'s options that differ from those of the training table.
        """
        from emc_agents.estimator.report import Report  # These import pandas.
        from emc_agents.estimator.report_inputs import needs_reading, read_labelled

        check_is_fitted(self)
        X = as_pandas(X)
        if needs_reading(X, reading):
            training = self.schema_, self.feature_names_, self.lead_ is not None, self.dtype_
            X = read_labelled(X, *training, **{"labels": y} | reading)
            y = None
        data = self._labelled(X, y)
        with jobs(self.n_jobs):
            return Report.of(self.agent_, self.label_names_, data, self.decide_labels(data))

    def stream(self, n_series: int | None = None) -> Stream:
        """One live series, or `n_series` of them that can advance together."""
        check_is_fitted(self)
        return Stream(self.agent_, self.feature_names_, n_series, self._classes, self.dtype_)

    def monitor(
        self,
        resume: str | os.PathLike[str] | None = None,
        *,
        end: str | None = None,
        silence: Any = None,
        report: Any = None,
        **reading: Any,
    ) -> "Monitor":
        """Any number of live series, by id, from rows like those of the training table.

        Args:
            resume: A file that `Monitor.save` wrote, for this classifier.
            end: The column, or the event, that marks a series' last row.
            silence: The time without a row after which a series has ended, such as `"6h"`.
            report: Called with a message for each row that is skipped, and for each note. By default they are logged.
            **reading: `static` and `labels`, tables of static variables and of dated events;
                and `load`'s options for how rows are written.
        """
        from emc_agents.estimator.monitor import Monitor  # These import pandas.
        from emc_gym.data.tables.unlabelled import parser_for

        check_is_fitted(self)
        parser = parser_for(self.schema_, self.feature_names_, **reading)
        settings = {"end": end, "silence": silence, "report": report, "resume": resume}
        return Monitor(self.agent_, self.label_names_, self.ranges_, parser, self.dtype_, **settings)

    def plot(self, X: Any, index: int = 0) -> "Figure":
        """Why series `index` of `X`, or the one series `[T, M]`, was decided when it was."""
        from emc_agents.estimator.explanation import explain  # Only plots need matplotlib.

        single = isinstance(X, np.ndarray) and X.ndim == 2
        series = self._series(X[None] if single else X, ongoing=False).subset(index)
        names = self.label_names_, self.feature_names_
        return explain(self.agent_, series.series(0), self.decide_labels(series), *names, f"Series {index}")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write one file of arrays and JSON. If that fails, an earlier file stays as it was."""
        check_is_fitted(self)
        # A delay function and a generator cannot be stored, but what the fit made of them can.
        parameters = self.get_params(deep=False) | {"random_state": self.agent_.seed}
        if self.cost is not None:
            parameters["cost"] = self.cost.tabulated(self.horizon_)
        if isinstance(self.agent, Agent):
            parameters["agent"] = replace(self.agent, cost=self.agent.cost.tabulated(self.horizon_))
        for name in ("recall", "false_alarm_rate"):
            if np.ndim(parameters[name]):
                parameters[name] = tuple(map(float, parameters[name]))
        saved = SavedClassifier(
            **parameters,
            fitted_agent=self.agent_,
            certificate=self.certificate_,
            label_names=self.label_names_,
            feature_names=self.feature_names_,
            schema=self.schema_,
            classes=self._classes,
            double_precision=bool(self.dtype_ == np.float64),
            ranges=self.ranges_,
            recording=self._recording,
        )
        files.save(saved, Path(path).expanduser())

    @classmethod
    def load(cls, path: str | os.PathLike[str], modules: Iterable[type] = ()) -> Self:
        """Read what `save` wrote, in this or an earlier release. No code in the file is run.

        Args:
            modules: The classes of your own torch modules, of which the file holds only the weights.
        """
        saved = files.load(Path(path).expanduser(), modules)
        if not isinstance(saved, SavedClassifier):
            raise ValueError(f"{path} holds a {type(saved).__name__}, not an EarlyClassifier.")
        classifier = cls(**{name: getattr(saved, name) for name in cls._get_param_names()})
        names = saved.label_names, saved.feature_names
        classifier._take_on(
            Tuned(saved.fitted_agent, saved.certificate, saved.recording), *names, saved.schema, saved.classes
        )
        classifier.dtype_ = np.dtype(np.float64 if saved.double_precision else np.float32)
        classifier.ranges_ = saved.ranges
        classifier._training_table = None
        return classifier

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = True
        tags.target_tags.multi_output = True
        tags.classifier_tags.multi_class = True
        tags.classifier_tags.multi_label = True
        return tags

    def _series(self, X: Any, ongoing: bool) -> Series:
        check_is_fitted(self)
        limit = self.agent_.model_.step_limit
        return inputs.unlabelled(X, self.schema_, self.feature_names_, limit, ongoing, self.dtype_)

    def _labelled(self, X: Any, y: Any = None, groups: Any = None) -> Dataset:
        """Further labelled series, with the classifier's labels and variables."""
        exclusive = self.cost_.loss == "class"
        data = inputs.like_training(as_pandas(X), as_pandas(y), groups, self.schema_, self._classes, exclusive)
        data = data if exclusive else data.with_labels(self.label_names_)
        if data.n_labels != len(self.label_names_):
            raise ValueError(f"Y has {data.n_labels} labels, but the classifier has {len(self.label_names_)}.")
        if self.lead_ is not None and data.onsets is None:
            raise ValueError("This classifier raises alarms, so the series need onsets: Dataset(X, Y, onsets=...).")
        return inputs.with_variables(data, self.schema_, self.feature_names_)

    def _take_on(
        self,
        tuned: Tuned,
        label_names: tuple[str, ...],
        feature_names: tuple[str, ...],
        schema: Any,
        classes: np.ndarray | None,
    ) -> None:
        """Set the fitted attributes."""
        self.agent_ = tuned.agent
        self.certificate_ = tuned.certificate
        self._recording = tuned.recording
        self.cost_ = tuned.agent.cost
        self.lead_ = tuned.agent.model_.lead
        self.horizon_ = tuned.agent.model_.horizon
        self.label_names_ = label_names
        self.feature_names_ = feature_names
        self.n_features_in_ = len(feature_names)
        self.schema_ = schema
        self._classes = classes
        if classes is not None:
            self.classes_ = classes
        elif len(label_names) <= 2:
            # scikit-learn would take two classes for one binary target, and keep only a second column of probabilities.
            self.classes_ = np.tile([0, 1], (len(label_names), 1))
        else:
            self.classes_ = np.arange(len(label_names))

    def _goals(self) -> Goals:
        """An agent's own cost and budget count unless the classifier has some."""
        goals = Goals(**{field.name: getattr(self, field.name) for field in fields(Goals)})
        if not isinstance(self.agent, Agent):
            return goals
        if goals.cost is None and self.agent.cost != Cost():
            goals = replace(goals, cost=self.agent.cost)
        return replace(goals, budget=self.agent.budget) if goals.budget is None else goals

    def _unfitted_agent(self) -> Agent:
        if isinstance(self.agent, Agent):
            agent = copy.deepcopy(self.agent)
        else:
            agent = make_agent(self.agent)
            if agent.takes_model(DEFAULT_MODEL):
                agent.model = DEFAULT_MODEL
        if isinstance(agent, OfflineAgent):
            raise ValueError(f"{agent.limitation()}; it cannot decide new series as they come.")
        if self.model is not None:
            if not agent.takes_model(self.model):
                raise ValueError(f"{type(agent).__name__} brings its own model, and cannot use {self.model!r}.")
            agent.model = self.model
        agent.seed = self._seed()
        return agent

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(_SEEDS, dtype=np.int64))
        if self.random_state is None or isinstance(self.random_state, np.random.Generator):
            return int(np.random.default_rng(self.random_state).integers(_SEEDS))
        return whole_number(self.random_state, "random_state", 0)

"""Other libraries' early classifiers, one for each label, as agents that the benchmark can score."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer

from emc_agents.base import OfflineAgent
from emc_agents.tuning import Budget, search
from emc_gym import Dataset, Decisions, Model
from emc_gym.envs import Problem
from emc_gym.metrics import has_both_classes
from emc_gym.models.recurrent.scaling import Scaler
from emc_gym.progress import Progress, no_progress

_FOREST_TREES = 100
_AEON_FIRST_STEP = 3
_AEON_POINTS = 20
_AEON_THRESHOLDS = 1.01, 0.5  # At the dial's two ends.
_TSLEARN_CLUSTERS = 3
_TSLEARN_SMALL_PRICE = 1e-3
_TSLEARN_PRICE_REACH = 7


class _CoarseBudget(Budget):
    rounds = 9  # Each setting costs the libraries seconds.


class _PeerModel(Model):
    """The shape and the input scaling of a library's classifiers, which take whole series and cannot be stepped."""

    def __init__(self, train: Dataset) -> None:
        self.n_features = train.n_features
        self.n_labels = train.n_labels
        self.horizon = train.horizon
        self._scaler = Scaler.fit(train)

    def scaled(self, data: Dataset) -> np.ndarray:
        rows = self._scaler(np.concatenate(data.X).T).T
        return rows.reshape(*data.X.shape[:2], -1).astype(np.float64)

    def initial_state(self, n_series: int) -> np.ndarray:
        return np.zeros((n_series, 0))

    def step(self, x: np.ndarray, halted: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        raise ValueError("Another library's classifier takes whole series; only emc_gym.evaluate can score it.")


@dataclass(kw_only=True, eq=False)
class _Peer(OfflineAgent):
    """Decides whole series through the library's own calls. One dial, set on validation, meets the budget."""

    model_: _PeerModel = field(init=False, repr=False)
    classifiers_: list[Any] = field(init=False, repr=False)
    dial_: float = field(init=False, repr=False)

    library: ClassVar[str]
    fits_together: ClassVar[bool] = True

    @abstractmethod
    def _fit_label(self, X: np.ndarray, y: np.ndarray) -> Any: ...

    @abstractmethod
    def _decide_label(self, classifier: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The halting steps and the probabilities, `[N]`."""

    def _steps(self, classifier: Any, X: np.ndarray) -> np.ndarray:
        return self._decide_label(classifier, X)[0]

    def check(self, train: Dataset, val: Dataset | None = None) -> None:
        super().check(train, val)
        if find_spec(self.library) is None:
            raise ImportError(f'This agent needs {self.library}. In a clone, run: pip install ".[baselines]"')
        if self.budget is None or np.ptp(train.lengths) or not has_both_classes(train.Y, axis=0).all():
            raise ValueError(f"{self.library} needs a budget, series of one length, and both classes of each label.")

    def learn(self, train: Dataset, val: Dataset | None, progress: Progress) -> None:
        self.model_ = _PeerModel(train)
        X = self.model_.scaled(train)
        known = ~np.isnan(train.Y.T)
        self.classifiers_ = [self._fit_label(X[k], y[k].astype(int)) for y, k in zip(train.Y.T, known, strict=True)]
        self._meet_budget(val)

    @classmethod
    def fit_together(
        cls,
        agents: Sequence[Self],
        trains: Sequence[Dataset],
        vals: Sequence[Dataset | None],
        progress: Progress = no_progress,
    ) -> None:
        """Agents that differ only in budget share their classifiers."""
        fitted: dict[tuple[str, int], Self] = {}
        for agent, train, val in zip(agents, trains, vals, strict=True):
            twin = fitted.setdefault((train.fingerprint, agent.seed), agent)
            if twin is agent:
                agent.fit(train, val)
            else:
                agent.check(train, val)
                agent.model_ = twin.model_
                agent.classifiers_ = twin.classifiers_
                agent._meet_budget(agent.hold_out(train, val)[1])

    def decide_all(self, problem: Problem) -> Decisions:
        self.turn(self.dial_)
        X = self.model_.scaled(problem.data)
        steps, proba = zip(*(self._decide_label(classifier, X) for classifier in self.classifiers_), strict=True)
        locked = np.column_stack(proba).astype(np.float32)
        return Decisions(problem.cost.decide(locked), locked, np.column_stack(steps), self.model_.horizon)

    def _meet_budget(self, val: Dataset | None) -> None:
        assert val is not None
        assert self.budget is not None
        X = self.model_.scaled(val)

        def decisions_at(dial: float) -> Decisions:
            self.turn(dial)
            steps = np.column_stack([self._steps(classifier, X) for classifier in self.classifiers_])
            return Decisions.at_steps(steps, self.model_.horizon)

        self.dial_ = search(_CoarseBudget(self.cost, False, self.budget), decisions_at, val.Y)


@dataclass(kw_only=True, eq=False)
class AeonThreshold(_Peer):
    """aeon's `ProbabilityThresholdEarlyClassifier`. It cannot halt before step 3."""

    library: ClassVar[str] = "aeon"

    def turn(self, dial: float) -> None:
        for classifier in self.classifiers_:
            classifier.probability_threshold = float(np.interp(dial, (-1, 1), _AEON_THRESHOLDS))

    def _fit_label(self, X: np.ndarray, y: np.ndarray) -> Any:
        from aeon.classification.early_classification import ProbabilityThresholdEarlyClassifier

        points = np.unique(np.linspace(_AEON_FIRST_STEP, X.shape[1], _AEON_POINTS).round().astype(int)).tolist()
        classifier = ProbabilityThresholdEarlyClassifier(
            _forest(time_axis=2, seed=self.seed), classification_points=points, random_state=self.seed
        )
        return classifier.fit(X.swapaxes(1, 2), y)

    def _decide_label(self, classifier: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        proba, _ = classifier.predict_proba(X.swapaxes(1, 2))
        return np.array(classifier.classification_points)[classifier.state_info[:, 0]], proba[:, 1]


@dataclass(kw_only=True, eq=False)
class TslearnNonMyopic(_Peer):
    """tslearn's `NonMyopicEarlyClassifier` (Dachraoui et al., 2015)."""

    library: ClassVar[str] = "tslearn"

    def turn(self, dial: float) -> None:
        for classifier in self.classifiers_:
            classifier.cost_time_parameter = _TSLEARN_SMALL_PRICE * np.sinh(_TSLEARN_PRICE_REACH * dial)

    def _fit_label(self, X: np.ndarray, y: np.ndarray) -> Any:
        from tslearn.early_classification import NonMyopicEarlyClassifier

        forest = _forest(time_axis=1, seed=self.seed)
        return NonMyopicEarlyClassifier(_TSLEARN_CLUSTERS, forest, random_state=self.seed).fit(X, y)

    def _decide_label(self, classifier: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        proba, steps = classifier.predict_proba_and_earliness(X)
        return steps, proba[:, 1]

    def _steps(self, classifier: Any, X: np.ndarray) -> np.ndarray:
        # The public call would also run the forest on each series by itself, which takes minutes over a search.
        return np.array([classifier._get_prediction_time(series) for series in X])


def _statistics(X: Any, time_axis: int) -> np.ndarray:
    X = np.moveaxis(np.asarray(X), time_axis, 0)
    return np.hstack((X.mean(0), X.std(0), X.min(0), X.max(0), X[0], X[-1]))


def _forest(time_axis: int, seed: int) -> Pipeline:
    """The forest baseline's classifier, so that only the libraries' rules and set-ups differ from it."""
    features = FunctionTransformer(_statistics, kw_args={"time_axis": time_axis})
    return make_pipeline(features, ExtraTreesClassifier(_FOREST_TREES, random_state=seed))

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

from emc_agents import Agent
from emc_agents.stopping.rule import dial_for
from emc_gym import Dataset
from emc_gym.envs import Problem
from emc_gym.metrics import has_both_classes
from emc_gym.models import LSTM
from emc_gym.models.progress import Progress


def _statistics(X: Any, time_axis: int) -> np.ndarray:
    X = np.moveaxis(np.asarray(X), time_axis, 0)
    return np.hstack((X.mean(0), X.std(0), X.min(0), X.max(0), X[0], X[-1]))


def _forest(time_axis: int, seed: int) -> Pipeline:
    """The forest baseline's classifier, so that only the libraries' rules and set-ups differ from it."""
    features = FunctionTransformer(_statistics, kw_args={"time_axis": time_axis})
    return make_pipeline(features, ExtraTreesClassifier(100, random_state=seed))


@dataclass(kw_only=True, eq=False)
class _Outside(Agent):
    """Decides whole series through the library's own calls. One dial, set on validation, meets the budget."""

    library: ClassVar[str]
    fits_together: ClassVar[bool] = True
    classifiers_: list[Any] = field(init=False, repr=False)

    @abstractmethod
    def _fit_label(self, X: np.ndarray, y: np.ndarray) -> Any: ...

    @abstractmethod
    def _decide_label(self, classifier: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The halting steps and the probabilities, `[N]`."""

    def _steps(self, classifier: Any, X: np.ndarray) -> np.ndarray:
        return self._decide_label(classifier, X)[0]

    def check(self, train: Dataset, val: Dataset) -> None:
        super().check(train, val)
        if find_spec(self.library) is None:
            raise ImportError(f'This agent needs {self.library}. In a clone, run: pip install ".[baselines]"')
        if self.budget is None or np.ptp(train.lengths) or not has_both_classes(train.Y, axis=0).all():
            raise ValueError(f"{self.library} needs a budget, series of one length, and both classes of each label.")

    def decide_all(self, problem: Problem) -> tuple[np.ndarray, np.ndarray]:
        self.turn(self._dial)
        X = self._scaled(problem.data)
        steps, proba = zip(*(self._decide_label(classifier, X) for classifier in self.classifiers_), strict=True)
        return np.column_stack(steps), np.column_stack(proba).astype(np.float32)

    @classmethod
    def _fit_all(
        cls, agents: Sequence[Self], trains: Sequence[Dataset], vals: Sequence[Dataset], progress: Progress
    ) -> None:
        fitted: dict[tuple[str, int], list[Any]] = {}  # Agents that differ only in budget share their classifiers.
        for agent, train, val in zip(agents, trains, vals, strict=True):
            agent.model_ = LSTM(train)  # Never stepped: it lends its scaler and the problem's shape.
            if (key := (train.fingerprint, agent.seed)) not in fitted:
                X = agent._scaled(train)
                fitted[key] = [agent._fit_label(X[y == y], y[y == y].astype(int)) for y in train.Y.T]
            agent.classifiers_ = fitted[key]
            agent._fit(train, val, progress)

    def _fit(self, train: Dataset, val: Dataset, progress: Progress) -> None:
        X = self._scaled(val)

        def earliness_at(dial: float) -> float:
            self.turn(dial)
            return float(np.mean([self._steps(classifier, X) for classifier in self.classifiers_])) / train.horizon

        self._dial = dial_for(self.budget or 1, earliness_at, steps=9)

    def _scaled(self, data: Dataset) -> np.ndarray:
        assert isinstance(self.model_, LSTM)
        return self.model_.scaler(np.concatenate(data.X).T).T.reshape(*data.X.shape[:2], -1).astype(np.float64)

    def _halts(self, observations: np.ndarray, state: Any, deterministic: bool) -> tuple[np.ndarray, Any]:
        raise ValueError(f"{self.library} decides whole series; only emc_gym.evaluate can score it.")


@dataclass(kw_only=True, eq=False)
class AeonThreshold(_Outside):
    """aeon's `ProbabilityThresholdEarlyClassifier`. It cannot halt before step 3."""

    library: ClassVar[str] = "aeon"

    def turn(self, dial: float) -> None:
        for classifier in self.classifiers_:
            classifier.probability_threshold = 0.755 - 0.255 * dial

    def _fit_label(self, X: np.ndarray, y: np.ndarray) -> Any:
        from aeon.classification.early_classification import ProbabilityThresholdEarlyClassifier

        points = np.unique(np.linspace(3, X.shape[1], 20).round().astype(int)).tolist()
        classifier = ProbabilityThresholdEarlyClassifier(
            _forest(2, self.seed), classification_points=points, random_state=self.seed
        )
        return classifier.fit(X.swapaxes(1, 2), y)

    def _decide_label(self, classifier: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        proba, _ = classifier.predict_proba(X.swapaxes(1, 2))
        return np.array(classifier.classification_points)[classifier.state_info[:, 0]], proba[:, 1]


@dataclass(kw_only=True, eq=False)
class TslearnNonMyopic(_Outside):
    """tslearn's `NonMyopicEarlyClassifier` (Dachraoui et al., 2015)."""

    library: ClassVar[str] = "tslearn"

    def turn(self, dial: float) -> None:
        for classifier in self.classifiers_:
            classifier.cost_time_parameter = 1e-3 * np.sinh(7 * dial)

    def _fit_label(self, X: np.ndarray, y: np.ndarray) -> Any:
        from tslearn.early_classification import NonMyopicEarlyClassifier

        return NonMyopicEarlyClassifier(3, _forest(1, self.seed), random_state=self.seed).fit(X, y)

    def _decide_label(self, classifier: Any, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        proba, steps = classifier.predict_proba_and_earliness(X)
        return steps, proba[:, 1]

    def _steps(self, classifier: Any, X: np.ndarray) -> np.ndarray:
        # The public call would also run the forest on each series by itself, which takes minutes over a search.
        return np.array([classifier._get_prediction_time(series) for series in X])

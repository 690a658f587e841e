"""Any scikit-learn classifier as a model, over statistics of the series so far."""

from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.utils import get_tags

from emc_gym.chains.base import LinkedClassifier
from emc_gym.data import Dataset
from emc_gym.metrics import has_both_classes
from emc_gym.models.blend import log_odds
from emc_gym.models.lstm import sigmoid
from emc_gym.models.summarising import SummarisingModel
from emc_gym.models.summary import Summary
from emc_gym.models.trees import Trees, flattened
from emc_gym.storage import storable

_STAGES = 20
_FLOOR = 1e-3


@storable("prefix")
class PrefixModel(SummarisingModel):
    """Clones of `estimator` over a `Summary`'s features, calibrated on `val`.

    The horizon is cut into at most 20 stages, each with its own clones. Labels that are known for the same series
    share a clone if the estimator takes several at once; otherwise each has its own.

    Attributes:
        stages: For each stage, pairs of label indices and their fitted classifier.
    """

    def __init__(self, estimator: Any, train: Dataset, val: Dataset, seed: int = 0) -> None:
        super().__init__(train, Summary(train))
        estimator = clone(estimator)
        unseeded = [name for name, value in estimator.get_params().items() if value is None]
        estimator.set_params(**{name: seed for name in unseeded if name.endswith("random_state")})

        stages = np.array_split(self.steps, min(_STAGES, len(self.steps)))
        self.stage_ends = np.array([steps[-1] for steps in stages])
        rng = np.random.default_rng(seed)
        features = self.summary.at(train, np.column_stack([rng.choice(steps, len(train)) for steps in stages]))
        self.stages = [
            [(labels, self._fitted(estimator, table[known], Y)) for labels, known, Y in _label_sets(estimator, train.Y)]
            for table in features.swapaxes(0, 1)
        ]

        steps = np.array([steps[len(steps) // 2] for steps in stages])
        features = self.summary.at(val, steps)
        scores = self._scores(np.concatenate(features), np.tile(steps, len(val)), features[:0])
        self._calibrate(scores.reshape(len(val), len(steps), -1, 1), steps, val, np.ones(1))

    def _fitted(self, estimator: Any, features: np.ndarray, Y: np.ndarray) -> Any:
        """What is kept of one fit: anything with `predict_proba`, `decision_function` or `predict`."""
        flat = Y.shape[1] == 1 and get_tags(estimator).target_tags.single_output
        return clone(estimator).fit(features, Y[:, 0] if flat else Y)

    def _scores(self, features: np.ndarray, t: np.ndarray, memory: np.ndarray) -> np.ndarray:
        proba, stage_of = np.full((len(t), self.n_labels), 0.5), self.stage_ends.searchsorted(t)
        for stage in np.unique(stage_of):
            rows = np.flatnonzero(stage_of == stage)
            for labels, classifier in self.stages[stage]:
                proba[rows[:, None], labels] = _proba(classifier, features[rows], len(labels))
        return (log_odds(proba, _FLOOR) - self.base_log_odds)[:, :, None]


@storable("forest")
class Forest(PrefixModel):
    """The model named `"forest"`: 100 extremely randomised trees for each stage, kept as arrays."""

    def __init__(self, train: Dataset, val: Dataset, seed: int = 0) -> None:
        super().__init__(ExtraTreesClassifier(100), train, val, seed)

    def _fitted(self, estimator: Any, features: np.ndarray, Y: np.ndarray) -> Trees:
        trees = (member.tree_ for member in super()._fitted(estimator, features, Y).estimators_)
        return Trees(flattened(tree, tree.value[tree.children_left < 0, :, 1]) for tree in trees)


def _label_sets(estimator: Any, Y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The labels of each fit, the series for which they are known, and their values. Constant labels have none."""
    tags = get_tags(estimator)
    jointly = tags.target_tags.multi_output or (tags.classifier_tags and tags.classifier_tags.multi_label)
    varying = np.flatnonzero(has_both_classes(Y, axis=0))
    if isinstance(estimator, LinkedClassifier) and len(varying):  # Our chains take unknown labels as they are.
        return [(varying, np.ones(len(Y), bool), Y[:, varying])]
    sets: dict[object, list[int]] = {}
    for label in varying.tolist():
        sets.setdefault(np.isnan(Y[:, label]).tobytes() if jointly else label, []).append(label)
    known = [~np.isnan(Y[:, labels[0]]) for labels in sets.values()]
    return [(np.array(s), rows, Y[rows][:, s].astype(int)) for s, rows in zip(sets.values(), known, strict=True)]


def _proba(classifier: Any, features: np.ndarray, n_labels: int) -> np.ndarray:
    """P(1), `[B, n_labels]`, from whichever form the classifier answers in."""
    if isinstance(classifier, Trees):
        answer = classifier(features)
    elif hasattr(classifier, "predict_proba"):
        answer = classifier.predict_proba(features)
        answer = np.stack(answer, axis=1) if isinstance(answer, list) else answer
    elif hasattr(classifier, "decision_function"):
        answer = sigmoid(classifier.decision_function(features))
    else:
        answer = classifier.predict(features)
    return answer.reshape(len(features), n_labels, -1)[:, :, -1]

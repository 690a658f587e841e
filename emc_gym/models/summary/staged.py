"""Any scikit-learn classifier as a model, over statistics of the series so far."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import get_tags

from emc_gym.chains.base import LinkedClassifier
from emc_gym.data import Dataset
from emc_gym.data.checks import some_known_label
from emc_gym.jobs import each
from emc_gym.logistic import log_odds, sigmoid
from emc_gym.metrics import base_rates, has_both_classes
from emc_gym.models.paths import checkpoints
from emc_gym.models.summary.base import CALIBRATION_STEPS, SummaryModel
from emc_gym.models.summary.blend import Prior
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.jumps import telling_steps
from emc_gym.models.summary.member import Rows
from emc_gym.models.summary.trees import FlatTree, Trees
from emc_gym.saving.fields import Indices, Positive, Shares, Steps, require, require_shape

_STAGES = 20
_FOREST_TREES = 100
_PRIOR = Prior(np.ones(1), spread=1.5)  # Some estimators are far too sure, and some far too unsure.


@dataclass(eq=False, repr=False)
class StagedModel(SummaryModel):
    """Clones of one estimator over the running features, calibrated on the validation series.

    The horizon is cut into at most 20 stages, each with its own clones. Labels that are known for the same series
    share a clone if the estimator takes several at once; otherwise each has its own.

    Attributes:
        stage_ends: Each stage's last step.
        stages: For each stage, pairs of label indices and their fitted classifier.
        floor: The least distance of a classifier's probability from 0 and 1.
    """

    stage_ends: Steps = field(init=False, repr=False)
    stages: list[list[tuple[Indices, Any]]] = field(init=False, repr=False)
    base_rates: Shares = field(init=False, repr=False)
    floor: Positive = field(init=False, repr=False, default=1e-3)

    fits_in_threads = True
    rows_at_once = 8192  # A call of an estimator takes long, however few its rows.

    @abstractmethod
    def _estimator(self) -> Any:
        """The unfitted one."""

    def _kept(self, fitted: Any) -> Any:
        """What is kept of one fit: `Trees`, or anything with `predict_proba`, `decision_function` or `predict`."""
        return fitted

    def check_loaded(self) -> None:
        super().check_loaded()
        self.blend.check_shape(self.n_labels, 1)
        require_shape(self.base_rates, self.n_labels)
        require(len(self.stages) == len(self.stage_ends), "the stages and their ends differ in number")
        require(self.stage_ends[-1] == self.horizon, "the stages do not end at the horizon")
        for stage in self.stages:
            for _, classifier in stage:
                if isinstance(classifier, Trees):
                    classifier.check_fits(self.features.size, classifier.values.shape[1])
        blank = np.zeros((len(self.stages), self.features.size), np.float32)
        self._stage_scores(blank, self.stage_ends)  # Every stage must answer.

    def fit(self, train: Dataset, val: Dataset | None = None, seed: int = 0) -> Self:
        if val is None:
            raise ValueError(f"{type(self).__name__} needs validation series to calibrate on.")
        some_known_label(train.Y, "training")
        self._take_shape(train)
        self.base_rates = base_rates(train.Y)
        estimator = _seeded(self._estimator(), seed)
        steps = checkpoints(train, self.horizon)
        stages = np.array_split(steps, min(_STAGES, len(steps)))
        self.stage_ends = np.array([steps[-1] for steps in stages])
        rng = np.random.default_rng(seed)
        one_step_each = np.column_stack([rng.choice(steps, len(train)) for steps in stages])
        features = RunningFeatures.fit(train)
        self.features, table = features.without_constants(features.at(train, one_step_each))
        label_sets = _label_sets(estimator, train.Y)

        def fit_stage(rows: np.ndarray) -> list[tuple[np.ndarray, Any]]:
            return [(labels, self._kept(_fitted(estimator, rows[known], Y))) for labels, known, Y in label_sets]

        by_stage = table.swapaxes(0, 1)
        self.stages = each(fit_stage, by_stage) if self.fits_in_threads else list(map(fit_stage, by_stage))
        self._calibrate(val.subset(rng.permutation(len(val))[: self._calibration_size()]), train, rng)
        return self

    def _calibrate(self, val: Dataset, train: Dataset, rng: np.random.Generator) -> None:
        steps = telling_steps(val, val.last_steps(self.horizon), CALIBRATION_STEPS, rng)
        scores = self._stage_scores(np.concatenate(self.features.at(val, steps)), steps.ravel())
        scores = scores.reshape(1, *steps.shape, self.n_labels)
        self.blend = self._blend_fitter(scores, steps, val.Y, train, _PRIOR).blend(np.ones(1, bool))
        self._keep_held_out(scores, steps, val.Y)

    def _scores(self, rows: Rows) -> np.ndarray:
        return self._stage_scores(rows.features, rows.steps)

    def _stage_scores(self, features: np.ndarray, steps: np.ndarray) -> np.ndarray:
        proba = np.full((len(steps), self.n_labels), 0.5)
        stage_of = self.stage_ends[:-1].searchsorted(steps)
        for stage in np.unique(stage_of):
            rows = np.flatnonzero(stage_of == stage)
            for labels, classifier in self.stages[stage]:
                proba[rows[:, None], labels] = _proba(classifier, features[rows], len(labels))
        return (log_odds(proba, self.floor) - log_odds(self.base_rates))[None]


@dataclass(eq=False, repr=False)
class SklearnModel(StagedModel):
    """A user's own `estimator`."""

    estimator: Any

    fits_in_threads = False  # Some estimators, such as liblinear's, share one random generator among their clones.

    def _estimator(self) -> Any:
        return self.estimator


@dataclass(eq=False, repr=False)
class Forest(StagedModel):
    """The model named `"forest"`: 100 extremely randomised trees for each stage, kept as arrays."""

    def _estimator(self) -> Any:
        return ExtraTreesClassifier(_FOREST_TREES)

    def _kept(self, fitted: Any) -> Trees:
        trees = [member.tree_ for member in fitted.estimators_]
        return Trees.of(FlatTree.of(tree, tree.value[tree.children_left < 0, :, 1]) for tree in trees)


def _seeded(estimator: Any, seed: int) -> Any:
    unset = [name for name, value in estimator.get_params().items() if value is None]
    return clone(estimator).set_params(**{name: seed for name in unset if name.endswith("random_state")})


def _fitted(estimator: Any, features: np.ndarray, Y: np.ndarray) -> Any:
    flat = Y.shape[1] == 1 and get_tags(estimator).target_tags.single_output
    return clone(estimator).fit(features, Y[:, 0] if flat else Y)


def _takes_several_labels(estimator: Any) -> bool:
    """A pipeline's tags are its last step's, but an earlier step that looks at the labels is given one at a time."""
    tags = get_tags(estimator)
    if not (tags.target_tags.multi_output or (tags.classifier_tags and tags.classifier_tags.multi_label)):
        return False
    transformers = [part for part in estimator.get_params().values() if hasattr(part, "fit_transform")]
    return not any(isinstance(part, SelectorMixin) or get_tags(part).target_tags.required for part in transformers)


def _label_sets(estimator: Any, Y: np.ndarray) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """The labels of each fit, the series for which they are known, and their values. Constant labels have none."""
    varying = np.flatnonzero(has_both_classes(Y, axis=0))
    if isinstance(estimator, LinkedClassifier) and len(varying):  # Our chains take unknown labels as they are.
        return [(varying, np.ones(len(Y), bool), Y[:, varying])]
    jointly = _takes_several_labels(estimator)
    together: dict[object, list[int]] = {}
    for label in varying.tolist():
        key = np.isnan(Y[:, label]).tobytes() if jointly else label
        together.setdefault(key, []).append(label)
    sets = []
    for labels in together.values():
        known = ~np.isnan(Y[:, labels[0]])
        sets.append((np.array(labels), known, Y[known][:, labels].astype(int)))
    return sets


def _proba(classifier: Any, features: np.ndarray, n_labels: int) -> np.ndarray:
    """P(1), `[B, n_labels]`, from whichever form the classifier answers in."""
    if isinstance(classifier, Trees):
        answer = classifier.mean(features)
    elif hasattr(classifier, "predict_proba"):
        answer = classifier.predict_proba(features)
        if isinstance(answer, list):
            answer = np.stack(answer, axis=1)
    elif hasattr(classifier, "decision_function"):
        answer = sigmoid(classifier.decision_function(features))
    else:
        answer = classifier.predict(features)
    return answer.reshape(len(features), n_labels, -1)[:, :, -1]

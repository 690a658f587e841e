"""What every estimator here shares: scikit-learn's conventions around a `LinkFitter`."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    MetaEstimatorMixin,
    RegressorMixin,
    clone,
    is_classifier,
    is_regressor,
)
from sklearn.metrics import r2_score
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length, check_random_state, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from emc_gym.chains.fitting import LinkFitter
from emc_gym.chains.inputs import in_fitted_order, read_targets, with_readable_names
from emc_gym.chains.links import Matrix, has_probabilities

SEED_LIMIT = 2**31

_COUNT = [Interval(Integral, 1, None, closed="left")]
# Whether X may hold NaN is for the base model to say.
_X_CHECKS: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
_FITTED_ATTRIBUTES = ("n_features_in_", "n_outputs_", "label_names_", "classes_", "_single", "_seed")
_MIN_ROWS_FOR_R2 = 2

with_probabilities = available_if(lambda self: has_probabilities(self.estimator))


class LinkedEstimator(MetaEstimatorMixin, BaseEstimator, ABC):
    """Copies of one base model, linked through their labels.

    Saved files hold the classifiers by module, class and attribute name, so none of these may be renamed.
    """

    estimator: Any
    random_state: Any
    structure: Any
    _single: bool  # Whether the fitted y was 1-D.

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    __metadata_request__score: ClassVar = {"sample_weight": True}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit"])],
        "order": ["array-like", range, StrOptions({"random", "dependence", "predictability", "search"}), None],
        "structure": [StrOptions({"full", "none", "tree"}), Interval(Integral, 0, None, closed="left")],
        "inference": [StrOptions({"auto", "greedy", "beam", "exact", "monte-carlo"})],
        "scoring": [str, callable, None],
        "dynamic": ["boolean"],
        "cv": ["cv_object"],
        "random_state": ["random_state"],
        "beam_width": _COUNT,
        "n_paths": _COUNT,
        "n_orders": _COUNT,
        "n_chains": _COUNT,
        "n_sweeps": _COUNT,
    }

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to `X [N, M]` and `y [N, L]`, in which NaN means unknown. A 1-D `y` is a single ordinary target.

        `sample_weight` and `groups` reach every inner fold, and every link (`groups` if its `fit` takes them).
        """
        self._validate_params()
        self._fitted = False  # A fit that fails must not leave parts of the previous one in use.
        self._check_base_model()
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X = validate_data(self, with_readable_names(X), dtype=(np.float64, np.float32), **_X_CHECKS)
        Y = self._learn_targets(y)
        check_consistent_length(X, Y, groups)

        metadata = {}
        if groups is not None:
            metadata["groups"] = np.asarray(groups)
        if sample_weight is not None:
            metadata["sample_weight"] = _check_sample_weight(sample_weight, X, ensure_non_negative=True)
        self._seed = 0 if self.random_state is None else check_random_state(self.random_state).randint(SEED_LIMIT)
        fitter = LinkFitter(self._seeded_base_model(), X, Y, is_classifier(self), metadata)

        learnable = fitter.known.any(axis=0)
        if not learnable.all():
            name = self.label_names_[learnable.argmin()]
            raise ValueError(f"Column {name!r} of Y has no known value with a weight above zero.")
        self._fit(fitter)
        self._fitted = True
        return self

    @abstractmethod
    def _fit(self, fitter: LinkFitter) -> None: ...

    @abstractmethod
    def _encode_targets(self, Y: np.ndarray) -> np.ndarray:
        """`Y [N, L]` as checked numbers."""

    def _check_base_model(self) -> None:
        # Its tags come first, since a stacking model shows no `predict` until it is fitted.
        if is_classifier(self.estimator) or is_regressor(self.estimator):
            suitable = is_classifier(self.estimator) == is_classifier(self)
        else:
            suitable = hasattr(self.estimator, "predict")
        if not suitable:
            kind = "classifier" if is_classifier(self) else "regressor"
            raise ValueError(f"{type(self).__name__} needs a {kind} as its estimator; got {self.estimator!r}.")

    def _seeded_base_model(self) -> Any:
        """A clone of the base model. If this estimator has a seed, it goes to every part that has none."""
        estimator = clone(self.estimator)
        if self.random_state is not None:
            unset = [name for name, value in estimator.get_params().items() if value is None]
            estimator.set_params(**{name: self._seed for name in unset if name.endswith("random_state")})
        return estimator

    def _learn_targets(self, y: Any) -> np.ndarray:
        """Remember the shape, names and classes of `y`, and return it as numbers, `[N, L]`."""
        Y, names = read_targets(y)
        self._single = Y.ndim == 1
        self.n_outputs_ = 1 if self._single else Y.shape[1]
        self.label_names_ = list(range(self.n_outputs_)) if names is None else names
        if self._single:
            assert_all_finite(Y, input_name="y")
        self._learn_classes(Y)
        return self._encode_targets(Y.reshape(len(Y), -1))

    def _learn_classes(self, Y: np.ndarray) -> None:
        """Only a classifier has any."""

    def _copy_fitted_attributes(self, inner: "LinkedEstimator") -> None:
        """Tell an inner estimator what `fit` has learnt of the data, so that it need not check the data again."""
        for name in _FITTED_ATTRIBUTES:
            if hasattr(self, name):
                setattr(inner, name, getattr(self, name))
        inner._fitted = True

    def _check_features(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, with_readable_names(X), reset=False, dtype=np.float64, **_X_CHECKS)

    def _check_targets(self, y: Any) -> np.ndarray:
        """A `y` that is given after `fit`, as numbers `[N, L]` in the fitted order."""
        Y, names = read_targets(y)
        return self._encode_targets(in_fitted_order(Y.reshape(len(Y), -1), names, self.label_names_))

    def _scoring_inputs(self, predicted: np.ndarray, y: Any, sample_weight: Any) -> tuple[np.ndarray, ...]:
        """The true values `[N, L]`, which of them count `[N, L]`, and the weights `[N]`."""
        Y = self._check_targets(y)
        check_consistent_length(predicted, Y)
        weights = _check_sample_weight(sample_weight, Y, dtype=np.float64, ensure_non_negative=True)
        known = ~np.isnan(Y) & (weights > 0)[:, None]
        if not known.any():
            raise ValueError("Y has no known value with a weight above zero, so there is nothing to score.")
        return Y, known, weights

    def _format_output(self, values: np.ndarray) -> np.ndarray:
        """Values `[..., L]` in the form of the Y that was fitted."""
        return values[..., 0] if self._single else values

    def _max_parents(self) -> int:
        named = {"full": self.n_outputs_, "none": 0, "tree": 1}
        return named.get(self.structure, self.structure)

    def _sampling_rng(self, random_state: Any) -> np.random.Generator:
        seed = self.random_state if random_state is None else random_state
        if isinstance(seed, np.random.RandomState):  # NumPy before 2.2 makes no generator of one.
            seed = seed.randint(SEED_LIMIT)
        return np.random.default_rng(seed)

    def _random_uniforms(self, X: Matrix, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        """Independent uniform numbers, `[L, N, n_samples]`."""
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise ValueError(f"n_samples must be a whole number of at least 1; got {n_samples!r}.")
        return rng.random((self.n_outputs_, X.shape[0], n_samples))

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        base_tags = get_tags(self.estimator).input_tags
        tags.input_tags.sparse = base_tags.sparse
        tags.input_tags.allow_nan = base_tags.allow_nan
        tags.input_tags.positive_only = base_tags.positive_only
        return tags


class LinkedClassifier(ClassifierMixin, LinkedEstimator):
    """The same for binary labels."""

    @abstractmethod
    def _predict(self, X: Matrix) -> np.ndarray: ...

    @abstractmethod
    def _marginals(self, X: Matrix) -> np.ndarray: ...

    def predict(self, X: Any) -> np.ndarray:
        """The predicted label set of each sample, `[N, L]`, in the order of Y's columns."""
        return self._format_output(self._predict(self._check_features(X)))

    @with_probabilities
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each label's marginal probability, `[N, L]`; after a 1-D `Y`, each class's."""
        proba = self._marginals(self._check_features(X))
        if self._single:
            return np.hstack((1 - proba, proba))[:, : len(self.classes_)]
        return proba

    @with_probabilities
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @with_probabilities
    def predict_hamming(self, X: Any) -> np.ndarray:
        """The prediction that is best for Hamming loss: the labels whose marginal is above ½."""
        return self._format_output(self._marginals(self._check_features(X)) > 0.5)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Subset accuracy: the share of rows whose known labels are all right. Rows with none are left out."""
        check_is_fitted(self)
        if self._single:
            return super().score(X, y, sample_weight)
        predicted = self.predict(X)
        Y, known, weights = self._scoring_inputs(predicted, y, sample_weight)
        wrong = ((predicted != Y) & known).any(axis=1)
        return float(np.average(~wrong, weights=weights * known.any(axis=1)))

    def _learn_classes(self, Y: np.ndarray) -> None:
        if not self._single:
            # Of the forms that `classes_` can take, only this array suits both the scorers and `cross_val_predict`.
            self.classes_ = np.tile([0, 1], (self.n_outputs_, 1))
            return
        check_classification_targets(Y)
        self.classes_ = np.unique(Y)
        if len(self.classes_) > 2:
            raise ValueError("Only binary classification is supported. Give Y a column of 0 and 1 for each label.")

    def _encode_targets(self, Y: np.ndarray) -> np.ndarray:
        if self._single:
            unseen = ~np.isin(Y, self.classes_)
            if unseen.any():
                raise ValueError(f"y holds {Y[unseen].item(0)!r}, but the classes are {self.classes_.tolist()}.")
            return self.classes_.searchsorted(Y)
        unknown = Y != Y  # Unlike `np.isnan`, this takes arrays of objects and of text.
        invalid = (Y != 0) & (Y != 1) & ~unknown
        if invalid.any():
            row, label = np.argwhere(invalid)[0]
            raise ValueError(
                f"Column {self.label_names_[label]!r} of Y holds {Y.item(row, label)!r} in row {row}; "
                "a label must be 0, 1 or, if unknown, NaN."
            )
        return Y.astype(float) if Y.dtype == object else Y

    def _format_output(self, values: np.ndarray) -> np.ndarray:
        if self._single:
            return self.classes_[values[..., 0].astype(int)]
        return values.astype(int, order="C")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags


class LinkedRegressor(RegressorMixin, LinkedEstimator):
    """The same for real-valued targets."""

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The mean over the targets of R² on their known values. A target with fewer than two is left out."""
        predicted = self.predict(X)
        predicted = predicted.reshape(len(predicted), -1)
        Y, known, weights = self._scoring_inputs(predicted, y, sample_weight)
        if known.all():
            return float(r2_score(Y, predicted, sample_weight=weights))
        scores = [
            r2_score(Y[rows, target], predicted[rows, target], sample_weight=weights[rows])
            for target, rows in enumerate(known.T)
            if rows.sum() >= _MIN_ROWS_FOR_R2
        ]
        return float(np.mean(scores)) if scores else np.nan

    def _encode_targets(self, Y: np.ndarray) -> np.ndarray:
        return check_array(Y, dtype=float, ensure_all_finite="allow-nan", input_name="Y")

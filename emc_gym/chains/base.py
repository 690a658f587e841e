"""What every estimator here shares: scikit-learn's conventions around a `Trainer`."""

from abc import ABC, abstractmethod
from numbers import Integral
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone, is_classifier, is_regressor
from sklearn.utils import Tags, assert_all_finite, check_array, check_consistent_length, check_random_state, get_tags
from sklearn.utils._param_validation import HasMethods, Interval, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from emc_gym.chains.links import Matrix
from emc_gym.chains.training import Trainer

_COUNT = [Interval(Integral, 1, None, closed="left")]
# Whether X may hold NaN is for the base model to say.
_ANY_X: dict[str, Any] = {"accept_sparse": "csr", "ensure_all_finite": False}
_ANY_Y: dict[str, Any] = _ANY_X | {"ensure_2d": False, "dtype": None}
_LEARNT = {"n_features_in_", "n_outputs_", "label_names_", "classes_", "_single", "_seed"}

Inner = TypeVar("Inner", bound="LinkedEstimator")
with_probabilities = available_if(lambda self: hasattr(self.estimator, "predict_proba"))


class LinkedEstimator(MetaEstimatorMixin, BaseEstimator, ABC):
    """Copies of one base model, linked through their labels."""

    estimator: Any
    random_state: Any
    structure: Any

    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": True}
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "estimator": [HasMethods(["fit", "predict"])],
        "order": ["array-like", range, StrOptions({"random", "dependence", "predictability", "search"}), None],
        "structure": [StrOptions({"full", "none", "tree"}), Interval(Integral, 0, None, closed="left")],
        "inference": [StrOptions({"auto", "greedy", "beam", "exact", "monte-carlo"})],
        "scoring": [str, callable, None],
        "dynamic": ["boolean"],
        "cv": ["cv_object"],
        "random_state": ["random_state"],
    } | dict.fromkeys(["beam_width", "n_paths", "n_orders", "n_chains", "n_sweeps"], _COUNT)

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to `X [N, M]` and `y [N, L]`, in which NaN means unknown. A 1-D `y` is a single ordinary target.

        `sample_weight` and `groups` reach every inner fold, and every link (`groups` if its `fit` takes them).
        """
        self._validate_params()
        self._fitted = False  # A fit that fails must not leave parts of the previous one in use.
        if (is_regressor if is_classifier(self) else is_classifier)(self.estimator):
            kind = "classifier" if is_classifier(self) else "regressor"
            raise ValueError(f"{type(self).__name__} needs a {kind} as its estimator; got {self.estimator!r}.")
        names = getattr(y, "columns", None)
        X, Y = validate_data(self, X, y, validate_separately=(_ANY_X | {"dtype": (np.float64, np.float32)}, _ANY_Y))
        check_consistent_length(X, Y, groups)
        self._single = Y.ndim == 1
        self.n_outputs_ = 1 if self._single else Y.shape[1]
        self.label_names_ = list(range(self.n_outputs_) if names is None else names)
        self._learn_classes(Y)
        Y = self._targets(Y)
        per_row = {} if groups is None else {"groups": np.asarray(groups)}
        if sample_weight is not None:
            per_row["sample_weight"] = _check_sample_weight(sample_weight, X, ensure_non_negative=True)

        self._seed, estimator = 0, clone(self.estimator)
        if self.random_state is not None:
            self._seed = check_random_state(self.random_state).randint(2**31)
            unseeded = [key for key, value in estimator.get_params().items() if value is None]
            estimator.set_params(**{key: self._seed for key in unseeded if key.endswith("random_state")})
        trainer = Trainer(estimator, X, Y, is_classifier(self), per_row)
        for label in np.flatnonzero(np.isnan(Y[trainer.weights > 0]).all(0)):
            raise ValueError(f"Column {self.label_names_[label]!r} of Y has no known value with a weight above zero.")
        self._fit(trainer)
        self._fitted = True
        return self

    @abstractmethod
    def _fit(self, trainer: Trainer) -> None: ...

    def _learn_classes(self, Y: np.ndarray) -> None:
        if self._single:
            assert_all_finite(Y, input_name="y")

    def _targets(self, Y: Any) -> np.ndarray:
        """Y as numbers, `[N, L]`."""
        Y = check_array(Y, ensure_2d=False, dtype=float, ensure_all_finite="allow-nan", input_name="Y")
        return Y.reshape(len(Y), -1)

    def _lend_to(self, inner: Inner) -> Inner:
        """Tell an inner estimator what `fit` has learnt of the data."""
        for name in vars(self).keys() & _LEARNT:
            setattr(inner, name, getattr(self, name))
        inner._fitted = True
        return inner

    def _features(self, X: Any) -> Matrix:
        check_is_fitted(self)
        return validate_data(self, X, reset=False, dtype=np.float64, **_ANY_X)

    def _answer(self, values: np.ndarray) -> np.ndarray:
        """Values `[..., L]` in the form of the Y that was fitted."""
        return values[..., 0] if self._single else values

    def _most_parents(self) -> int:
        return {"full": self.n_outputs_, "none": 0, "tree": 1}.get(self.structure, self.structure)

    def _fresh_luck(self, X: Matrix, n_samples: int, random_state: Any) -> np.ndarray:
        """Independent uniform numbers, `[L, N, n_samples]`."""
        if not isinstance(n_samples, Integral) or n_samples < 1:
            raise ValueError(f"n_samples must be a whole number of at least 1; got {n_samples!r}.")
        rng = np.random.default_rng(self.random_state if random_state is None else random_state)
        return rng.random((self.n_outputs_, X.shape[0], n_samples))

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_fitted", False)

    def __sklearn_tags__(self) -> Tags:
        tags, base = super().__sklearn_tags__(), get_tags(self.estimator).input_tags
        tags.target_tags.multi_output = True
        for name in ("sparse", "allow_nan", "positive_only"):
            setattr(tags.input_tags, name, getattr(base, name))
        return tags


class LinkedClassifier(ClassifierMixin, LinkedEstimator):
    """The same for binary labels."""

    @abstractmethod
    def _predict(self, X: Matrix) -> np.ndarray: ...

    @abstractmethod
    def _marginals(self, X: Matrix) -> np.ndarray: ...

    def predict(self, X: Any) -> np.ndarray:
        """The predicted label set of each sample, `[N, L]`, in the order of Y's columns."""
        return self._answer(self._predict(self._features(X)))

    @with_probabilities
    def predict_proba(self, X: Any) -> np.ndarray:
        """Each label's marginal probability, `[N, L]`; after a 1-D `Y`, each class's."""
        proba = self._marginals(self._features(X))
        return np.hstack((1 - proba, proba))[:, : len(self.classes_)] if self._single else proba

    @with_probabilities
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @with_probabilities
    def predict_hamming(self, X: Any) -> np.ndarray:
        """The prediction that is best for Hamming loss: the labels whose marginal is above ½."""
        return self._answer(self._marginals(self._features(X)) > 0.5)

    def _learn_classes(self, Y: np.ndarray) -> None:
        super()._learn_classes(Y)
        if self._single:
            check_classification_targets(Y)
        # Of the forms that `classes_` can take, only this array suits both the scorers and `cross_val_predict`.
        self.classes_ = np.unique(Y) if self._single else np.tile([0, 1], (self.n_outputs_, 1))
        if self.classes_.shape[-1] > 2:
            raise ValueError("Only binary classification is supported. Give Y a column of 0 and 1 for each label.")

    def _targets(self, Y: Any) -> np.ndarray:
        Y = check_array(Y, input_name="Y", **_ANY_Y)
        Y = Y.toarray() if sparse.issparse(Y) else Y.reshape(len(Y), -1)
        if Y.shape[1] != self.n_outputs_:
            raise ValueError(f"Y has {Y.shape[1]} columns, but {self.n_outputs_} labels were fitted.")
        if self._single:
            Y = np.select([value == Y for value in self.classes_], range(len(self.classes_)), -1)
        for row, label in np.argwhere((Y != 0) & (Y != 1) & (Y == Y))[:1]:
            raise ValueError(
                f"Column {self.label_names_[label]!r} of Y holds {Y.item(row, label)!r} in row {row}; "
                "a label must be 0, 1 or, if unknown, NaN."
            )
        return Y if Y.dtype.kind in "biuf" else Y.astype(float)

    def _answer(self, values: np.ndarray) -> np.ndarray:
        return self.classes_[values[..., 0].astype(int)] if self._single else values.astype(int, order="C")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class, tags.classifier_tags.multi_label = False, True
        return tags

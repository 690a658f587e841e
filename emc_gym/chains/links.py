"""A link: one label's model, over the features and some other labels.

Labels travel as `paths [L, P, W]`: W label vectors for each of P rows of X. P may be 1 if all rows share them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import linear_model as linear
from sklearn.dummy import DummyClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import LinearSVC
from sklearn.utils import assert_all_finite, gen_batches

Matrix = Any  # A NumPy array or a CSR matrix.
Rows = np.ndarray | slice
ALL = slice(None)

_VALUES_PER_BATCH = 2**22  # The most input values that a base model is handed at once.
_MAX_KEY_BITS = 32  # The most parents that fit beside a row number in one 64-bit key.
# Matched exactly, since a subclass may predict in its own way.
_LINEAR = {
    LinearSVC,
    linear.BayesianRidge,
    linear.ElasticNet,
    linear.Lasso,
    linear.LinearRegression,
    linear.LogisticRegression,
    linear.LogisticRegressionCV,
    linear.Ridge,
    linear.RidgeCV,
    linear.RidgeClassifier,
}


class Affine(NamedTuple):
    """A linear model's prediction, margin or log-odds."""

    weights: np.ndarray
    bias: float


def as_affine(model: Any) -> Affine | None:
    """The fitted model as one weighted sum of its raw inputs, if it is one."""
    if isinstance(model, Affine):
        return model
    if type(model) in _LINEAR and getattr(model, "multi_class", None) != "multinomial":
        return Affine(model.coef_.ravel(), np.asarray(model.intercept_).item())
    if type(model) is DummyClassifier and model.n_classes_ == 1:
        return Affine(np.zeros(model.n_features_in_), np.inf if model.classes_[0] else -np.inf)
    if type(model) is Pipeline and len(model) == 2:
        (_, scaler), (_, last) = model.steps
        if type(scaler) is StandardScaler and (inner := as_affine(last)):
            weights = inner.weights / scaler.scale_ if scaler.with_std else inner.weights
            bias = inner.bias - weights @ scaler.mean_ if scaler.with_mean else inner.bias
            return Affine(weights, bias)
    return None


def has_probabilities(classifier: Any) -> bool:
    """Whether an unfitted classifier will have `predict_proba`.

    A `StackingClassifier` without a final estimator shows no way to predict until `fit` gives it a logistic one.
    """
    return hasattr(classifier, "predict_proba") or not hasattr(classifier, "predict")


def join(X: Matrix, labels: np.ndarray) -> Matrix:
    """A link's inputs: X with `labels [k, N]` as further columns."""
    if sparse.issparse(X):
        return sparse.hstack((X, sparse.csr_matrix(labels.T)), format="csr")
    return np.concatenate((X, labels.T), axis=1)


@dataclass(frozen=True, eq=False)
class Link:
    """Predicts `label` from X and its `parents`. Each method answers `[P, W]`, for the `rows` of X."""

    label: int
    parents: np.ndarray
    model: Any

    def predict(self, X: Matrix, paths: np.ndarray) -> np.ndarray:
        """A hard label if the paths are boolean, and otherwise a value."""
        if affine := as_affine(self.model):
            total = self._weighted_sum(affine, X, paths, ALL)
            return total > 0 if paths.dtype == bool else total
        return self.call(self.model.predict, X, paths)

    def log_odds(self, X: Matrix, paths: np.ndarray, rows: Rows = ALL) -> np.ndarray:
        if affine := as_affine(self.model):
            return self._weighted_sum(affine, X, paths, rows)
        proba = self.call(self.model.predict_proba, X, paths, rows)
        with np.errstate(divide="ignore"):
            return np.log(proba[..., 1], dtype=float) - np.log(proba[..., 0], dtype=float)

    def call(self, method: Callable, X: Matrix, paths: np.ndarray, rows: Rows = ALL) -> np.ndarray:
        """Call a method of the model on the inputs of every path."""
        n_parents = len(self.parents)
        rows = np.arange(X.shape[0])[rows]
        shape = (len(rows), paths.shape[2])
        # From here on, `rows` and `labels` have an entry for each path.
        rows = rows.repeat(paths.shape[2])
        labels = np.broadcast_to(paths[self.parents], (n_parents, *shape)).reshape(n_parents, len(rows))

        answer_of_path: Rows = ALL
        fits_in_key = n_parents == 0 or (paths.dtype == bool and n_parents <= _MAX_KEY_BITS)
        if len(rows) > X.shape[0] and fits_in_key:
            # Paths of one row that agree on the parents share one answer.
            keys = (rows << n_parents) + (1 << np.arange(n_parents)) @ labels
            _, distinct, answer_of_path = np.unique(keys, return_index=True, return_inverse=True)
            rows = rows[distinct]
            labels = labels[:, distinct]

        values_per_row = X.size // X.shape[0] + n_parents + 1  # A sparse matrix's size counts its stored values.
        batches = gen_batches(len(rows), 1 + _VALUES_PER_BATCH // values_per_row)
        answers = np.concatenate([method(join(X[rows[batch]], labels[:, batch])) for batch in batches])
        return answers[answer_of_path].reshape(*shape, *answers.shape[1:])

    def _weighted_sum(self, affine: Affine, X: Matrix, paths: np.ndarray, rows: Rows) -> np.ndarray:
        """The fast path: the features' share is the same for all of a row's paths, so it is computed once."""
        with np.errstate(invalid="ignore"):
            from_features = X @ affine.weights[: X.shape[1]]
            if np.isinf(affine.bias):  # A constant label ignores its inputs, which may hold NaN for other links.
                from_features[:] = 0
            elif not np.isfinite(from_features).all():
                assert_all_finite(X, input_name="X")
        from_labels = np.einsum("k,kpw->pw", affine.weights[X.shape[1] :], paths[self.parents], dtype=float)
        return (from_features + affine.bias)[rows, None] + from_labels


Chain = Sequence[Link]
"""Links in which every parent comes before its children."""

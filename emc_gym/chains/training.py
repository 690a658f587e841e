"""Fits links to one table of examples."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import config_context, get_config
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RandomizedSearchCV, check_cv
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import MetadataRouter, get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from emc_gym.chains.links import ALL, Link, Matrix, Rows, as_affine, join

Folds = list[tuple[np.ndarray, np.ndarray]]
Graph = dict[int, np.ndarray]
"""Each label's parents, in the order of the chain."""

NO_PARENTS = np.zeros(0, int)


@dataclass(eq=False)
class Trainer:
    """The examples, and the links fitted to them so far.

    Attributes:
        estimator: Unfitted.
        Y: `[N, L]`, NaN where unknown.
        binary: Whether Y holds classes.
        per_row: `sample_weight` and `groups`, if given.
    """

    estimator: Any
    X: Matrix
    Y: np.ndarray
    binary: bool
    per_row: dict[str, np.ndarray]
    _fitted: dict[tuple[int, frozenset[int]], Link] = field(default_factory=dict, init=False)
    _vetted: bool = field(default=False, init=False)

    @property
    def weights(self) -> np.ndarray:
        return self.per_row.get("sample_weight", np.ones(len(self.Y)))

    @cached_property
    def labels(self) -> np.ndarray:
        """`[L, N]`: what links read as their parents. An unknown label is predicted from the features."""
        labels = self.Y.T.copy()
        for label in np.flatnonzero(np.isnan(labels).any(1)).tolist():
            unknown = np.isnan(labels[label])
            labels[label, unknown] = self.fit(label, self.X).predict(self.X[unknown])
        return labels

    def subset(self, rows: np.ndarray) -> Self:
        per_row = {name: values[rows] for name, values in self.per_row.items()}
        return replace(self, X=self.X[rows], Y=self.Y[rows], per_row=per_row)

    def chain(self, graph: Graph, cv: Any = None) -> list[Link]:
        """Links that read their parents' true values or, with `cv`, their out-of-fold predictions."""
        if cv is None:
            return [self._reused(label, parents) for label, parents in graph.items()]
        read, chain = np.zeros(self.labels.shape), []
        for label, parents in graph.items():
            inputs = join(self.X, read[parents])
            chain.append(Link(label, parents, self.fit(label, inputs)))
            if any(label in others for others in graph.values()):
                read[label] = self.out_of_fold(label, inputs, self.folds(cv, label))
        return chain

    def fit(self, label: int, inputs: Matrix, rows: Rows = ALL) -> Any:
        """A new model of one label, from those `rows` of `inputs` that have a known value and a weight."""
        usable = ~np.isnan(self.Y[:, label]) & (self.weights > 0)
        if not usable.all():
            rows = np.arange(len(usable))[rows][usable[rows]]
        y = self.Y[rows, label].astype(int if self.binary else float)
        if self.binary and (y.all() or not y.any()):  # Most classifiers refuse a single class, or misreport it.
            return DummyClassifier().fit(inputs[:1], [int(y.any())])
        model = deepcopy(self.estimator)
        with config_context(skip_parameter_validation=self._vetted or None, assume_finite=self._vetted or None):
            model.fit(inputs[rows], y, **_route(model, {name: values[rows] for name, values in self.per_row.items()}))
        if not self._vetted and as_affine(model):  # Checking again would take up to a twentieth of a linear fit.
            self._vetted = bool(np.isfinite([self.X.min(), self.X.max()]).all())
        return model

    def out_of_fold(self, label: int, inputs: Matrix, folds: Folds) -> np.ndarray:
        predictions = np.full(len(self.Y), np.nan)
        for train, test in folds:
            predictions[test] = self.fit(label, inputs, train).predict(inputs[test])
        if np.isnan(predictions).any():
            raise ValueError("cv must put every sample in a test fold, as KFold does.")
        return predictions

    def folds(self, cv: Any, label: int | None = None) -> Folds:
        """A number of folds keeps groups whole or, failing groups, stratifies a label that is common enough."""
        groups, y = self.per_row.get("groups"), self.labels[label or 0]
        if isinstance(cv, Integral) and groups is not None:
            cv = GroupKFold(cv)
        elif isinstance(cv, Integral):
            cv = check_cv(cv, y, classifier=self.binary and min((y == 0).sum(), (y == 1).sum()) >= cv)
        return list(cv.split(self.X, y, groups))

    def validation_folds(self, cv: Any, default: int, seed: int) -> Folds:
        """Folds for all labels at once. A number of them is shuffled, since tables are often sorted by label."""
        if cv is None:
            cv = min(default, len(set(self.per_row["groups"]))) if "groups" in self.per_row else default
        if isinstance(cv, Integral) and "groups" not in self.per_row:
            cv = KFold(cv, shuffle=True, random_state=seed)
        return self.folds(cv)

    def _reused(self, label: int, parents: np.ndarray) -> Link:
        key = label, frozenset(parents.tolist())
        if key not in self._fitted:
            self._fitted[key] = Link(label, parents, self.fit(label, join(self.X, self.labels[parents])))
        return self._fitted[key]


def reusable(cv: Any) -> Any:
    """`cv`, with a generator of splits read into a splitter."""
    return cv if cv is None or isinstance(cv, Integral) else check_cv(cv)


def _route(model: Any, per_row: dict[str, np.ndarray], final: bool = True) -> dict[str, np.ndarray]:
    """The arguments of `model.fit`. Weights always reach the final model, which must not ignore them silently."""
    if not per_row:
        return {}
    if get_config()["enable_metadata_routing"] and isinstance(router := get_routing_for_object(model), MetadataRouter):
        taken = router.consumes("fit", per_row)
    elif isinstance(model, Pipeline):
        return {
            f"{step}__{name}": values
            for step, part in model.steps
            if hasattr(part, "fit")
            for name, values in _route(part, per_row, final and part is model[-1]).items()
        }
    else:
        taken = {name for name in per_row if has_fit_parameter(model, name)}
        if isinstance(model, GridSearchCV | RandomizedSearchCV):
            taken |= get_routing_for_object(model.cv).consumes("split", per_row)  # A search over grouped folds.
    return {name: values for name, values in per_row.items() if name in taken or (final and name == "sample_weight")}

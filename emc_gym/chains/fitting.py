"""Fits links to one table of examples."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GroupKFold, KFold, check_cv

from emc_gym.chains.links import ALL, Link, Matrix, Rows, as_affine, join
from emc_gym.chains.routing import Metadata, fit_arguments

Folds = list[tuple[np.ndarray, np.ndarray]]
Graph = dict[int, np.ndarray]
"""Each label's parents, in the order of the chain."""

NO_PARENTS = np.zeros(0, int)


@dataclass(eq=False)
class LinkFitter:
    """The examples, and a cache of the links fitted to them so far.

    Attributes:
        estimator: The base model, unfitted.
        Y: `[N, L]`, NaN where unknown.
        binary: Whether Y holds classes.
    """

    estimator: Any
    X: Matrix
    Y: np.ndarray
    binary: bool
    metadata: Metadata
    _cache: dict[tuple[int, frozenset[int]], Link] = field(default_factory=dict, init=False)
    _skip_checks: bool = field(default=False, init=False)

    @property
    def weights(self) -> np.ndarray:
        return self.metadata.get("sample_weight", np.ones(len(self.Y)))

    @cached_property
    def known(self) -> np.ndarray:
        """`[N, L]`: the values of Y that are known and have a weight."""
        return ~np.isnan(self.Y) & (self.weights > 0)[:, None]

    @cached_property
    def imputed(self) -> np.ndarray:
        """`[L, N]`: what links read as their parents. An unknown label is predicted from the features."""
        labels = self.Y.T.copy()
        for label, unknown in enumerate(np.isnan(labels)):
            if unknown.any():
                labels[label, unknown] = self.fit_model(label, self.X).predict(self.X[unknown])
        return labels

    def subset(self, rows: np.ndarray) -> Self:
        return replace(self, X=self.X[rows], Y=self.Y[rows], metadata=self._metadata_of(rows))

    def fit_links(self, graph: Graph, cv: Any = None) -> list[Link]:
        """Links that read their parents' true values or, with `cv`, their out-of-fold predictions."""
        if cv is None:
            return [self._cached_link(label, parents) for label, parents in graph.items()]
        predicted = np.zeros(self.Y.T.shape)
        links = []
        for label, parents in graph.items():
            inputs = join(self.X, predicted[parents])
            links.append(Link(label, parents, self.fit_model(label, inputs)))
            if any(label in others for others in graph.values()):
                predicted[label] = self.out_of_fold(label, inputs, self.folds(cv, label))
        return links

    def fit_model(self, label: int, inputs: Matrix, rows: Rows = ALL) -> Any:
        """A new model of one label, from those `rows` of `inputs` that have a known value and a weight."""
        known = self.known[:, label]
        if not known.all():
            rows = np.arange(len(known))[rows]
            rows = rows[known[rows]]
        y = self.Y[rows, label].astype(int if self.binary else float)
        if self.binary and (y.all() or not y.any()):  # Most classifiers refuse a single class, or misreport it.
            return DummyClassifier().fit(inputs[:1], [int(y.any())])

        model = deepcopy(self.estimator)
        skip = True if self._skip_checks else None  # None keeps the user's setting.
        with config_context(skip_parameter_validation=skip, assume_finite=skip):
            model.fit(inputs[rows], y, **fit_arguments(model, self._metadata_of(rows)))
        # Checking the same settings and features for every link would take up to a twentieth of a linear fit.
        if not self._skip_checks and as_affine(model):
            self._skip_checks = bool(np.isfinite([self.X.min(), self.X.max()]).all())
        return model

    def out_of_fold(self, label: int, inputs: Matrix, folds: Folds) -> np.ndarray:
        predictions = np.full(len(self.Y), np.nan)
        for train, test in folds:
            predictions[test] = self.fit_model(label, inputs, train).predict(inputs[test])
        if np.isnan(predictions).any():
            raise ValueError("cv must put every sample in a test fold, as KFold does.")
        return predictions

    def folds(self, cv: Any, label: int = 0) -> Folds:
        """A number of folds keeps groups whole or, failing groups, stratifies a label that is common enough."""
        groups = self.metadata.get("groups")
        y = self.imputed[label]
        if isinstance(cv, Integral) and groups is not None:
            cv = GroupKFold(cv)
        elif isinstance(cv, Integral):
            n_rarer_class = min((y == 0).sum(), (y == 1).sum())
            cv = check_cv(cv, y, classifier=self.binary and n_rarer_class >= cv)
        return list(cv.split(self.X, y, groups))

    def validation_folds(self, cv: Any, default: int, seed: int) -> Folds:
        """Folds for all labels at once. A number of them is shuffled, since tables are often sorted by label."""
        groups = self.metadata.get("groups")
        if cv is None:
            cv = default if groups is None else min(default, len(set(groups)))
        if isinstance(cv, Integral) and groups is None:
            cv = KFold(cv, shuffle=True, random_state=seed)
        return self.folds(cv)

    def _metadata_of(self, rows: Rows) -> Metadata:
        return {name: values[rows] for name, values in self.metadata.items()}

    def _cached_link(self, label: int, parents: np.ndarray) -> Link:
        key = (label, frozenset(parents.tolist()))
        if key not in self._cache:
            inputs = join(self.X, self.imputed[parents])
            self._cache[key] = Link(label, parents, self.fit_model(label, inputs))
        return self._cache[key]


def reusable_cv(cv: Any) -> Any:
    """`cv`, with a generator of splits read into a splitter."""
    if cv is None or isinstance(cv, Integral):
        return cv
    return check_cv(cv)

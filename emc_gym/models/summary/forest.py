"""Extremely randomised trees over all steps at once, each grown without some of the folds."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.jobs import each
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.member import CrossFitted, Examples, Member, Rows
from emc_gym.models.summary.trees import FlatTree, Trees
from emc_gym.saving.fields import Positive, Shares, require, require_shape

_LEFT_OUT = 3  # A tree does without one fold in this many.
_FEATURE_SHARE = 0.15
_MAX_DEPTH = 26


class Effort(NamedTuple):
    """
    Attributes:
        rows: The most that a tree learns from.
        features: The fewest that a split tries.
        leaf: The fewest rows in a leaf.
    """

    trees: int
    rows: int
    features: int
    leaf: int


@dataclass(frozen=True, eq=False)
class ForestMember(Member):
    """The log-odds of the trees' mean, beyond those of the `base_rates`.

    Attributes:
        trees: A leaf holds each label's mean; if some were unknown, then also the share that is known.
        floor: The least distance of a probability from 0 and 1.
        prior_weight: Of the base rate, beside that known share.
    """

    trees: Trees
    base_rates: Shares
    floor: Positive = 0.005
    prior_weight: Positive = 0.01

    def score(self, rows: Rows, start: int, out: np.ndarray) -> None:
        sums = np.zeros((len(rows.owner), self.trees.values.shape[1]))
        self.trees.add_to(sums, rows.features)
        _log_odds_of_mean(sums, *self._arguments, out)

    def check_fits(self, features: RunningFeatures, n_labels: int) -> None:
        values = self.trees.values
        require_shape(self.base_rates, n_labels)
        require(values.shape[1] in (n_labels, 2 * n_labels), "a tree's leaves do not fit the labels")
        require(((values >= 0) & (values <= 1)).all() and self.floor < 0.5, "a tree's leaf is no probability")
        self.trees.check_fits(features.size, values.shape[1])

    @cached_property
    def _arguments(self) -> tuple[object, ...]:
        return len(self.trees.roots), self.base_rates.astype(float), float(self.floor), float(self.prior_weight)


@kernel
def _log_odds_of_mean(
    sums: np.ndarray, n_trees: int, base_rates: np.ndarray, floor: float, prior_weight: float, out: np.ndarray
) -> None:
    n_labels = len(base_rates)
    for r in range(len(sums)):
        for label in range(n_labels):
            base = base_rates[label]
            proba = sums[r, label] / n_trees
            if sums.shape[1] > n_labels:
                proba = (proba + prior_weight * base) / (sums[r, n_labels + label] / n_trees + prior_weight)
            proba = floor + (1 - 2 * floor) * proba
            out[0, r, label] = math.log(proba / (1 - proba) * (1 - base) / base)


def cross_fit_forest(
    examples: Examples, table: np.ndarray, columns: np.ndarray, effort: Effort, seed: int
) -> CrossFitted:
    """Grow trees on these `columns` of the features `table [N, K, F]`, each on a sample of its rows.

    The forest of a fold is the trees that did without it. They did without different others, so together they
    have seen every other fold.
    """
    Y = examples.data.Y
    unknown = np.isnan(Y)
    everywhere = examples.base_rates(without=np.zeros(len(Y), bool))
    targets = np.where(unknown, everywhere, Y)
    # With unknown labels a leaf also holds the share that is known, so that the others do not dilute it.
    averaged = np.hstack((np.nan_to_num(Y), ~unknown)) if unknown.any() else None
    view = table.take(columns, axis=2).reshape(-1, len(columns))
    series_of_row = np.arange(len(Y)).repeat(table.shape[1])

    # Each run of trees divides the folds among its own, so every fold is left out equally often.
    rng = np.random.default_rng(seed)
    run = min(_LEFT_OUT, examples.n_folds)
    runs = [rng.permutation(examples.n_folds) % run == np.arange(run)[:, None] for _ in range(effort.trees // run)]
    left_out = np.concatenate(runs)

    def grow(number: int) -> FlatTree:
        rng = np.random.default_rng([seed, number])
        rows = np.flatnonzero(~left_out[number][examples.fold[series_of_row]])
        rows = rng.choice(rows, min(effort.rows, len(rows)), replace=False)
        series = series_of_row[rows]
        tree = _grow(view[rows], targets[series], None if averaged is None else averaged[series], effort, rng)
        return tree._replace(feature=columns[tree.feature])

    trees = Trees.of(each(grow, range(len(left_out))))
    by_fold: list[Member] = [
        ForestMember(trees.subset(left_out[:, k]), examples.base_rates(without=examples.fold == k))
        for k in range(examples.n_folds)
    ]
    return CrossFitted(ForestMember(trees, everywhere), by_fold)


def _grow(
    features: np.ndarray, targets: np.ndarray, averaged: np.ndarray | None, effort: Effort, rng: np.random.Generator
) -> FlatTree:
    """A tree that splits on `targets`. Its leaves hold their means, or those of `averaged`."""
    from sklearn import config_context  # Only training needs scikit-learn's trees.
    from sklearn.tree import ExtraTreeRegressor

    n_features = features.shape[1]
    tried = min(max(round(_FEATURE_SHARE * n_features), effort.features), n_features)
    model = ExtraTreeRegressor(
        max_depth=_MAX_DEPTH, min_samples_leaf=effort.leaf, max_features=tried, random_state=rng.integers(2**31)
    )
    with config_context(skip_parameter_validation=True):
        model.fit(features, targets, check_input=False)
    tree = model.tree_
    if averaged is None:
        return FlatTree.of(tree, tree.value[tree.children_left < 0, :, 0].clip(0, 1))
    leaf = model.apply(features, check_input=False)
    order = leaf.argsort()
    _, starts, sizes = np.unique(leaf[order], return_index=True, return_counts=True)
    return FlatTree.of(tree, np.add.reduceat(averaged[order], starts) / sizes[:, None])

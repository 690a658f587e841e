"""Extremely randomised trees over all checkpoints at once, each grown without one fold."""

from dataclasses import dataclass

import numpy as np

from emc_gym.logistic import log_odds
from emc_gym.models.summary.examples import Examples
from emc_gym.models.summary.trees import FlatTree, Trees
from emc_gym.saving.fields import Positive, Shares

# A fold's own scores come from more trees than it adds to the forest. Noisier scores than the forest's
# would reach a stopping rule's levels sooner, and the rule would then overspend its budget on new series.
_GROWN_PER_FOLD = 120
_KEPT_PER_FOLD = 30
_TREE_SETTINGS = {"max_features": 0.3, "min_samples_leaf": 2, "max_depth": 22}


@dataclass(frozen=True, eq=False)
class FoldForest:
    """Features `[B, F]` to log-odds `[B, L]`.

    Attributes:
        trees: A leaf holds each label's mean; if some were unknown, then also the share that is known.
        floor: The least distance of a probability from 0 and 1.
        prior_weight: Of the base rate, beside that known share.
    """

    trees: Trees
    base_rates: Shares
    floor: Positive = 0.005
    prior_weight: Positive = 0.01

    def __call__(self, features: np.ndarray) -> np.ndarray:
        proba = self.trees(features)
        if proba.shape[1] > len(self.base_rates):
            positive, known = np.hsplit(proba, 2)
            proba = (positive + self.prior_weight * self.base_rates) / (known + self.prior_weight)
        return log_odds(proba, self.floor)


def cross_fit_forest(examples: Examples, per_tree: int, rng: np.random.Generator) -> tuple[FoldForest, np.ndarray]:
    """The forest, and its out-of-fold log-odds `[N, K, L]`. A tree learns from a random `per_tree` examples."""
    Y = examples.Y
    unknown = np.isnan(Y)
    targets = np.where(unknown, examples.base_rates, Y)
    # With unknown labels a leaf also holds the share that is known, so that the others do not dilute it.
    averaged = np.hstack((np.nan_to_num(Y), ~unknown)) if unknown.any() else Y

    kept = []
    scores = np.zeros((*examples.reached.shape, Y.shape[1]), np.float32)
    for k in range(examples.n_folds):
        in_fold = (examples.fold == k)[:, None]
        candidates = np.argwhere(examples.reached & ~in_fold)
        grown = []
        for _ in range(_GROWN_PER_FOLD):
            series, slots = rng.choice(candidates, min(per_tree, len(candidates)), replace=False).T
            grown.append(_grow(examples.features[series, slots], targets[series], averaged[series], rng))
        held_out = examples.reached & in_fold
        scores[held_out] = FoldForest(Trees.of(grown), examples.base_rates)(examples.features[held_out])
        kept += grown[:_KEPT_PER_FOLD]
    return FoldForest(Trees.of(kept), examples.base_rates), scores


def _grow(features: np.ndarray, targets: np.ndarray, averaged: np.ndarray, rng: np.random.Generator) -> FlatTree:
    """A tree that splits on `targets`, and whose leaves hold the means of `averaged`."""
    from sklearn import config_context  # Only training needs scikit-learn's trees.
    from sklearn.tree import ExtraTreeRegressor

    model = ExtraTreeRegressor(**_TREE_SETTINGS, random_state=rng.integers(2**31))
    with config_context(skip_parameter_validation=True):
        model.fit(features, targets, check_input=False)
    leaf = model.apply(features, check_input=False)
    order = leaf.argsort()
    _, starts, sizes = np.unique(leaf[order], return_index=True, return_counts=True)
    return FlatTree.of(model.tree_, np.add.reduceat(averaged[order], starts) / sizes[:, None])

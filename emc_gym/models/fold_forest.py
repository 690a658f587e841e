"""Extremely randomised trees over all checkpoints at once, each grown without one fold."""

from typing import Any

import numpy as np
from sklearn.tree import ExtraTreeRegressor

from emc_gym.models.blend import log_odds
from emc_gym.models.trees import Trees
from emc_gym.storage import storable

_TREES, _FEATURE_SHARE, _LEAF = 240, 0.3, 2
_FLOOR = 0.005
_PRIOR_WEIGHT = 0.01


@storable("fold-forest")
class FoldForest:
    """Every reached checkpoint of every series is an example; a tree learns from a random `rows` of them.

    Args:
        table: `[N, T, F]`.
        reached: `[N, T]`.
    """

    def __init__(
        self,
        table: np.ndarray,
        reached: np.ndarray,
        Y: np.ndarray,
        base_rates: np.ndarray,
        fold: np.ndarray,
        rows: int,
        rng: np.random.Generator,
    ) -> None:
        self.base_rates, self.per_fold = base_rates, _TREES // (fold.max() + 1)
        filled = np.where(np.isnan(Y), base_rates, Y)
        # With unknown labels a leaf also holds the share that is known, so that the others do not dilute it.
        averaged = np.hstack((np.nan_to_num(Y), ~np.isnan(Y))) if np.isnan(Y).any() else Y

        def grow(examples: np.ndarray) -> tuple[Any, np.ndarray]:
            series, slots = rng.choice(examples, min(rows, len(examples)), replace=False).T
            features = table[series, slots]
            model = ExtraTreeRegressor(
                max_features=_FEATURE_SHARE, min_samples_leaf=_LEAF, random_state=rng.integers(2**31)
            )
            leaf = model.fit(features, filled[series], check_input=False).apply(features, check_input=False)
            order = leaf.argsort()
            _, starts, sizes = np.unique(leaf[order], return_index=True, return_counts=True)
            return model.tree_, np.add.reduceat(averaged[series[order]], starts) / sizes[:, None]

        examples = (np.argwhere(reached & (fold != k)[:, None]) for k in range(fold.max() + 1))
        self.trees = Trees(grow(part) for part in examples for _ in range(self.per_fold))

    def __call__(self, features: np.ndarray, fold: int | None = None) -> np.ndarray:
        """Log-odds `[B, L]` from all trees, or from those that never saw `fold`."""
        trees = slice(None) if fold is None else slice(fold * self.per_fold, (fold + 1) * self.per_fold)
        proba, n_labels = self.trees(features, trees), len(self.base_rates)
        if proba.shape[1] > n_labels:
            proba = (proba[:, :n_labels] + _PRIOR_WEIGHT * self.base_rates) / (proba[:, n_labels:] + _PRIOR_WEIGHT)
        return log_odds(proba, _FLOOR)

    def out_of_fold(self, table: np.ndarray, fold: np.ndarray) -> np.ndarray:
        """`[N, T, L]`."""
        scores = np.empty((*table.shape[:2], len(self.base_rates)), np.float32)
        for k in range(fold.max() + 1):
            scores[fold == k] = self(np.concatenate(table[fold == k]), k).reshape(-1, *scores.shape[1:])
        return scores

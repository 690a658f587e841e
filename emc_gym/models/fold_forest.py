"""Extremely randomised trees over all checkpoints at once, each grown without one fold."""

from dataclasses import dataclass

import numpy as np
from sklearn import config_context

from emc_gym.models.blend import log_odds
from emc_gym.models.trees import Trees, flattened
from emc_gym.storage import storable

# A fold's own scores come from more trees than it adds to the forest. Noisier scores than the forest's
# would reach a stopping rule's levels sooner, and the rule would then overspend its budget on new series.
_GROWN, _KEPT = 120, 30
_SHAPE = {"max_features": 0.3, "min_samples_leaf": 2, "max_depth": 22}
_FLOOR, _PRIOR_WEIGHT = 0.005, 0.01


@storable("fold-forest")
@dataclass(frozen=True, eq=False)
class FoldForest:
    """Features `[B, F]` to log-odds `[B, L]`."""

    trees: Trees
    base_rates: np.ndarray

    def __call__(self, features: np.ndarray) -> np.ndarray:
        proba, n_labels = self.trees(features), len(self.base_rates)
        if proba.shape[1] > n_labels:
            proba = (proba[:, :n_labels] + _PRIOR_WEIGHT * self.base_rates) / (proba[:, n_labels:] + _PRIOR_WEIGHT)
        return log_odds(proba, _FLOOR)


@config_context(skip_parameter_validation=True)
def cross_fit_forest(
    table: np.ndarray,
    reached: np.ndarray,
    Y: np.ndarray,
    base_rates: np.ndarray,
    fold: np.ndarray,
    rows: int,
    rng: np.random.Generator,
) -> tuple[FoldForest, np.ndarray]:
    """The forest, and its out-of-fold log-odds `[N, T, L]`.

    Each `reached [N, T]` row of `table [N, T, F]` is an example, and a tree learns from a random `rows` of them.
    """
    from sklearn.tree import ExtraTreeRegressor  # Only training needs it.

    filled = np.where(np.isnan(Y), base_rates, Y)
    # With unknown labels a leaf also holds the share that is known, so that the others do not dilute it.
    averaged = np.hstack((np.nan_to_num(Y), ~np.isnan(Y))) if np.isnan(Y).any() else Y

    def grow(examples: np.ndarray) -> tuple[np.ndarray, ...]:
        series, slots = rng.choice(examples, min(rows, len(examples)), replace=False).T
        features, seed = table[series, slots], rng.integers(2**31)
        model = ExtraTreeRegressor(**_SHAPE, random_state=seed)
        leaf = model.fit(features, filled[series], check_input=False).apply(features, check_input=False)
        order = leaf.argsort()
        _, starts, sizes = np.unique(leaf[order], return_index=True, return_counts=True)
        return flattened(model.tree_, np.add.reduceat(averaged[series[order]], starts) / sizes[:, None])

    kept, scores = [], np.zeros((*reached.shape, Y.shape[1]), np.float32)
    for k in range(fold.max() + 1):
        examples, held_out = (reached & side[:, None] for side in (fold != k, fold == k))
        grown = list(map(grow, [np.argwhere(examples)] * _GROWN))
        scores[held_out] = FoldForest(Trees(grown), base_rates)(table[held_out])
        kept += grown[:_KEPT]
    return FoldForest(Trees(kept), base_rates), scores

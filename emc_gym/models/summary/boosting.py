"""Gradient-boosted trees over all steps at once. LightGBM grows them, and they are kept as arrays."""

from dataclasses import dataclass
from itertools import product
from types import SimpleNamespace
from typing import Any

import numpy as np

from emc_gym.jobs import each
from emc_gym.logistic import log_odds
from emc_gym.models.summary.features import RunningFeatures
from emc_gym.models.summary.member import CrossFitted, Examples, Member, Rows
from emc_gym.models.summary.trees import FlatTree, Trees
from emc_gym.progress import Progress, counted

_MAX_ROUNDS = 300
_PATIENCE = 10
_SERIES_IN_A_LEAF = 4
_BINNING_ROWS = 10_000
_SETTINGS = {
    "objective": "binary",
    "learning_rate": 0.14,
    "num_leaves": 15,
    "max_depth": 7,
    "feature_fraction": 0.15,
    "extra_trees": True,
    "lambda_l2": 10,
    "max_bin": 63,
    "use_missing": False,
    "feature_pre_filter": False,
    "force_col_wise": True,  # Its own choice goes by a timing, and changes the rounding.
    "num_threads": 1,
    "verbose": -1,
}
_NO_TREE = FlatTree(np.zeros(1, int), np.full(1, np.inf, np.float32), np.zeros(1, int), np.zeros((1, 1), np.float32))


@dataclass(frozen=True, eq=False)
class BoostedMember(Member):
    """The sum of `trees`, each of which scores one label."""

    trees: Trees

    def score(self, rows: Rows, start: int, out: np.ndarray) -> None:
        self.trees.add_to(out[0], rows.features)

    def check_fits(self, features: RunningFeatures, n_labels: int) -> None:
        self.trees.check_fits(features.size, n_labels)


def cross_fit_boosting(
    examples: Examples,
    table: np.ndarray,
    n_parts: int,
    seed: int,
    progress: Progress,
    rounds: int | None = None,
    **changes: Any,
) -> CrossFitted:
    """The mean of `n_parts` models of the features `table [N, K, F]`. Each stops early on the folds that it lacks.

    Args:
        rounds: If given, each grows that many trees and does not stop early.
        changes: To LightGBM's settings.
    """
    import lightgbm  # Only training needs it.

    Y = examples.data.Y
    per_series = table.shape[1]
    n_parts = min(n_parts, examples.n_folds)
    part = examples.fold % n_parts
    # Rows of one series are nearly copies, so a leaf needs those of a few.
    settings = _SETTINGS | {"min_data_in_leaf": _SERIES_IN_A_LEAF * per_series, "seed": seed} | changes
    binning = settings | {"bin_construct_sample_cnt": _BINNING_ROWS}
    binned = lightgbm.Dataset(table.reshape(-1, table.shape[2]), params=binning).construct()

    def rows_of(series: np.ndarray, label: int, start: float) -> Any:
        rows = binned.subset(np.flatnonzero(series.repeat(per_series)).tolist()).construct()
        rows.set_label(Y[series, label].repeat(per_series))
        return rows.set_init_score(np.full(rows.num_data(), start))

    def boost(task: tuple[int, int]) -> list[FlatTree]:
        held_out, label = task
        known = ~np.isnan(Y[:, label])
        training = known & (part != held_out)
        checking = known & (part == held_out)
        if len(np.unique(Y[training, label])) < 2 or not checking.any():
            return [_NO_TREE]
        start = float(log_odds(examples.base_rates(without=~training))[label])
        booster = lightgbm.train(
            binning | {"seed": seed + held_out},
            rows_of(training, label, start),
            rounds or _MAX_ROUNDS,
            valid_sets=[] if rounds else [rows_of(checking, label, start)],
            callbacks=[] if rounds else [lightgbm.early_stopping(_PATIENCE, verbose=False)],
            keep_training_booster=True,
        )
        return [_flattened(tree["tree_structure"]) for tree in booster.dump_model()["tree_info"]] or [_NO_TREE]

    tasks = list(product(range(n_parts), range(Y.shape[1])))
    grown = each(counted(boost, len(tasks), progress), tasks)
    tree_part, tree_label = np.repeat(tasks, [len(trees) for trees in grown], axis=0).T
    flat = [tree for trees in grown for tree in trees]
    single = Trees.of(flat, tree_label)
    by_part = [BoostedMember(single.subset(tree_part == k)) for k in range(n_parts)]
    mean = Trees.of((tree._replace(values=tree.values / n_parts) for tree in flat), tree_label)
    return CrossFitted(BoostedMember(mean), [by_part[k % n_parts] for k in range(examples.n_folds)])


def _flattened(root: dict[str, Any]) -> FlatTree:
    """From LightGBM's nested dicts. In breadth-first order siblings are neighbours."""
    nodes = [root]
    left = []
    for node in nodes:
        left.append(len(nodes) if "left_child" in node else -1)
        if "left_child" in node:
            nodes += node["left_child"], node["right_child"]
    tree = SimpleNamespace(
        children_left=np.array(left),
        children_right=np.array(left) + 1,
        feature=np.array([node.get("split_feature", 0) for node in nodes]),
        threshold=np.array([node.get("threshold", 0.0) for node in nodes], float),
    )
    return FlatTree.of(tree, np.array([[node["leaf_value"]] for node in nodes if "leaf_value" in node]))

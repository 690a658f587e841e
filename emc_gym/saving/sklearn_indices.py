"""Checks the indices inside a loaded scikit-learn estimator, which its compiled code follows without looking."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.neighbors import BallTree, KDTree
from sklearn.tree._tree import TREE_LEAF, Tree

from emc_gym.saving.fields import require


def check_indices(value: Any, n_features: float = np.inf) -> None:
    """`n_features` is the width of the rows that the enclosing estimator lets through."""
    if isinstance(value, Tree):
        _check_tree(value, n_features)
    elif isinstance(value, TreePredictor):
        _check_boosted_tree(value, n_features)
    elif isinstance(value, BallTree | KDTree):
        _check_neighbours(value)
    else:
        own_width = getattr(value, "__dict__", {}).get("n_features_in_", n_features)
        if isinstance(value, np.ndarray) and value.dtype == object:
            # Gradient boosting keeps its trees so, and hands them its rows without their own check.
            for member in value.flat:
                require(getattr(member, "n_features_in_", n_features) <= n_features, "a tree reads too many columns")
        for part in _parts(value):
            check_indices(part, own_width)


def _parts(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    if isinstance(value, list | tuple):
        return value
    if isinstance(value, np.ndarray):
        return value.flat if value.dtype == object else ()
    return () if callable(value) else getattr(value, "__dict__", {}).values()


def _check_nodes(inner: np.ndarray, left: np.ndarray, right: np.ndarray, feature: np.ndarray, width: float) -> None:
    node = np.flatnonzero(inner)
    require(len(inner), "a tree is empty")
    for child in (left[inner], right[inner]):
        require(((child > node) & (child < len(inner))).all(), "a tree's node points backwards or out of range")
    require(((feature[inner] >= 0) & (feature[inner] < width)).all(), "a tree reads a column that is not there")


def _check_tree(tree: Any, n_features: float) -> None:
    require(0 < tree.node_count <= tree.capacity, "a tree has more nodes than it holds")
    inner = tree.children_left != TREE_LEAF
    _check_nodes(inner, tree.children_left, tree.children_right, tree.feature, min(n_features, tree.n_features))


def _check_boosted_tree(tree: Any, n_features: float) -> None:
    nodes = tree.nodes
    _check_nodes(nodes["is_leaf"] == 0, nodes["left"], nodes["right"], nodes["feature_idx"], n_features)
    categorical = nodes[nodes["is_categorical"] != 0]
    require((categorical["bitset_idx"] < len(tree.raw_left_cat_bitsets)).all(), "a tree's category is out of range")


def _check_neighbours(tree: Any) -> None:
    points, order, nodes, bounds = tree.get_arrays()
    require(np.array_equal(np.sort(order), np.arange(len(points))), "a neighbour's index is out of range")
    require(((nodes["idx_start"] >= 0) & (nodes["idx_end"] <= len(points))).all(), "a neighbour is out of range")
    last_child = 2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2
    require((last_child < len(nodes)).all(), "a tree's node points out of range")
    require(bounds.shape[1:] == (len(nodes), points.shape[1]), "a tree's bounds have the wrong shape")

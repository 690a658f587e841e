"""Fitted scikit-learn trees as a few flat arrays: small to store, and quick on a single row."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np

from emc_gym.storage import storable

_ROWS_AT_ONCE, _DESCENTS_AT_ONCE = 512, 1 << 14  # These keep the rows and the trees at work in the CPU's cache.
_FIRST_LEVELS, _LATER_LEVELS = 12, 5  # Between checks for the descents that have reached a leaf.


@storable("trees")
class Trees:
    """The mean of trees with a vector in each leaf.

    Args:
        trees: Each as `flattened` gives it.

    Attributes:
        jump: From a node to its left child, which the right child follows. 0 in a leaf.
    """

    transient = ("_tables",)

    def __init__(self, trees: Iterable[tuple[np.ndarray, ...]]) -> None:
        features, thresholds, jumps, values = zip(*trees, strict=True)
        self.roots = np.cumsum([0, *map(len, jumps)])[:-1]
        self.feature, self.threshold = _compact(np.concatenate(features)), np.concatenate(thresholds)
        self.jump = _compact(np.concatenate(jumps))

        leaves = np.ascontiguousarray(np.concatenate(values))
        distinct, which = np.unique(leaves.view(f"V{4 * leaves.shape[1]}")[:, 0], return_inverse=True)
        self.values = distinct.view(np.float32).reshape(len(distinct), -1)
        self.value_row = np.zeros(len(self.jump), _compact(which).dtype)
        self.value_row[self.jump == 0] = which

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """`[B, L]` for finite float32 `features [B, F]`."""
        sums = np.zeros((len(features), self.values.shape[1]))
        for start in range(0, len(features), _ROWS_AT_ONCE):
            rows = np.ascontiguousarray(features[start : start + _ROWS_AT_ONCE])
            count = _DESCENTS_AT_ONCE // len(rows)
            for first in range(0, len(self.roots), count):
                leaves = self._leaves(rows, self.roots[first : first + count])
                sums[start : start + len(rows)] += self.values.take(self.value_row.take(leaves), axis=0).sum(0, float)
        return sums / len(self.roots)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Each node's feature and left child, in the integer type that `take` needs no cast for."""
        return self.feature.astype(np.intp), np.arange(len(self.jump)) + self.jump

    def _leaves(self, features: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """`[trees, B]`."""
        feature_of, left_of = (table.take for table in self._tables)
        value_of, threshold_of = features.ravel().take, self.threshold.take
        node = roots.repeat(len(features))
        leaves, place, levels = node.copy(), np.arange(len(node)), _FIRST_LEVELS
        row = place % len(features) * features.shape[1]
        while len(node):
            for _ in range(levels):
                column = feature_of(node) if len(features) == 1 else feature_of(node) + row
                node = left_of(node) + (value_of(column) > threshold_of(node))
            leaves[place], levels = node, _LATER_LEVELS
            inner = (left_of(node) != node).nonzero()[0]
            node, row, place = node.take(inner), row.take(inner), place.take(inner)
        return leaves.reshape(len(roots), -1)


def flattened(tree: Any, leaf_values: np.ndarray) -> tuple[np.ndarray, ...]:
    """The features, thresholds, jumps and leaf values of a scikit-learn `tree_`, with siblings as neighbours.

    `leaf_values` is `[leaves, L]`, in the tree's own order.
    """
    inner = tree.children_left >= 0
    order = np.append(0, np.column_stack((tree.children_left, tree.children_right))[inner])
    threshold = tree.threshold.astype(np.float32)
    # Rounded down, a threshold splits float32 inputs as the original does. A leaf's sends everything to itself.
    threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
    threshold[~inner] = np.inf
    jump = ((2 * inner.cumsum() - 1)[order] - np.arange(len(order))) * inner[order]
    values = leaf_values.astype(np.float32)[((~inner).cumsum() - 1)[order[~inner[order]]]]
    return (tree.feature * inner)[order], threshold[order], jump, values


def _compact(indices: np.ndarray) -> np.ndarray:
    return indices.astype(np.result_type(*map(np.min_scalar_type, (indices.min(), indices.max()))))

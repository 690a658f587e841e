"""Fitted scikit-learn trees as a few flat arrays: small to store, and quick on a single row."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from emc_gym.saving.fields import Indices, Limits, Shares, require, require_shape

# These keep the rows and the trees at work in the CPU's cache.
_ROWS_AT_ONCE = 512
_DESCENTS_AT_ONCE = 1 << 14
# Levels to descend between checks for the descents that have reached a leaf.
_FIRST_LEVELS = 12
_LATER_LEVELS = 5


class FlatTree(NamedTuple):
    """One tree's nodes with siblings as neighbours, and the `values [leaves, L]` of its leaves in that order."""

    feature: np.ndarray
    threshold: np.ndarray
    jump: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, tree: Any, leaf_values: np.ndarray) -> "FlatTree":
        """From a scikit-learn `tree_`. `leaf_values` is `[leaves, L]`, in the tree's own order."""
        inner = tree.children_left >= 0
        # The root, and then the two children of each inner node.
        order = np.append(0, np.column_stack((tree.children_left, tree.children_right))[inner])
        left_child = 2 * inner.cumsum() - 1
        jump = np.where(inner[order], left_child[order] - np.arange(len(order)), 0)

        # Rounded down, a threshold splits float32 inputs as the original does. A leaf's sends everything to itself.
        threshold = tree.threshold.astype(np.float32)
        threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
        threshold[~inner] = np.inf

        leaf_number = (~inner).cumsum() - 1
        values = leaf_values.astype(np.float32)[leaf_number[order[~inner[order]]]]
        return cls(np.where(inner, tree.feature, 0)[order], threshold[order], jump, values)


@dataclass(frozen=True, eq=False)
class Trees:
    """The mean of trees with a vector in each leaf. Their nodes lie end to end.

    Attributes:
        roots: Each tree's first node.
        feature, threshold: Each node's test.
        jump: From a node to its left child, which the right child follows. 0 in a leaf.
        value_row: Each leaf's row of `values`, which holds every distinct vector once.
    """

    roots: Indices
    feature: Indices
    threshold: Limits
    jump: Indices
    values: Shares
    value_row: Indices

    @classmethod
    def of(cls, trees: Iterable[FlatTree]) -> "Trees":
        features, thresholds, jumps, values = zip(*trees, strict=True)
        jump = np.concatenate(jumps)
        leaves = np.ascontiguousarray(np.concatenate(values))
        as_bytes = leaves.view(f"V{leaves.itemsize * leaves.shape[1]}")[:, 0]
        distinct, which = np.unique(as_bytes, return_inverse=True)
        value_row = np.zeros(len(jump), int)
        value_row[jump == 0] = which
        return cls(
            roots=np.cumsum([0, *map(len, jumps)])[:-1],
            feature=_compact(np.concatenate(features)),
            threshold=np.concatenate(thresholds),
            jump=_compact(jump),
            values=distinct.view(np.float32).reshape(len(distinct), -1),
            value_row=_compact(value_row),
        )

    def check_loaded(self) -> None:
        n_nodes = len(self.jump)
        for array in (self.feature, self.threshold, self.jump, self.value_row):
            require_shape(array, n_nodes)
        is_leaf = self.jump == 0
        right_child = np.arange(n_nodes) + self.jump + 1
        require((right_child[~is_leaf] < n_nodes).all(), "a tree's node points out of range")
        require((self.threshold[is_leaf] == np.inf).all(), "a tree's leaf has a test")
        require(self.roots.ndim == 1 and self.roots.max() < n_nodes, "a tree's root is out of range")
        require(self.values.ndim == 2 and self.value_row.max() < len(self.values), "a tree's leaf is out of range")

    def check_width(self, n_features: int) -> None:
        require(self.feature.max() < n_features, "a tree reads a column that is not there")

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
    def _feature_and_left_child(self) -> tuple[np.ndarray, np.ndarray]:
        """In the integer type that `take` needs no cast for."""
        return self.feature.astype(np.intp), np.arange(len(self.jump)) + self.jump

    def _leaves(self, features: np.ndarray, roots: np.ndarray) -> np.ndarray:
        """`[trees, B]`. Every row descends every tree at once."""
        feature, left_child = self._feature_and_left_child
        values = features.ravel()
        node = roots.repeat(len(features))
        leaves = node.copy()
        descent = np.arange(len(node))
        row_start = descent % len(features) * features.shape[1]
        levels = _FIRST_LEVELS
        while len(node):
            for _ in range(levels):
                column = feature.take(node)
                value = values.take(column if len(features) == 1 else column + row_start)
                node = left_child.take(node) + (value > self.threshold.take(node))
            leaves[descent] = node
            inner = (left_child.take(node) != node).nonzero()[0]
            node, row_start, descent = node.take(inner), row_start.take(inner), descent.take(inner)
            levels = _LATER_LEVELS
        return leaves.reshape(len(roots), -1)


def _compact(indices: np.ndarray) -> np.ndarray:
    return indices.astype(np.min_scalar_type(indices.max()))

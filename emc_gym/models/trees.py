"""Fitted scikit-learn trees as a few flat arrays: small to store, and quick on a single row."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from emc_gym.storage import storable

_DESCENTS_AT_ONCE = 1 << 16  # Keeps the working arrays in the CPU's cache.
_LEVELS_BETWEEN_CHECKS = 4


@storable("trees")
class Trees:
    """The mean of trees with a vector in each leaf.

    Args:
        trees: For each, its scikit-learn `tree_`, grown depth first, and the values of its leaves `[leaves, L]`.
    """

    def __init__(self, trees: Iterable[tuple[Any, np.ndarray]]) -> None:
        columns, values = [], []
        for tree, leaf_values in trees:
            leaf = tree.children_left < 0
            threshold = tree.threshold.astype(np.float32)
            # Rounded down, a threshold splits float32 inputs as the original does.
            threshold = np.where(threshold > tree.threshold, np.nextafter(threshold, -np.inf), threshold)
            # The left child is the next node. A leaf sends everything right, to itself.
            jump = np.where(leaf, 0, tree.children_right - np.arange(len(leaf)))
            columns.append((np.where(leaf, 0, tree.feature), np.where(leaf, -np.inf, threshold), jump))
            values.append(leaf_values.astype(np.float32))
        features, thresholds, jumps = zip(*columns, strict=True)
        self.roots = np.cumsum([0, *map(len, jumps)])[:-1]
        self.feature, self.threshold = _compact(np.concatenate(features)), np.concatenate(thresholds)
        self.jump = _compact(np.concatenate(jumps))

        leaves = np.ascontiguousarray(np.concatenate(values))
        distinct, which = np.unique(leaves.view(f"V{leaves.strides[0]}")[:, 0], return_inverse=True)
        self.values = distinct.view(np.float32).reshape(len(distinct), -1)
        self.value_row = np.zeros(len(self.jump), _compact(which).dtype)
        self.value_row[self.jump == 0] = which

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """`[B, L]` for finite float32 `features [B, F]`."""
        size = -(-_DESCENTS_AT_ONCE // len(self.roots))
        leaves = (self._leaves(features[start : start + size]) for start in range(0, len(features), size))
        sums = [self.values.take(self.value_row.take(part), axis=0).sum(0, dtype=np.float64) for part in leaves]
        return np.concatenate(sums) / len(self.roots)

    def _leaves(self, features: np.ndarray) -> np.ndarray:
        """`[trees, B]`."""
        flat, node = features.ravel(), self.roots.repeat(len(features))
        leaves, place = node.copy(), np.arange(len(node))
        row = place % len(features) * features.shape[1]
        while len(node):
            for _ in range(_LEVELS_BETWEEN_CHECKS):
                goes_right = flat.take(row + self.feature.take(node)) > self.threshold.take(node)
                node += self.jump.take(node) * goes_right + ~goes_right
            leaves[place] = node
            inner = self.jump.take(node).nonzero()[0]
            node, row, place = node.take(inner), row.take(inner), place.take(inner)
        return leaves.reshape(len(self.roots), -1)


def _compact(indices: np.ndarray) -> np.ndarray:
    return indices.astype(np.min_scalar_type(indices.max()))

"""Fitted trees as a few flat arrays: small to store, and quick on a single row."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from emc_gym.compiled import kernel
from emc_gym.saving.fields import Floats, Indices, Limits, require, require_shape

_LANES = 16  # So many trees are descended side by side, which hides the wait for each node.
_NODE = np.dtype([("feature", "u4"), ("threshold", "f4"), ("left", "u4"), ("value_row", "u4")])


class FlatTree(NamedTuple):
    """One tree's nodes with siblings as neighbours, and the `values [leaves, W]` of its leaves in that order."""

    feature: np.ndarray
    threshold: np.ndarray
    jump: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, tree: Any, leaf_values: np.ndarray) -> "FlatTree":
        """From a scikit-learn `tree_`, or its like. `leaf_values` is `[leaves, W]`, in the tree's own order."""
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
    """Trees with a vector in each leaf. Their nodes lie end to end.

    Attributes:
        roots: Each tree's first node.
        first_output: For each tree, the column of the result at which its vector begins.
        feature, threshold: Each node's test.
        jump: From a node to its left child, which the right child follows. 0 in a leaf.
        value_row: Each leaf's row of `values`.
    """

    roots: Indices
    first_output: Indices
    feature: Indices
    threshold: Limits
    jump: Indices
    values: Floats
    value_row: Indices

    @classmethod
    def of(cls, trees: Iterable[FlatTree], first_output: np.ndarray | None = None) -> Self:
        features, thresholds, jumps, values = zip(*trees, strict=True)
        jump = np.concatenate(jumps)
        return cls(
            roots=np.cumsum([0, *map(len, jumps)])[:-1],
            first_output=np.zeros(len(jumps), int) if first_output is None else first_output,
            feature=_compact(np.concatenate(features)),
            threshold=np.concatenate(thresholds),
            jump=_compact(jump),
            values=np.concatenate(values),
            value_row=_compact(np.where(jump == 0, (jump == 0).cumsum() - 1, 0)),
        )

    def subset(self, chosen: Any) -> Self:
        """Some of the trees. They share the nodes of all."""
        part = replace(self, roots=self.roots[chosen], first_output=self.first_output[chosen])
        vars(part)["_nodes"] = self._nodes
        return part

    def check_loaded(self) -> None:
        n_nodes = len(self.jump)
        for array in (self.feature, self.threshold, self.jump, self.value_row):
            require_shape(array, n_nodes)
        require_shape(self.first_output, len(self.roots))
        is_leaf = self.jump == 0
        room_after = n_nodes - 1 - np.arange(n_nodes)
        require((self.jump < room_after)[~is_leaf].all(), "a tree's node points out of range")
        require((self.threshold[is_leaf] == np.inf).all(), "a tree's leaf has a test")
        require(self.roots.ndim == 1 and self.roots.max() < n_nodes, "a tree's root is out of range")
        require(self.values.ndim == 2 and self.values.size, "a tree's leaves are misshapen")
        require(self.value_row.max() < len(self.values), "a tree's leaf is out of range")

    def check_fits(self, n_features: int, n_outputs: int) -> None:
        require(self.feature.max() < n_features, "a tree reads a column that is not there")
        require(int(self.first_output.max()) + self.values.shape[1] <= n_outputs, "a tree's output is out of range")

    def add_to(self, sums: np.ndarray, features: np.ndarray) -> None:
        """Add every tree's leaf for finite float32 `features [R, F]` to `sums [R, outputs]`."""
        _add_leaves(features, self._nodes, *self._arguments, sums)

    def mean(self, features: np.ndarray) -> np.ndarray:
        """`[R, W]`, for trees that all have the same outputs."""
        sums = np.zeros((len(features), self.values.shape[1]))
        self.add_to(sums, features)
        return sums / len(self.roots)

    @cached_property
    def _nodes(self) -> np.ndarray:
        """Each node in one place, so that a step down a tree touches one line of the cache."""
        nodes = np.empty(len(self.jump), _NODE)
        nodes["feature"] = self.feature
        nodes["threshold"] = self.threshold
        nodes["left"] = np.arange(len(self.jump)) + self.jump.astype(int)
        nodes["value_row"] = self.value_row
        return nodes

    @cached_property
    def _arguments(self) -> tuple[np.ndarray, ...]:
        """In the types that the kernel is compiled for."""
        values = np.ascontiguousarray(self.values, np.float32)
        return self.roots.astype(np.uint32), self.first_output.astype(np.uint32), values


@kernel
def _add_leaves(
    features: np.ndarray,
    nodes: np.ndarray,
    roots: np.ndarray,
    first_output: np.ndarray,
    values: np.ndarray,
    sums: np.ndarray,
) -> None:
    at = np.empty(_LANES, np.uint32)
    # Rows are the inner loop, so that a few trees stay in the cache for all of them.
    for first in range(0, len(roots), _LANES):
        lanes = min(_LANES, len(roots) - first)
        for r in range(len(features)):
            for lane in range(_LANES):
                at[lane] = roots[first + min(lane, lanes - 1)]
            moved = np.uint32(1)
            while moved:
                moved = np.uint32(0)
                for lane in range(_LANES):
                    node = nodes[at[lane]]
                    child = np.uint32(node.left + np.uint32(features[r, node.feature] > node.threshold))
                    moved |= child ^ at[lane]
                    at[lane] = child
            for lane in range(lanes):
                leaf = nodes[at[lane]].value_row
                output = first_output[first + lane]
                for j in range(np.uint32(values.shape[1])):
                    sums[r, output + j] += values[leaf, j]


def _compact(indices: np.ndarray) -> np.ndarray:
    return indices.astype(np.min_scalar_type(indices.max()))

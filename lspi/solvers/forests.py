"""A forest's partitions, apart from the values in its leaves."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray, floats, integers
from lspi._utils.compiled import kernel
from lspi._utils.threads import interruptible
from lspi.storage.registry import saved_type


@kernel
def _leaves(
    points: Array, roots: IntArray, children: IntArray, columns: IntArray, cuts: FloatArray
) -> Array:
    leaves = np.empty((len(roots), len(points)), np.uint32)
    for tree in range(len(roots)):
        for i in range(len(points)):
            leaves[tree, i] = roots[tree]
        moving = True
        while moving:  # A level at a time for all points, so that their fetches overlap.
            moving = False
            for i in range(len(points)):
                node = leaves[tree, i]
                child = children[node, np.uint64(points[i, np.uint64(columns[node])] > cuts[node])]
                leaves[tree, i] = child
                moving |= child != node
    return leaves


@kernel
def leaf_sums(leaves: Array, amounts: FloatArray, nodes: int) -> FloatArray:
    sums = np.zeros(nodes)
    for tree in range(len(leaves)):
        for i in range(len(amounts)):
            sums[leaves[tree, i]] += amounts[i]
    return sums


@kernel
def mean_of_leaves(leaves: Array, values: FloatArray) -> FloatArray:
    means = np.zeros(leaves.shape[1])
    for tree in range(len(leaves)):
        for i in range(len(means)):
            means[i] += values[leaves[tree, i]]
    return means / len(leaves)


@saved_type
@dataclass(eq=False)
class Forest:
    """All trees' nodes, end to end. A leaf is its own child on both sides."""

    roots: Any
    children: Any
    columns: Any
    cuts: Any
    values: Any

    def __post_init__(self) -> None:
        self.roots, self.columns = integers("roots", self.roots), integers("columns", self.columns)
        self.cuts, self.values = floats("cuts", self.cuts), floats("values", self.values)
        self.children = integers("children", self.children).reshape(size := len(self.cuts), 2)
        sound = (
            self.columns.shape == self.values.shape == self.cuts.shape == (size,)
            and np.all((np.arange(size)[:, None] <= self.children) & (self.children < size))
            and min(self.roots.min(), self.columns.min()) >= 0
            and self.roots.max() < size
            and self.roots.ndim == 1
        )
        if not sound:
            raise ValueError("these arrays are not a forest")
        self._dimensions = self.columns.max() + 1

    @classmethod
    def of(cls, ensemble: Any) -> Self:
        trees = [member.tree_ for member in ensemble.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees)])
        children = np.vstack([np.c_[t.children_left, t.children_right] for t in trees])
        own, offsets = np.arange(roots[-1])[:, None], roots[:-1].repeat(np.diff(roots))[:, None]
        columns, cuts = (
            np.concatenate([getattr(t, name) for t in trees]) for name in ("feature", "threshold")
        )
        children = np.where(children < 0, own, children + offsets)
        return cls(roots[:-1], children, np.maximum(columns, 0), cuts, np.zeros(roots[-1]))

    def leaves(self, points: FloatArray) -> Array:
        """(trees, points). scikit-learn's trees are grown on float32, so they are read so too."""
        if points.shape[1] < self._dimensions:
            raise ValueError(f"the forest needs {self._dimensions} columns, not {points.shape[1]}")
        trees = (self.roots, self.children, self.columns, self.cuts)
        work = 300 * len(points) * len(self.roots)
        return interruptible(work, _leaves, points.astype(np.float32), *trees)

    def predict(self, points: FloatArray) -> FloatArray:
        return mean_of_leaves(self.leaves(points), self.values)

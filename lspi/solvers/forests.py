"""A forest's partitions, apart from the values in its leaves."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats, integers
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


@kernel
def _worths(children: IntArray, values: FloatArray, mass: FloatArray) -> FloatArray:
    """The most squared error that any split at or below each node saves.

    It also fills in the inner nodes' `values` and `mass`.
    """
    worths = np.zeros(len(values))
    for node in range(len(values) - 1, -1, -1):
        left, right = children[node]
        if left != node:
            mass[node] = mass[left] + mass[right]
            share, step = mass[right] / mass[node], values[right] - values[left]
            values[node] = values[left] + share * step
            worths[node] = max(mass[left] * share * step**2, worths[left], worths[right])
    return worths


@kernel
def _linked(splits: BoolArray, children: IntArray) -> IntArray:
    """Fills in the children of nodes that come depth first, and gives the roots."""
    roots, waiting = np.empty((2, len(splits)), np.int64)
    trees = depth = 0
    for node in range(len(splits)):
        children[node] = node + splits[node]
        if node == 0 or not splits[node - 1]:
            if depth:
                depth -= 1
                children[waiting[depth], 1] = node
            else:
                roots[trees] = node
                trees += 1
        if splits[node]:
            waiting[depth] = node
            depth += 1
    return roots[: 0 if depth else trees].copy()


def _narrowed(values: FloatArray) -> Array:
    return narrow if np.array_equal(narrow := values.astype(np.float32), values) else values


@saved_type
@dataclass(eq=False)
class Forest:
    """All trees' nodes, end to end and depth first. A leaf is its own child on both sides."""

    roots: IntArray
    children: IntArray
    columns: IntArray
    cuts: FloatArray
    values: FloatArray
    origin: float = 0.0
    """It is added to the values, so that float32 holds their differences well."""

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
        return self.origin + mean_of_leaves(self.leaves(points), self.values)

    @property
    def splits(self) -> BoolArray:
        return self.children[:, 0] != np.arange(len(self.cuts))

    @property
    def narrow_cuts(self) -> Array:
        """Rounded down to float32, which sends every float32 the same way."""
        cuts = self.cuts.astype(np.float32)
        return np.where(cuts > self.cuts, np.nextafter(cuts, np.float32(-np.inf)), cuts)

    @classmethod
    def _of_parts(
        cls, splits: BoolArray, columns: Array, cuts: Array, values: Array, origin: float
    ) -> Self:
        """`columns` and `cuts` are those of the splits, and `values` those of the leaves."""
        children = np.empty((len(splits), 2), np.int64)
        own_cuts, own_values = np.zeros((2, len(splits)))
        own_columns = np.zeros(len(splits), np.int64)
        own_columns[splits], own_cuts[splits], own_values[~splits] = columns, cuts, values
        return cls(_linked(splits, children), children, own_columns, own_cuts, own_values, origin)

    def pruned(self, mass: FloatArray, most_splits: int) -> Self:
        """With only the splits that save the most error. `mass` is the data's in each leaf."""
        values = self.values.copy()
        worths = _worths(self.children, values, mass.copy())
        least = (
            np.partition(worths, -most_splits - 1)[-most_splits - 1]
            if len(worths) > most_splits
            else 0
        )
        splits, kept = worths > least, np.zeros(len(worths), np.bool_)
        kept[self.roots] = kept[self.children[splits]] = True
        values = values[kept & ~splits]
        origin = float(np.median(values))
        parts = self.columns[splits], self.narrow_cuts[splits], (values - origin).astype(np.float32)
        return self._of_parts(splits[kept], *parts, self.origin + origin)

    def to_saved(self) -> dict[str, Any]:
        splits = self.splits
        return {
            "nodes": len(splits),
            "splits": np.packbits(splits),
            "columns": self.columns[splits].astype(np.min_scalar_type(self._dimensions)),
            "cuts": self.narrow_cuts[splits],
            "values": _narrowed(self.values[~splits]),
            "origin": self.origin,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        if "children" in saved:  # Earlier files spell out every node.
            return cls(**saved)
        splits = np.unpackbits(saved["splits"])[: saved["nodes"]].astype(np.bool_)
        parts = saved["columns"], saved["cuts"], saved["values"]
        return cls._of_parts(splits, *parts, float(saved["origin"]))

"""Sparse bases of zeros and ones."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, FloatArray, IntArray, floats
from lspi._utils.checks import check_int
from lspi._utils.compiled import kernel
from lspi._utils.docstrings import documented_like
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.features.basis import (
    MAX_SPARSE_FEATURES,
    Active,
    Basis,
    BoxBasis,
    SlotBasis,
    as_batch,
    as_points,
    limit_size,
)
from lspi.storage.registry import saved_type

_LISTED_STATES = 1_000_000


@kernel
def _tiles(points: FloatArray, tiles: IntArray, shifts: FloatArray) -> IntArray:
    columns = np.empty((len(points), len(shifts)), np.int64)
    for i in range(len(points)):
        for tiling in range(len(shifts)):
            column = tiling
            for j in range(len(tiles)):
                position = min(max(points[i, j], 0.0), 1 - 1e-12) * tiles[j]
                column = column * (tiles[j] + 1) + int(position + shifts[tiling, j])
            columns[i, tiling] = column
    return columns


@kernel
def _bins(points: FloatArray, edges: FloatArray) -> IntArray:
    columns = np.zeros((len(points), 1), np.int64)
    for i in range(len(points)):
        for value in points[i]:
            columns[i, 0] = columns[i, 0] * (len(edges) + 1) + np.searchsorted(
                edges, value, "right"
            )
    return columns


@saved_type
@dataclass(eq=False)
class Tabular(SlotBasis):
    """One feature for each cell. Fractions that are equal as float32 are the same cell.

    Parameters
    ----------
    cells
        By default all values of a Discrete observation space, or else the distinct observations in
        the data, sorted.
    nearest
        An observation that is no cell counts as the nearest one, in standardised distance.
        Otherwise it has no active feature.
    """

    cells: Any = None
    nearest: bool = False

    def __post_init__(self) -> None:
        if self.cells is not None:
            self.cells = as_batch("cells", self.cells)
            self._index = RowIndex(self.cells)

    @documented_like(Basis.fit)
    def fit(self, dataset: Dataset) -> Self:
        if self.cells is not None:
            return self
        space = dataset.observation_space
        if isinstance(space, spaces.Discrete) and space.n <= _LISTED_STATES:
            return replace(self, cells=space.start + np.arange(space.n))
        seen = np.concatenate([dataset.observations, dataset.next_observations])
        cells = seen[RowIndex(seen).groups()[0]]
        return replace(self, cells=cells[np.lexsort(cells.reshape(len(cells), -1).T[::-1])])

    def active(self, observations: Array) -> Active:
        if self.cells is None:
            raise self._unfitted()
        found = self._index.find(observations)
        if (found.item() if len(found) == 1 else found.min()) < 0:
            found[found < 0] = self._closest(observations[found < 0])
        return Active(found[:, None], None, len(self.cells))

    @cached_property
    def _rounded(self) -> RowIndex:
        return RowIndex(comparable(self.cells))

    @cached_property
    def _tree(self) -> tuple[Any, FloatArray, FloatArray]:
        """The cells' tree, their scale, and a tiny shift that settles ties between cells."""
        from scipy.spatial import KDTree

        spread = (points := as_points(self.cells)).std(axis=0)
        scale = 1 / np.where(spread > 0, spread, np.inf)
        return KDTree(points * scale), scale, -1e-7 * np.random.default_rng(0).random(len(scale))

    def _closest(self, observations: Array) -> IntArray:
        if not self.nearest:
            return self._rounded.find(comparable(observations))
        tree, scale, nudge = self._tree
        points = as_points(observations) * scale + nudge
        return np.minimum(tree.query(points)[1], len(self.cells) - 1)


def as_float32(points: FloatArray) -> FloatArray:
    """Whole numbers are left as they are, since large ids would merge."""
    fractions = points % 1 != 0
    return np.where(fractions, np.where(fractions, points, 0.0).astype(np.float32), points)


def comparable(observations: Array) -> Array:
    """In the form in which a table tells them apart."""
    return as_float32(observations) if observations.dtype.kind == "f" else observations


@documented_like(BoxBasis)
@saved_type
@dataclass(eq=False)
class TileCoding(SlotBasis, BoxBasis):
    """One active tile in each of several shifted grids. Points outside use the edge tiles.

    Shifts grow by odd multiples across dimensions, so the grids do not line up on the diagonal.

    Parameters
    ----------
    tiles
        Across the box: one number, or one for each dimension.
    tilings
        How many grids there are.
    """

    tiles: ArrayLike = 8
    tilings: int = 8

    def _lay_out(self, dimensions: int) -> None:
        tilings = check_int("tilings", self.tilings)
        self._tiles = np.array(self._per_dimension("tiles", self.tiles, 1))
        shape = (tilings, *(self._tiles + 1).tolist())  # A shifted grid needs one more.
        self._size = limit_size(self, math.prod(shape), MAX_SPARSE_FEATURES)
        self._shifts = np.outer(np.arange(tilings), 2 * np.arange(dimensions) + 1) / tilings % 1

    def active(self, observations: Array) -> Active:
        columns = _tiles(self.unit_points(observations), self._tiles, self._shifts)
        return Active(columns, None, self._size)


@saved_type
@dataclass(eq=False)
class Bins(SlotBasis):
    """One feature for each box that the edges cut out.

    Parameters
    ----------
    edges
        Rising numbers, the same in every dimension.
    """

    edges: Any

    def __post_init__(self) -> None:
        self.edges = floats("edges", self.edges)
        if self.edges.ndim != 1 or np.any(np.diff(self.edges) <= 0):
            raise ValueError(f"edges must be a rising list, not {self.edges}")

    def active(self, observations: Array) -> Active:
        points = as_points(observations)
        size = limit_size(self, (len(self.edges) + 1) ** points.shape[1], MAX_SPARSE_FEATURES)
        return Active(_bins(points, self.edges), None, size)

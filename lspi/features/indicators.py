"""Sparse bases of zeros and ones."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from scipy import sparse

from lspi.arrays import Array, Matrix, count, floats, numbers
from lspi.data.dataset import Dataset
from lspi.features.basis import MAX_SPARSE_FEATURES, Active, Basis, BoxBasis, as_points, limit_size
from lspi.rows import RowIndex

_LISTED_STATES = 1_000_000


class Indicators(Basis):
    @abstractmethod
    def active(self, observations: Array) -> Active: ...

    def transform(self, observations: Array) -> Matrix:
        columns, _, size = self.active(observations)
        used = columns >= 0
        starts = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
        return sparse.csr_array((np.ones(starts[-1]), columns[used], starts), (len(columns), size))


@dataclass(eq=False)
class Tabular(Indicators):
    """One feature for each of `cells`. Any other observation has no active feature.

    By default the cells are all values of a Discrete observation space, or else the distinct
    observations in the data, sorted.
    """

    cells: Any = None

    def __post_init__(self) -> None:
        if self.cells is not None:
            self.cells = numbers("cells", self.cells)
            self._index = RowIndex(self.cells)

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
        return Active(self._index.find(observations)[:, None], None, len(self.cells))


@dataclass(eq=False)
class TileCoding(Indicators, BoxBasis):
    """`tilings` shifted grids, each `tiles` wide over the box. Points outside use the edge tiles.

    Shifts grow by odd multiples across dimensions, so the grids do not line up on the diagonal.
    """

    tiles: Any = 8
    tilings: int = 8

    def _lay_out(self, dimensions: int) -> None:
        tilings = count("tilings", self.tilings)
        self._tiles = np.array(self._per_dimension("tiles", self.tiles, 1))
        self._shape = (tilings, *(self._tiles + 1).tolist())  # A shifted grid needs one more.
        self._size = limit_size(self, math.prod(self._shape), MAX_SPARSE_FEATURES)
        self._shifts = np.outer(np.arange(tilings), 2 * np.arange(dimensions) + 1) / tilings % 1

    def active(self, observations: Array) -> Active:
        positions = np.clip(self.unit_points(observations), 0, 1 - 1e-12) * self._tiles
        columns = np.arange(self._shape[0])
        for dimension, size in enumerate(self._shape[1:]):
            tiles = positions[:, dimension, None] + self._shifts[:, dimension]
            columns = columns * size + tiles.astype(np.int64)
        return Active(columns, None, self._size)


@dataclass(eq=False)
class Bins(Indicators):
    """One feature for each box that the rising `edges` cut out, the same in every dimension."""

    edges: Any

    def __post_init__(self) -> None:
        self.edges = floats("edges", self.edges)
        if self.edges.ndim != 1 or np.any(np.diff(self.edges) <= 0):
            raise ValueError(f"edges must be a rising list, not {self.edges}")

    def active(self, observations: Array) -> Active:
        bins = np.digitize(as_points(observations), self.edges)
        shape = (len(self.edges) + 1,) * bins.shape[1]
        size = limit_size(self, math.prod(shape), MAX_SPARSE_FEATURES)
        return Active(np.reshape(np.ravel_multi_index(tuple(bins.T), shape), (-1, 1)), None, size)

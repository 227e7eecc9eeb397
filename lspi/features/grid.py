"""A table over a few columns, or gaps between columns, each cut into its own intervals."""

import math
from dataclasses import dataclass

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray, floats, integers
from lspi._utils.compiled import kernel
from lspi.features.basis import MAX_SPARSE_FEATURES, Active, SlotBasis, as_points, limit_size
from lspi.storage.registry import saved_type


@kernel
def _cells(points: FloatArray, places: IntArray, sizes: IntArray, edges: FloatArray) -> IntArray:
    cells = np.zeros((len(points), 1), np.int64)
    for i in range(len(points)):
        cell, first = 0, 0
        for k in range(len(sizes)):
            value = points[i, places[k, 0]] - (points[i, places[k, 1]] if places[k, 1] >= 0 else 0)
            cell *= sizes[k]
            for at in range(first, first + sizes[k] - 1):
                cell += value > edges[at]
            first += sizes[k] - 1
        cells[i, 0] = cell
    return cells


@saved_type
@dataclass(eq=False)
class Grid(SlotBasis):
    """Axis k is column `places[k, 0]`, less column `places[k, 1]` unless that is -1.

    It has `sizes[k]` intervals. The edges between them lie end to end in `edges`.
    """

    places: IntArray
    sizes: IntArray
    edges: FloatArray

    def __post_init__(self) -> None:
        self.places = integers("places", self.places).reshape(-1, 2)
        self.sizes, self.edges = integers("sizes", self.sizes), floats("edges", self.edges)
        if (
            self.sizes.shape != (len(self.places),)
            or self.edges.shape != ((self.sizes - 1).sum(),)
            or np.any(self.sizes < 1)
            or np.any(self.places < [0, -1])
        ):
            raise ValueError("a grid's places, sizes and edges do not fit together")
        self._size = limit_size(self, math.prod(self.sizes.tolist()), MAX_SPARSE_FEATURES)
        self._width = self.places.max(initial=-1) + 1

    def active(self, observations: Array) -> Active:
        if (points := as_points(observations)).shape[1] < self._width:
            raise ValueError(f"the grid takes observations of at least {self._width} numbers")
        return Active(_cells(points, self.places, self.sizes, self.edges), None, self._size)

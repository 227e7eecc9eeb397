"""Features that a network has learned, and the inputs that it learned them from."""

from dataclasses import dataclass
from itertools import combinations
from typing import Self

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray, floats, integers
from lspi._utils.compiled import kernel
from lspi._utils.rows import RowIndex
from lspi.features.basis import Active, SlotBasis, as_points
from lspi.solvers.network import Network
from lspi.storage.registry import saved_type

FEW_VALUES = 16
_SAMPLE_CELLS, _MOST_GAP_FLAGS, _FARTHEST = 4_000_000, 400, 6.0
_GAPS = range(-2, 3)
_FLAG = 0.0
"""In place of a scale."""


@kernel
def _encode(
    points: FloatArray, views: IntArray, places: IntArray, centres: FloatArray, scales: FloatArray
) -> Array:
    inputs = np.empty((len(points) * len(views), len(places)), np.float32)
    seen = np.zeros(views.shape[1] + 1)
    for i in range(len(points)):
        for v in range(len(views)):
            for j in range(views.shape[1]):
                seen[j] = points[i, views[v, j]] if views[v, j] >= 0 else 0.0
            row = inputs[i * len(views) + v]
            for k in range(len(places)):
                gap = seen[places[k, 0]] - seen[places[k, 1]] - centres[k]
                number = min(max(gap * scales[k], -_FARTHEST), _FARTHEST)
                row[k] = abs(gap) < 0.5 if scales[k] == _FLAG else number
    return inputs


def are_nested(one: tuple[float, float], other: tuple[float, float]) -> bool:
    """But for one value, since -1 often stands for something that is absent."""
    overlap = min(one[1], other[1]) - max(one[0], other[0])
    return overlap >= max(min(one[1] - one[0], other[1] - other[0]) - 1, 2)


@saved_type
@dataclass(eq=False)
class Inputs:
    """A network's inputs, from each of several views of an observation.

    A view lists columns of the observation, where -1 reads as zero. An input is the gap between two
    `places` of the view, less a centre. It is then scaled, or becomes a flag of being zero.
    """

    width: int
    views: IntArray
    places: IntArray
    centres: FloatArray
    scales: FloatArray

    def __post_init__(self) -> None:
        self.views, self.places = integers("views", self.views), integers("places", self.places)
        self.centres, self.scales = floats("centres", self.centres), floats("scales", self.scales)
        if not (
            self.views.ndim == 2
            and (*self.centres.shape, 2) == (*self.scales.shape, 2) == self.places.shape
            and -1 <= self.views.min() <= self.views.max() < self.width
            and -1 <= self.places.min() <= self.places.max() < self.views.shape[1]
        ):
            raise ValueError("a network's inputs do not fit the observations")

    @classmethod
    def of(cls, observations: Array, views: IntArray) -> Self:
        """Each column as a number and, if it has few whole values, as flags.

        So is the gap between two such columns if one's range holds the other's, since on a grid
        what counts is where things are from each other.
        """
        points = as_points(observations[:: len(observations) * views.size // _SAMPLE_CELLS + 1])
        seen = np.where(views >= 0, points[:, views], 0.0).reshape(-1, views.shape[1])
        inputs, ranges = [(-1, -1, -1.0, 1.0)], {}
        for place in RowIndex(seen.T).groups()[0].tolist():
            values = np.unique(column := seen[:, place])
            if len(values) == 2:  # A rare flag must not be blown up.
                inputs.append((place, -1, column.mean(), 1.5 / np.ptp(values)))
            elif len(values) > 2:
                inputs.append((place, -1, column.mean(), 1 / column.std()))
            if 2 < len(values) <= FEW_VALUES and not np.any(values % 1):
                inputs += [(place, -1, value, _FLAG) for value in values]
                ranges[place] = values[0], values[-1]
        pairs = [(a, b) for a, b in combinations(ranges, 2) if are_nested(ranges[a], ranges[b])]
        if len(pairs) * len(_GAPS) <= _MOST_GAP_FLAGS:
            inputs += [(*pair, gap, _FLAG) for pair in pairs for gap in _GAPS]
        table = np.array(inputs)
        return cls(points.shape[1], views, table[:, :2].astype(np.int64), *table[:, 2:].T.copy())

    @property
    def size(self) -> int:
        return len(self.places) + len(self.views)

    def __call__(self, observations: Array, view: int | None = None) -> Array:
        """A row for each observation and view, which ends in flags that tell the views apart."""
        chosen = slice(None) if view is None else slice(view, view + 1)
        points, own = as_points(observations, self.width), self.views[chosen]
        names = np.tile(np.eye(len(self.views), dtype=np.float32)[chosen], (len(points), 1))
        return np.hstack([_encode(points, own, self.places, self.centres, self.scales), names])


@saved_type
@dataclass(eq=False)
class NetworkBasis(SlotBasis):
    """A network's last hidden layer on one view, and then 1."""

    inputs: Inputs
    network: Network
    view: int = 0

    def __post_init__(self) -> None:
        if self.view not in range(len(self.inputs.views)):
            raise ValueError(f"the network has no view {self.view}")

    def active(self, observations: Array) -> Active:
        hidden = self.network.last_layer(self.inputs(observations, self.view))
        values = np.column_stack([hidden, np.ones(len(hidden))])
        columns = np.arange(size := values.shape[1], dtype=np.int32)
        return Active(np.tile(columns, (len(values), 1)), values, size)

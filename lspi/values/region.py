"""Whether a log had any observation like a given one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats, integers
from lspi._utils.compiled import kernel
from lspi._utils.reprs import Readable
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.data.spaces import is_discrete
from lspi.features.basis import as_points
from lspi.features.indicators import Tabular, comparable
from lspi.features.scaling import tame_rows
from lspi.storage.registry import saved_type

_MOST_CELLS, _FEWEST_ROWS = 250_000, 2000
_MOST_LANDMARKS, _MOST_LANDMARK_CELLS = 256, 2**14
_ROWS_PER_LANDMARK = 25
"""A new row lies beyond the landmarks' reach about as often as a logged row is a landmark."""
_LEAST_GAP = 0.5
"""Standard deviations. Closer landmarks would add nothing."""
_WIDE_GAP, _FEW_VALUES = 0.25, 32
_ROOM = 3
"""How many times its logged range a column may go beyond that range."""
MARK_ROUNDING = 1e-6


class Region(Readable, ABC):
    @abstractmethod
    def contains(self, batch: Array) -> BoolArray:
        """For each observation of a checked batch."""


@saved_type
@dataclass(eq=False)
class KnownStates(Region):
    """The states of a table in which the log took some action."""

    states: Array

    def __post_init__(self) -> None:
        self._index = RowIndex(self.states)

    @classmethod
    def of(cls, observations: Array) -> Self:
        rows = comparable(observations)
        return cls(rows[RowIndex(rows).groups()[0]])

    def contains(self, batch: Array) -> BoolArray:
        return self._index.find(comparable(batch)) >= 0


@kernel
def _farthest_first(points: FloatArray, picks: IntArray) -> float:
    """After the first pick, each is the row farthest from all before. Gives the gap left."""
    squares = np.full(len(points), np.inf)
    for k in range(len(picks)):
        if k:
            picks[k] = squares.argmax()
        for i in range(len(points)):
            square = 0.0
            for j in range(points.shape[1]):
                square += (points[i, j] - points[picks[k], j]) ** 2
            squares[i] = min(squares[i], square)
        if squares.max() <= _LEAST_GAP**2:
            return _LEAST_GAP
    return np.sqrt(squares.max())


@kernel
def _within(
    points: FloatArray, low: FloatArray, high: FloatArray, columns: IntArray, scale: FloatArray,
    landmarks: FloatArray, radius: float,
) -> BoolArray:  # fmt: skip
    inside = np.zeros(len(points), np.bool_)
    for i in range(len(points)):
        is_in_range = True
        for j in range(len(low)):
            is_in_range &= (low[j] <= points[i, j]) & (points[i, j] <= high[j])
        if not is_in_range:
            continue
        for k in range(len(landmarks)):
            square = 0.0
            for j in range(len(columns)):
                square += (points[i, columns[j]] * scale[j] - landmarks[k, j]) ** 2
            if square <= radius * radius:
                inside[i] = True
                break
    return inside


@saved_type
@dataclass(eq=False)
class Neighbourhood(Region):
    """Rows within `low` and `high` whose `columns`, times `scale`, are near some landmark."""

    low: FloatArray
    high: FloatArray
    columns: IntArray
    scale: FloatArray
    landmarks: FloatArray
    radius: float

    def __post_init__(self) -> None:
        self.low, self.high, self.scale, self.landmarks = (
            floats("a region", each) for each in (self.low, self.high, self.scale, self.landmarks)
        )
        self.columns, self.radius = integers("columns", self.columns), float(self.radius)
        if not (
            self.low.shape == self.high.shape == (self.low.size,)
            and self.columns.shape == self.scale.shape == self.landmarks.shape[1:]
            and self.columns.ndim == 1
            and np.isin(self.columns, np.arange(self.low.size)).all()
        ):
            raise ValueError("a region's bounds, columns and landmarks do not fit each other")

    @classmethod
    def of(
        cls,
        observations: Array,
        telling: IntArray | None = None,
        clocks: Sequence[int] = (),
        margin: float = 3.0,
    ) -> Self:
        """Distances count only in the `telling` columns, and `clocks` may run on for ever.

        A policy that improves on a log visits its fringes, so the region reaches `margin` standard
        deviations beyond the distance within which every logged row has a landmark.
        """
        points = as_points(observations)
        points = points[tame_rows(points)]
        low, high = points.min(axis=0), points.max(axis=0)
        columns = np.setdiff1d(np.flatnonzero(high > low), np.array(clocks, np.int64))
        columns = columns if telling is None else np.intersect1d(columns, telling)
        room = _ROOM * (high - low) + 1e-6 * abs(high)
        room[list(clocks)] = np.finfo(np.float32).max
        kept = _thinned(points)[:, columns]
        spread = np.maximum(
            _spread_within_clusters(kept), (high - low)[columns] / np.sqrt(len(points))
        )
        kept = np.ascontiguousarray(kept / spread)
        most = min(len(kept) // _ROWS_PER_LANDMARK, _MOST_LANDMARK_CELLS // max(len(columns), 1))
        picks = np.full(np.clip(most, 1, _MOST_LANDMARKS), -1)
        picks[0] = np.linalg.norm(kept - kept.mean(axis=0), axis=1).argmin()
        gap = _farthest_first(kept, picks)
        landmarks = kept[picks[picks >= 0]]
        return cls(low - room, high + room, columns, 1 / spread, landmarks, gap + max(gap, margin))

    def contains(self, batch: Array) -> BoolArray:
        if (points := as_points(batch)).shape[1] != len(self.low):
            raise ValueError(f"expected rows of {len(self.low)}, not {points.shape[1]} numbers")
        return _within(
            points, self.low, self.high, self.columns, self.scale, self.landmarks, self.radius
        )


@saved_type
@dataclass(eq=False)
class KnownCategories(Region):
    """The rows of `region` that hold no category which the log never had.

    Such a category is encoded as a mix of the known ones, which puts `marks` at `positions`.
    """

    region: Region
    positions: IntArray
    marks: FloatArray

    def contains(self, batch: Array) -> BoolArray:
        gaps = abs(batch.reshape(len(batch), -1)[:, self.positions] - self.marks)
        return self.region.contains(batch) & (gaps > MARK_ROUNDING).all(axis=1)


def with_known_categories(region: Region, schema: Schema) -> Region:
    """For `supported`. A guard does without: the clone knows no more of a new category."""
    columns = [c for c in schema.columns or () if c.categories and not c.indexed]
    if not columns:
        return region
    positions = np.array([column.start + column.unknown_row.argmax() for column in columns])
    return KnownCategories(region, positions, np.array([c.unknown_row.max() for c in columns]))


def _spread_within_clusters(points: FloatArray) -> FloatArray:
    """Each column's standard deviation once its wide gaps are closed, unless it has few values."""
    ordered = np.sort(points, axis=0)
    gaps = np.diff(ordered, axis=0, prepend=ordered[:1])
    is_wide = (gaps > _WIDE_GAP * gaps.sum(axis=0)) & ((gaps > 0).sum(axis=0) > _FEW_VALUES)
    return np.where(is_wide, 0.0, gaps).cumsum(axis=0).std(axis=0)


def _thinned(observations: Array) -> Array:
    most = max(_MOST_CELLS // observations[0].size, _FEWEST_ROWS)
    return observations[:: -(len(observations) // -most)]


@saved_type
class DeferredRegion(Region):
    """Worked out when it is first asked, since that can cost more than a small fit."""

    def __init__(self, make: Callable[[], Region]) -> None:
        self._region: Region | Callable[[], Region] = make

    @property
    def region(self) -> Region:
        if not isinstance(self._region, Region):
            self._region = self._region()
        return self._region

    def contains(self, batch: Array) -> BoolArray:
        return self.region.contains(batch)

    def to_saved(self) -> dict[str, Region]:
        return {"region": self.region}

    @classmethod
    def from_saved(cls, saved: dict[str, Region]) -> Region:
        return saved["region"]


def region_for(q: Any, data: Dataset) -> Region:
    """That of an agent whose Q-function `q` was fitted to `data`."""
    seen = data.weighted_rows.observations
    is_table = isinstance(getattr(getattr(q, "layout", None), "basis", None), Tabular)
    if is_table or (seen[0].size == 1 and is_discrete(data.observation_space)):
        return DeferredRegion(partial(KnownStates.of, seen))
    near = DeferredRegion(partial(Neighbourhood.of, np.ascontiguousarray(_thinned(seen))))
    return with_known_categories(near, data.schema)

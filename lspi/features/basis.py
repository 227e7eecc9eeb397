"""What all bases share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space
from scipy import sparse

from lspi._utils.arrays import Array, FloatArray, IntArray, Matrix, floats, numbers
from lspi._utils.compiled import kernel
from lspi._utils.docstrings import documented_like
from lspi._utils.reprs import Readable
from lspi.data.dataset import Dataset
from lspi.data.oddities import usual_range
from lspi.envs.simulator import Totals

MAX_DENSE_FEATURES = 20_000
MAX_SPARSE_FEATURES = 50_000_000


class Active(NamedTuple):
    """Features by slot: row i has `values[i, s]` in feature `columns[i, s]`, unless that is -1."""

    columns: Array
    values: FloatArray | None
    """None if they are all 1."""
    size: int


class Basis(Readable, ABC):
    """Maps (n, ...) observations to (n, d) features. `transform` must be thread-safe."""

    zero_comes_last = False
    """For features of actions: whether one whose features are all zero is a last resort."""
    has_slots = False
    """Whether `active` is cheaper than `transform`."""
    observation_size: int | None = None
    """How many numbers an observation has, if the basis is for one domain."""

    def fit(self, dataset: Dataset) -> Self:
        """A copy that has taken from the data whatever was left open. `self` does not change.

        Parameters
        ----------
        dataset
            The data that the basis will be used on.
        """
        return self

    @abstractmethod
    def transform(self, observations: Array) -> Matrix:
        """The features: C-ordered float64, or a CSR array.

        Parameters
        ----------
        observations
            A checked batch.
        """

    def active(self, observations: Array) -> Active:
        features = self.transform(observations)
        if features.ndim != 2:
            raise ValueError("a factor's features must be (n, d): its agents give it the actions")
        rows, size = features.shape
        if isinstance(features, np.ndarray):
            return Active(np.arange(size, dtype=np.int32)[None].repeat(rows, 0), features, size)
        counts = np.diff(features.indptr)
        used = np.arange(counts.max()) < counts[:, None]
        columns, values = np.full(used.shape, -1), np.zeros(used.shape)
        columns[used], values[used] = features.indices, features.data
        return Active(columns, values, size)

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        """The basis under which the same weights serve an env with that space."""
        return self

    def play(
        self,
        simulator: Any,
        weights: FloatArray,
        states: Array,
        seeds: IntArray,
        limit: int,
        gamma: float,
    ) -> Totals | None:
        """Greedy episodes of at most `limit` steps, or -1, if this basis has a compiled loop."""
        return None

    def ties(self, actions: int) -> IntArray | None:
        """For a sparse basis whose blocks share weights: (actions, d) indices of the weights."""
        return None

    def __call__(self, observations: Any) -> Matrix:
        return self.transform(as_batch("observations", observations))

    def _unfitted(self) -> ValueError:
        return ValueError(f"this {type(self).__name__} needs data first: use basis.fit(dataset)")


class SlotBasis(Basis):
    """A sparse basis that fills a few slots a row."""

    has_slots = True

    @abstractmethod
    def active(self, observations: Array) -> Active: ...

    def transform(self, observations: Array) -> Matrix:
        columns, values, size = self.active(observations)
        used = columns >= 0
        starts = np.concatenate([[0], np.cumsum(used.sum(axis=1))])
        values = np.ones(starts[-1]) if values is None else values[used]
        return sparse.csr_array((values, columns[used], starts), (len(columns), size))


def as_batch(name: str, values: Any) -> Array:
    if not (batch := numbers(name, values)).ndim or not batch.size:
        raise ValueError(f"{name} must be a list of one or more, not {values!r}")
    return batch


def as_points(observations: Array, dimensions: int | None = None) -> FloatArray:
    points = np.ascontiguousarray(observations, np.float64).reshape(len(observations), -1)
    if dimensions not in (None, points.shape[1]):
        raise ValueError(
            f"the basis takes observations of {dimensions} numbers, not {points.shape[1]}"
        )
    return points


def limit_size(basis: Basis, size: int, limit: int = MAX_DENSE_FEATURES) -> int:
    if size > limit:
        raise ValueError(
            f"{type(basis).__name__} would have {size:,} features, over the limit of {limit:,}: "
            "choose a coarser one"
        )
    return size


@kernel
def _moved(points: FloatArray, low: FloatArray, span: FloatArray) -> FloatArray:
    moved = np.empty(points.shape)
    for i in range(len(points)):
        for j in range(len(low)):
            moved[i, j] = (points[i, j] - low[j]) / span[j]
    return moved


def _tame_range(values: FloatArray) -> tuple[float, float]:
    low, high = usual_range(values)
    least, most = values.min(), values.max()
    if low <= least and most <= high:
        return least, most
    values = values[(values >= low) & (values <= high)]
    return values.min(), values.max()


@dataclass(eq=False)
class BoxBasis(Basis):
    """A basis laid over a box.

    Parameters
    ----------
    low, high
        The box's corners: one number, or one for each dimension. By default the range of the data,
        less any wild cells.
    """

    low: Any = field(default=None, kw_only=True)
    high: Any = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        self._ready = self.low is not None and self.high is not None
        if self._ready:
            low, high = floats("low", self.low).ravel(), floats("high", self.high).ravel()
            if len(low) != len(high) and 1 not in (len(low), len(high)):
                raise ValueError(f"low has {len(low)} numbers, but high has {len(high)}")
            low = np.full(max(len(low), len(high)), low)
            if (low > high).any():
                raise ValueError(f"low {low} must not exceed high {high}")
            self._low, self._span = low, np.where(high > low, high - low, 1.0)
            self._lay_out(len(low))

    @abstractmethod
    def _lay_out(self, dimensions: int) -> None:
        """Build whatever depends on the box."""

    @documented_like(Basis.fit)
    def fit(self, dataset: Dataset) -> Self:
        parts = [as_points(dataset.observations), as_points(dataset.next_observations)]
        ends = {}
        ranges: list[tuple[float, float]] = []
        for end, name in enumerate(("low", "high")):
            if (given := getattr(self, name)) is None:
                # Column by column: NumPy is slow along the long axis of a table.
                ranges = ranges or [
                    _tame_range(np.concatenate(own))
                    for own in zip(*(p.T for p in parts), strict=True)
                ]
                given = [pair[end] for pair in ranges]
            if np.size(given) not in (1, parts[0].shape[1]):
                raise ValueError(
                    f"{name} has {np.size(given)} numbers, but an observation {parts[0].shape[1]}"
                )
            ends[name] = np.full(parts[0].shape[1], np.ravel(given))
        return replace(self, **ends)

    def unit_points(self, observations: Array) -> FloatArray:
        """Observations moved so that the box becomes the unit cube."""
        if not self._ready:
            raise self._unfitted()
        return _moved(as_points(observations, len(self._low)), self._low, self._span)

    def _per_dimension(self, name: str, counts: Any, least: int) -> list[int]:
        values = numbers(name, counts).ravel().tolist()
        if len(values) not in (1, len(self._low)) or any(v < least or v % 1 for v in values):
            raise ValueError(
                f"{name} must be a whole number of at least {least}, or one for each of the "
                f"{len(self._low)} dimensions, not {counts}"
            )
        return [int(value) for value in values] * (len(self._low) // len(values))

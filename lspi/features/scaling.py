"""Putting columns on one scale, in a way that a wild cell or a skewed column cannot ruin."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from scipy.special import ndtr

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats, integers
from lspi._utils.compiled import kernel
from lspi.data import oddities
from lspi.data.dataset import Dataset
from lspi.data.encoding import Column
from lspi.features.basis import as_points
from lspi.features.relevance import idle_columns
from lspi.storage.registry import saved_type

_IDLE_WEIGHT = 0.02
_SCORES = np.linspace(-3, 3, 49)


@kernel
def _standardised(
    points: FloatArray, columns: IntArray, centre: FloatArray, scale: FloatArray
) -> FloatArray:
    result = np.empty((len(points), len(columns)))
    for i in range(len(points)):
        for j in range(len(columns)):
            result[i, j] = (points[i, columns[j]] - centre[j]) * scale[j]
    return result


def _warp(values: FloatArray) -> FloatArray | None:
    """The two rows of a rising broken line that tames the column. None if it needs none.

    A skewed column becomes its normal scores. Wild cells stay far from the others, where they
    teach nothing false: at the others' edge, one would pass for a real extreme.
    """
    if oddities.is_skewed(values):
        knots, place = np.unique(oddities.quantiles(values, ndtr(_SCORES)), return_inverse=True)
        return np.array([knots, np.bincount(place, _SCORES) / np.bincount(place)])
    if len(oddities.wild_cells(values)):
        return np.array([oddities.usual_range(values)] * 2)
    return None


def _warped(points: FloatArray, warps: Sequence[tuple[int, FloatArray]]) -> FloatArray:
    points = points.copy() if warps else points
    for column, (knots, images) in warps:
        points[:, column] = np.interp(points[:, column], knots, images)
    return points


def _weights(spread: FloatArray, described: Sequence[Column], idle: Sequence[Column]) -> FloatArray:
    """Each position's spread once scaled.

    A category or a time counts as much as one number, however many positions it fills. Rows that
    differ only in an idle column stay near each other, and so share what they show.
    """
    weights = np.ones(len(spread))
    for column in described:
        if column.marks_missing:
            weights[column.start + 1] = spread[column.start + 1]
        elif size := np.linalg.norm(spread[column.positions]):
            weights[column.positions] = spread[column.positions] / size
        weights[column.positions] *= _IDLE_WEIGHT if column in idle else 1.0
    return weights


def clocks_in(dataset: Dataset) -> list[int]:
    """The positions that only count rows or episodes. A table was checked as it was read."""
    flat = dataset.observations.reshape(len(dataset), -1)
    if dataset.reading is not None or flat.shape[1] == 1:
        return []
    suspects = [place for place, values in enumerate(flat.T) if oddities.may_count(values)]
    if not suspects:
        return []
    episodes = dataset.episode_numbers()
    outcomes = oddities.Outcomes(dataset.actions, dataset.rewards, dataset.terminated, episodes)
    return [
        place
        for place in suspects
        if oddities.counts_up(flat[:, place], episodes)
        and not outcomes.depend_on_size(flat[:, place])
    ]


def tame_rows(*observations: Array) -> BoolArray:
    """Those with no wild cell in any of these arrays, or all if most have one."""
    tame = np.ones(len(observations[0]), np.bool_)
    for seen in observations:
        for values in seen.reshape(len(seen), -1).T:
            if len(wild := oddities.wild_cells(values)) and not oddities.is_skewed(values):
                tame[wild] = False
    return tame | (tame.mean() < 0.5)


def without_wild_rows(dataset: Dataset) -> Dataset:
    """For judging candidates: one faulty reading would ruin a model of the dynamics."""
    # Within a box that the user stated, no amount is a fault.
    may_be_wild = dataset.schema.is_continuous and not dataset._action_space_given
    amounts = [dataset.actions] * may_be_wild
    tame = tame_rows(dataset.observations, dataset.next_observations, *amounts)
    return dataset if tame.all() else dataset[tame]


@saved_type
@dataclass(eq=False)
class Standardiser:
    """Keeps the columns that vary and repeat no earlier one, at zero mean and unit spread."""

    columns: Any
    centre: Any
    scale: Any
    warps: list[tuple[int, FloatArray]] = field(default_factory=list)
    """Columns that first pass through a broken line, with its knots and their images."""
    clocks: list[int] = field(default_factory=list)
    """Columns that were left out, although they vary."""

    def __post_init__(self) -> None:
        self.columns = integers("columns", self.columns)
        self.centre, self.scale = floats("centre", self.centre), floats("scale", self.scale)
        shapes = {each.shape for each in (self.columns, self.centre, self.scale)}
        if shapes != {(self.columns.size,)} or self.columns.min() < 0:
            raise ValueError("a standardiser needs a centre and a scale for each column")
        self._needed = int(self.columns.max()) + 1

    @classmethod
    def for_data(cls, dataset: Dataset) -> Self:
        seen = np.concatenate([dataset.observations, dataset.next_observations])
        plain = cls.of(seen, clocks_in(dataset))
        columns = dataset.schema.columns or []
        if len(plain.columns) == 1 or all(column.is_plain for column in columns):
            return plain
        spread = np.zeros(columns[-1].positions.stop)
        spread[plain.columns] = 1 / plain.scale
        weights = _weights(spread, columns, idle_columns(dataset, columns))[plain.columns]
        # A kernel's width assumes a mean square of 1.
        return replace(plain, scale=plain.scale * weights / np.sqrt(np.mean(weights**2)))

    @classmethod
    def of(cls, observations: Array, clocks: Collection[int] = ()) -> Self:
        points = as_points(observations)
        varying = np.flatnonzero(np.ptp(points, axis=0) > 0)
        varying = varying[~np.isin(varying, list(clocks))]
        if not len(varying):
            return cls([0], points[0, :1], [0.0 if clocks else 1.0], clocks=list(clocks))
        found = ((column, _warp(points[:, column])) for column in varying.tolist())
        warps = [(column, warp) for column, warp in found if warp is not None]
        points = _warped(points, warps)
        centre, spread = points.mean(axis=0), points.std(axis=0)
        for column, (knots, _) in warps:
            if len(knots) == 2:
                values = points[:, column]
                tame = values[(knots[0] < values) & (values < knots[1])]
                centre[column], spread[column] = tame.mean(), tame.std()
        correlations = np.atleast_2d(np.corrcoef(points[:, varying].T))
        repeats = np.triu(abs(correlations) > 1 - 1e-9, 1).any(axis=0)
        kept = varying[~repeats]
        warps = [(column, warp) for column, warp in warps if column in kept]
        return cls(kept, centre[kept], 1 / spread[kept], warps, list(clocks))

    def apply(self, observations: Array) -> FloatArray:
        points = as_points(observations)
        if points.shape[1] < self._needed:
            raise ValueError(f"observations need {self._needed} numbers, not {points.shape[1]}")
        if self.warps:
            points = _warped(points, self.warps)
        return _standardised(points, self.columns, self.centre, self.scale)

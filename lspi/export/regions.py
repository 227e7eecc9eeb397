"""Whether the log had anything like each row."""

from functools import singledispatch

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.export.features import unknown
from lspi.export.graph import Tensor
from lspi.export.inputs import Points
from lspi.values.region import (
    MARK_ROUNDING,
    DeferredRegion,
    KnownCategories,
    KnownStates,
    Neighbourhood,
    Region,
)

_FIRST_LANDMARKS = 16
"""They are spread over the whole log, so nearly every row is near one of them."""


@singledispatch
def contained(region: Region, points: Points) -> Tensor:
    """(rows, 1)."""
    raise unknown(region)


@contained.register
def _(region: DeferredRegion, points: Points) -> Tensor:
    return contained(region.region, points)


@contained.register
def _(region: KnownStates, points: Points) -> Tensor:
    return (points.places_among(region.states) <= len(region.states) - 1).unsqueezed()


@contained.register
def _(region: KnownCategories, points: Points) -> Tensor:
    gaps = (points.rows.columns(region.positions) - region.marks).op("Abs")
    return contained(region.region, points) & (gaps.reduced("Min") > MARK_ROUNDING)


@contained.register
def _(region: Neighbourhood, points: Points) -> Tensor:
    rows = points.rows
    inside = (rows.op("Max", region.low).op("Min", region.high) - rows).reduced("SumSquare") <= 0
    if not len(region.columns):
        return inside
    return inside & _near_a_landmark(region, points.columns(region.columns)).unsqueezed()


def _near_a_landmark(region: Neighbourhood, rows: Tensor) -> Tensor:
    """Only the rows that are far from the first landmarks are measured against the others."""

    def near(rows: Tensor, landmarks: FloatArray) -> Tensor:
        nearest = rows.closeness(region.scale, landmarks).reduced("Max", keepdims=False)
        return nearest >= -(region.radius**2)

    is_near = near(rows, region.landmarks[:_FIRST_LANDMARKS])
    if not len(others := region.landmarks[_FIRST_LANDMARKS:]):
        return is_near
    places = is_near.op("Not").op("NonZero", gives=np.int64).shaped("Reshape", [-1])
    return is_near.op("ScatterElements", places, near(rows.op("Gather", places), others))

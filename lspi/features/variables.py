"""States that can be listed, described by a few whole numbers each."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, FloatArray, IntArray, floats
from lspi.data.positions import Positions
from lspi.data.schema import Schema
from lspi.features.basis import Active, SlotBasis, as_points
from lspi.features.indicators import Tabular
from lspi.storage.registry import saved_type

_AXES = 3


def _coordinates(space: Any, shape: tuple[int, ...] = ()) -> IntArray:
    """For each number of a flattened value: its place in its own array, along the last axes."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        parts = space.values() if isinstance(space, spaces.Dict) else space
        return np.vstack([_coordinates(part, (spaces.flatdim(part),)) for part in parts])
    shape = (*[1] * _AXES, *(space.shape if isinstance(space, spaces.Box) else shape))
    shape = (int(np.prod(shape[: 1 - _AXES])), *shape[1 - _AXES :])
    return np.indices(shape).reshape(_AXES, -1).T


def _places(schema: Schema) -> IntArray:
    positions = Positions.of(schema.metadata)
    plain = _coordinates(None, schema.observation_shape or ())
    if positions is None:
        own = _coordinates(schema.observation_space, schema.observation_shape or ())
    else:
        own = np.vstack([plain[:1], _coordinates(positions.spaces[0], (positions.widths[0],))])
    return own if len(own) == len(plain) else plain


def _candidates(points: FloatArray, places: IntArray, alone: int) -> FloatArray:
    """Neighbouring flags of which at most one is set tell where something is: a number an axis."""
    found: list[FloatArray] = []
    run: list[int] = []

    def close() -> None:
        for axis in places[run].T if len(run) > 1 else [np.zeros(1)] * len(run):
            found.append(np.zeros(len(places)))
            found[-1][run] = 1 + axis - axis.min()
        run.clear()

    taken = np.zeros(len(points), np.bool_)
    for place, column in enumerate(points.T):
        is_flag = place >= alone and np.isin(column, (0, 1)).all()
        is_apart = bool(run) and places[place].tolist() <= places[run[-1]].tolist()
        if not is_flag or is_apart or taken.all() or (taken & (column != 0)).any():
            close()
            taken[:] = False
        if is_flag:
            run.append(place)
            taken |= column != 0
        elif len(values := np.unique(column)) > 1:
            step = 1.0 if place < alone else np.diff(values).min()
            found.append((np.arange(len(places)) == place) / step)
    close()
    return np.array(found)


def variables_of(states: Array, schema: Schema) -> FloatArray:
    """The matrix that takes flat observations to their variables, once rounded.

    A variable that the earlier ones determine is left out. In a turn-based game the first is the
    mover.
    """
    points, kept = as_points(states), []
    group = np.zeros(len(points), np.int64)
    for weights in _candidates(points, _places(schema), int(schema.takes_turns)):
        own = np.unique(np.rint(points @ weights), return_inverse=True)[1]
        finer = np.unique(group * len(points) + own, return_inverse=True)[1]
        if finer.max() > group.max():
            kept.append(weights)
            group = finer
    return np.reshape(kept, (-1, points.shape[1])).T


def coded(observations: Array, variables: FloatArray) -> IntArray:
    return np.rint(as_points(observations, len(variables)) @ variables).astype(np.int64)


@saved_type
@dataclass(eq=False)
class VariableTable(SlotBasis):
    """A table over settings of the variables, which may include some that were never observed."""

    variables: FloatArray
    table: Tabular

    def __post_init__(self) -> None:
        self.variables = floats("variables", self.variables)
        if self.variables.shape[1:] != np.shape(self.table.cells)[1:]:
            raise ValueError("the table's cells do not fit the variables")

    def active(self, observations: Array) -> Active:
        return self.table.active(coded(observations, self.variables))

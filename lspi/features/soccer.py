"""Soccer bases (thesis §9.7), all from the attacker's view.

When the second player has the ball the pitch is mirrored, the players trade places and the
features are negated. Distances are shares of the pitch, so weights carry over to any grid.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, FloatArray, IntArray, integers, refuse_rows
from lspi._utils.checks import check_int
from lspi._utils.compiled import inlined, kernel
from lspi._utils.docstrings import documented_like
from lspi.data.dataset import Dataset
from lspi.envs.domain import all_within
from lspi.features.basis import Active, Basis, SlotBasis
from lspi.storage.registry import saved_type

_BASIC, _EXTENDED = 36, 56
_REACH = 3
"""The local basis tells cells apart up to this far from the goal line and from the attacker."""
_LOCAL_CELLS = (_REACH + 1) * 4 * (2 * _REACH + 1) ** 2
_LEFT_RIGHT, _UP_DOWN = np.array([0, 1, 3, 2, 4]), np.array([1, 0, 2, 3, 4])


@inlined
def _outside_goal(row: int, rows: int) -> int:
    """Rows to the goal zone: negative above it, positive below."""
    return min(row - rows // 4, 0) + max(row - (rows - 1 - rows // 4), 0)


@inlined
def _put(buffer: FloatArray, start: int, values: Any) -> None:
    for j in range(len(values)):
        buffer[start + j] = values[j]


@inlined
def _thesis_features(
    out: FloatArray, row: int, column: int, down: int, ahead: int, rows: int, columns: int
) -> None:
    """The defender is `down` rows below the attacker and `ahead` columns nearer the goal."""
    outside, defender_outside = _outside_goal(row, rows), _outside_goal(row + down, rows)
    x, y = (columns - 1 - column) / (columns - 1), outside / max(rows - 1, 1)
    dx, dy = ahead / (columns - 1), down / max(rows - 1, 1)
    upper, lower = 1.0 * (row == rows // 4), 1.0 * (row == rows - 1 - rows // 4)
    within, defender_within = 1.0 * (outside == 0), 1.0 * (defender_outside == 0)
    through = abs(outside) < abs(defender_outside) - ahead
    near = abs(down) + abs(ahead) <= 2
    if through and not near:
        _put(out, 0, (1.0, x, y, x * y))
        _put(out, 36, (x * x, y * y, upper, lower, within))
    elif through:
        _put(out, 4, (1.0, x, y, x * y, upper, lower, dx, dy))
        _put(out, 41, (x * x, y * y, within, dx * dy))
    elif not near:
        _put(out, 12, (1.0, x, y, x * y, upper, lower, dy))
        _put(out, 45, (x * x, y * y, within, dx, dy * dy, dx * dx, dx * dy, defender_within))
    else:
        on_line = 1.0 * (column + ahead == columns - 1)
        _put(out, 19, (x, y, x * y, upper, lower, on_line, defender_within))
        # Ten places: a defender straight behind the attacker is always beaten.
        out[26 + (int(down > 0), 4 + down - int(down > 0), 7 + down, 9)[ahead + 1]] = 1.0
        _put(out, 53, (x * x, y * y, within))


@kernel
def _features(
    states: IntArray, rows: int, columns: int, size: int, local: bool, places: Array
) -> FloatArray:
    """By slot. Each view has its own columns, so that its weights can be tied to the others'."""
    width = size + local * _LOCAL_CELLS
    values, places[:] = np.zeros(places.shape), -1
    buffer = np.empty(_EXTENDED)
    for i in range(len(states)):
        holder = states[i, 4]
        row, column = states[i, 2 * holder], states[i, 2 * holder + 1]
        down, ahead = states[i, 2 - 2 * holder] - row, states[i, 3 - 2 * holder] - column
        if holder:
            column, ahead = columns - 1 - column, -ahead
        flipped = local and (2 * row, down) > (rows - 1, 0)
        if flipped:
            row, down = rows - 1 - row, -down
        buffer[:] = 0
        _thesis_features(buffer, row, column, down, ahead, rows, columns)
        at, first = 0, (holder + 2 * flipped) * width
        for j in range(size):
            if buffer[j] != 0:
                values[i, at], places[i, at] = buffer[j] * (1 - 2 * holder), first + j
                at += 1
        if local:
            cell = min(columns - 1 - column, _REACH) * 4 + min(max(row - rows // 4, -2), 1) + 2
            for offset in (down, ahead):
                cell = cell * (2 * _REACH + 1) + min(max(offset, -_REACH), _REACH) + _REACH
            values[i, at], places[i, at] = 1 - 2 * holder, first + size + cell
    return values


@saved_type
@dataclass(eq=False)
class SoccerBasis(SlotBasis):
    """The thesis's 36 features for each pair of actions, 900 in all.

    Parameters
    ----------
    extended
        Use its 56 for larger pitches, 1,400 in all.
    local
        Our addition. It also mirrors the pitch top to bottom, and adds an indicator of the exact
        position near the goal and near the defender.
    rows, columns
        The size of the pitch. By default the data's.
    """

    extended: bool = False
    local: bool = False
    rows: int | None = None
    columns: int | None = None

    @property
    def _size(self) -> int:
        return _EXTENDED if self.extended else _BASIC

    @property
    def _width(self) -> int:
        return self._size + self.local * _LOCAL_CELLS

    @documented_like(Basis.fit)
    def fit(self, dataset: Dataset) -> Self:
        fitted = self.suited_to(dataset.observation_space)
        if fitted.rows is None or fitted.columns is None:
            raise ValueError("the data has no observation space: give SoccerBasis rows and columns")
        return fitted

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        if not isinstance(observation_space, spaces.Box) or observation_space.shape != (5,):
            return self
        rows, columns = (int(last) + 1 for last in observation_space.high[:2])
        same = (rows, columns) == (self.rows, self.columns)
        return self if same else replace(self, rows=rows, columns=columns)

    def __post_init__(self) -> None:
        self._pitch = None
        if self.rows is not None and self.columns is not None:
            self._pitch = check_int("rows", self.rows), check_int("columns", self.columns, 2)
            self._first, self._last = np.zeros(5, np.int64), np.array([*self._pitch * 2, 2]) - 1

    def active(self, observations: Array) -> Active:
        if self._pitch is None:
            raise self._unfitted()
        states = integers("observation", observations).reshape(len(observations), 5)
        if not all_within(states, self._first, self._last):
            problem = "is off the {}×{} pitch: for another grid use agent.transfer(env)"
            outside = (states < 0) | (states > self._last)
            refuse_rows("observation", outside, states, problem.format(*self._pitch))
        places = np.empty((len(states), 16), np.int32)
        values = _features(states, *self._pitch, self._size, bool(self.local), places)
        return Active(places, values, (4 if self.local else 2) * self._width)

    def ties(self, actions: int) -> IntArray:
        if actions != 25:
            raise ValueError(f"SoccerBasis is for 5 × 5 actions, not {actions}")
        first, second = np.divmod(np.arange(25), 5)
        views = [(first, second), (_LEFT_RIGHT[second], _LEFT_RIGHT[first])]
        if self.local:
            views += [(_UP_DOWN[attacker], _UP_DOWN[defender]) for attacker, defender in views]
        blocks = np.column_stack([5 * attacker + defender for attacker, defender in views])
        return (blocks[:, :, None] * self._width + np.arange(self._width)).reshape(25, -1)

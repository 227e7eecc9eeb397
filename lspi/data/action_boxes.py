"""Actions that are amounts, such as doses and set-points."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, FloatArray, refuse_rows

Levels: TypeAlias = list[list[float] | None]
"""For each column of a box, the only values that it takes, or None if it takes any."""

ACTION_KINDS = ("unordered", "ordered", "continuous")
MOST_ACTION_COLUMNS = 6
"""Of one agent."""
FEW_ACTIONS = 16
"""Up to this many numbered actions are each learned on their own."""
_MOST_FRACTIONS = 20
_ROUNDING = 1e-6


def is_continuous(held: Array, rows: int) -> bool:
    """Whether a column with these distinct values is a measured amount, not a few settings."""
    return bool((held * 1.0 % 1).any()) and len(held) > min(_MOST_FRACTIONS, rows / 5)


def spanning_box(columns: Array) -> spaces.Box:
    """The smallest that holds these rows."""
    low, high = (end.astype(np.float64) for end in (columns.min(axis=0), columns.max(axis=0)))
    return spaces.Box(low, high, dtype=np.float64)


def as_written(held: Array) -> list[float]:
    """A float32's 0.1 stays 0.1."""
    return [float(str(each)) for each in held]


def inferred_box(actions: Array) -> tuple[spaces.Box, Levels] | None:
    """For arrays that came with no space. None unless some column is continuous."""
    columns = actions.reshape(len(actions), -1)
    if actions.dtype.kind != "f" or not (columns % 1).any():
        return None
    held = [np.unique(column) for column in columns.T]
    levels = [None if is_continuous(own, len(actions)) else as_written(own) for own in held]
    return None if all(levels) else (spanning_box(columns), levels)


def enclosing(boxes: Sequence[Any]) -> spaces.Box:
    return spanning_box(np.array([end for box in boxes for end in (box.low, box.high)]))


def unbounded(space: Space[Any] | None) -> Space[Any] | None:
    """A box of the same shape that holds anything. Other spaces stay as they are."""
    if not isinstance(space, spaces.Box):
        return space
    return spaces.Box(-np.inf, np.inf, space.shape, np.float64)


def limits(box: Any) -> tuple[FloatArray, FloatArray]:
    """The lowest and the highest value of each column."""
    return box.low.astype(np.float64).ravel(), box.high.astype(np.float64).ravel()


def outside(columns: Array, box: spaces.Box) -> BoolArray:
    """Cell by cell, by more than a float32 rounds."""
    low, high = limits(box)
    slack = _ROUNDING * np.nan_to_num([abs(low), abs(high)], posinf=0).max(axis=0)
    return (columns < low - slack) | (columns > high + slack)


def require_few_columns(count: int) -> None:
    if not 0 < count <= MOST_ACTION_COLUMNS:
        raise ValueError(
            f"the actions have {count} dimensions, over the limit of {MOST_ACTION_COLUMNS}: a log "
            "cannot cover so large a box"
        )


def require_within(name: str, actions: Array, space: Space[Any] | None) -> None:
    if isinstance(space, spaces.Box):
        columns = actions.reshape(len(actions), -1)
        problem = (
            f"is outside the action space, {space}: widen the space or, if the system cuts such "
            "actions to its limits, clip them"
        )
        refuse_rows(name, outside(columns, space), columns, problem)

"""The observations that a picture shows: a grid over one or two of their columns."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, floats
from lspi.data.schema import Schema

_GRID_POINTS, _MOST_WHOLE_POINTS = 200, 2000


def whole_bounds(schema: Schema) -> tuple[Array, Array] | None:
    """The least and the most of each column, if the observations are whole numbers."""
    space: Any = schema.observation_space
    if isinstance(space, spaces.Discrete):
        return np.array([space.start]), np.array([space.start + space.n - 1])
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.ravel(), (space.start + space.nvec - 1).ravel()
    is_whole = isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.integer)
    return (space.low.ravel(), space.high.ravel()) if is_whole else None


def _are_whole(agent: Any) -> bool:
    """Whether it was fitted on whole numbers. A dataset need not state its space."""
    seen = getattr(getattr(agent.policy_, "q", None), "probe", None)
    if seen is not None:
        return seen.dtype.kind in "iu"
    # A clone has no Q-function, but one that counts keeps its states, as floats.
    states = getattr(getattr(agent.policy_, "logger", None), "states", None)
    return states is not None and not (states % 1).any()


def _line(first: float, last: float, is_whole: bool, most_whole: int) -> Array:
    if not is_whole:
        return np.linspace(first, last, _GRID_POINTS)
    first, last = math.ceil(first), math.floor(last)
    return np.arange(first, last + 1, max(-((last + 1 - first) // -most_whole), 1))


def grid_over(
    agent: Any, low: Any, high: Any, dimensions: Sequence[int], at: Any
) -> tuple[list[Array], Array]:
    """The values along each plotted dimension, and the observations on their grid."""
    schema = agent.policy_.schema
    size, bounds = math.prod(schema.observation_shape), whole_bounds(schema)
    shown = list(dimensions[:size])
    if not (len(set(shown)) == len(shown) in (1, 2) and all(-size <= i < size for i in shown)):
        raise ValueError(f"dimensions must be one or two of the observation's {size} columns")
    if bounds is not None:
        low, high = (
            own[shown] if end is None else end for end, own in zip((low, high), bounds, strict=True)
        )
    if low is None or high is None:
        raise ValueError("say which observations to plot: pass low and high")
    is_whole = bounds is not None or _are_whole(agent)
    most = _MOST_WHOLE_POINTS if len(shown) == 1 else _GRID_POINTS
    low, high = floats("low", low).ravel(), floats("high", high).ravel()
    if not len(low) == len(high) == len(shown):
        raise ValueError(f"low and high need one number for each of dimensions {shown}")
    if (low > high).any():
        raise ValueError("low must not be above high")
    lines = [_line(first, last, is_whole, most) for first, last in zip(low, high, strict=True)]
    grid = np.zeros((math.prod(map(len, lines)), size)) + np.ravel(at)
    grid[:, shown] = np.column_stack([mesh.ravel() for mesh in np.meshgrid(*lines)])
    grid = grid.astype(np.int64) if is_whole and not (grid % 1).any() else grid
    return lines, grid.reshape(len(grid), *schema.observation_shape)

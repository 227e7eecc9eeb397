"""How observations and actions of each Gymnasium space are laid out in arrays."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import concatenate, create_empty_array

from lspi._utils.arrays import (
    Array,
    BoolArray,
    IntArray,
    all_settings,
    integers,
    numbers,
    refuse_rows,
)

_ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


def is_structured(space: Space[Any] | None) -> bool:
    """Whether its values are stored flattened, as those of Dict and Tuple spaces are."""
    return space is not None and not isinstance(space, _ARRAY_SPACES)


def row_shape(space: Space[Any]) -> tuple[int, ...]:
    if not is_structured(space):
        return space.shape or ()
    try:
        return (spaces.flatdim(space),)
    except (ValueError, NotImplementedError) as error:
        raise ValueError(
            f"{space} has no fixed size, so it cannot be stored in rows: wrap the env to give one"
        ) from error


def flatten_rows(space: Space[Any], values: Any) -> Array:
    """Rows from a list of structured values, from a vector env's batch, or from rows."""
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values
    if isinstance(space, spaces.Dict) and isinstance(values, dict):
        parts = [_flatten_part(part, values[key]) for key, part in space.items()]
    elif isinstance(space, spaces.Tuple) and isinstance(values, tuple):
        parts = [_flatten_part(*pair) for pair in zip(space, values, strict=True)]
    else:
        parts = [np.array([spaces.flatten(space, value) for value in values])]
    return np.hstack(parts)


def _flatten_part(space: Space[Any], values: Any) -> Array:
    if isinstance(space, spaces.Box):
        return np.asarray(values, space.dtype).reshape(len(values), -1)
    return flatten_rows(space, values if is_structured(space) else list(values))


def holds_one(space: Space[Any], value: Any) -> bool:
    """Whether `value` is a single value of a structured space, rather than a batch."""
    if isinstance(space, spaces.Dict) and isinstance(value, dict):
        key = next(iter(space))
        return holds_one(space[key], value[key])
    if isinstance(space, spaces.Tuple) and isinstance(value, tuple):
        return holds_one(space[0], value[0])
    if is_structured(space):
        return not isinstance(value, list | np.ndarray) and value in space
    return np.shape(value) == space.shape


def observation_batch(
    values: Any, shape: tuple[int, ...], space: Space[Any] | None
) -> tuple[Array, bool]:
    """Checked rows of the given shape, and whether `values` was a single observation."""
    if space is not None and is_structured(space) and not isinstance(values, np.ndarray):
        single = holds_one(space, values)
        rows = flatten_rows(space, [values] if single else values)
        return numbers("observation", rows), single
    array = numbers("observation", values)
    if array.shape == shape:
        return array[None], True
    if array.shape[1:] == shape:
        return array, False
    if shape in ((), (1,)) and array.shape[1:] in ((), (1,)):
        return array.reshape(-1, *shape), array.ndim == 0
    raise ValueError(
        f"observation has shape {array.shape}; expected {shape}, or a batch of that shape"
    )


def choices(space: Space[Any]) -> tuple[IntArray, IntArray]:
    """The first value and the number of values of each column of a discrete space."""
    if isinstance(space, spaces.Discrete):
        return np.array([space.start], np.int64), np.array([space.n], np.int64)
    if isinstance(space, spaces.MultiDiscrete):
        return space.start.astype(np.int64).ravel(), space.nvec.astype(np.int64).ravel()
    raise ValueError(f"a discrete space is needed here, not {space}")


def all_can_act(masks: BoolArray, sizes: IntArray) -> Any:
    """Whether each row leaves every agent an action. The agents' masks lie side by side."""
    return np.logical_or.reduceat(masks, np.cumsum(sizes) - sizes, axis=1).all(axis=1)


def joint_masks(masks: BoolArray, sizes: IntArray) -> BoolArray:
    """Which joint actions, in row-major order, are legal for every agent."""
    joint, *others = np.split(masks, np.cumsum(sizes)[:-1], axis=1)
    for own in others:
        joint = (joint[:, :, None] & own[:, None]).reshape(len(masks), -1)
    return joint


def joint_actions(space: Space[Any]) -> IntArray:
    """Every action of a discrete space, in row-major order."""
    first, sizes = choices(space)
    joint = all_settings(sizes) + first
    return joint.reshape(len(joint), *space.shape or ())


def rows_differ(first: Array, second: Array) -> BoolArray:
    """Row by row, by more than a float32 rounds."""
    axes = tuple(range(1, first.ndim))
    differ = np.asarray((first != second).any(axis=axes))
    if first.dtype.kind == "f" or second.dtype.kind == "f":
        rows = np.flatnonzero(differ)
        differ[rows] = (abs(first[rows] - second[rows]) > 2e-7 * abs(second[rows])).any(axis=axes)
    return differ


def flat_order(source: Any, target: Any) -> IntArray:
    """Where each number of `target`'s flat rows lies in those of `source`, an equal space.

    Two Dict spaces are equal whatever the order of their keys, but are flattened in that order.
    """
    if not isinstance(source, spaces.Dict | spaces.Tuple):
        return np.arange(spaces.flatdim(source))
    own, wanted = (
        list(each.keys() if isinstance(each, spaces.Dict) else range(len(each)))
        for each in (source, target)
    )
    parts: Any = source.spaces
    starts = dict(zip(own, np.cumsum([0, *(spaces.flatdim(parts[k]) for k in own)]), strict=False))
    return np.concatenate([starts[key] + flat_order(parts[key], target[key]) for key in wanted])


def is_discrete(space: Space[Any] | None) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def members(name: str, values: Any, space: Space[Any]) -> IntArray:
    """Rows checked to lie in a discrete space."""
    rows = integers(name, values)
    first, sizes = choices(space)
    columns = rows.reshape(len(rows), -1)
    refuse_rows(name, (columns < first) | (columns >= first + sizes), columns, f"is not in {space}")
    return rows


def as_batch(space: Space[Any], rows: Array) -> Any:
    """Rows as a vector env would give them: a dict or tuple of arrays if `space` is structured."""
    if not is_structured(space):
        return np.array(rows)
    empty: Any = create_empty_array(space, len(rows))
    return concatenate(space, [spaces.unflatten(space, row) for row in rows], empty)

"""Checks that turn a user's arrays into a dataset's columns, naming the field and row at fault."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, flags, floats, integers, numbers, refuse_rows
from lspi.data.spaces import (
    all_can_act,
    choices,
    flatten_rows,
    is_discrete,
    is_structured,
    members,
    row_shape,
)

REQUIRED = ("observations", "actions", "rewards", "next_observations", "terminated", "truncated")
OPTIONAL = (
    "action_masks",
    "next_action_masks",
    "weights",
    "episode_ids",
    "states",
    "agent_rewards",
    "local_rewards",
)
_CONVERTERS = {
    "rewards": floats,
    "terminated": flags,
    "truncated": flags,
    "action_masks": flags,
    "next_action_masks": flags,
    "weights": floats,
    "episode_ids": integers,
    "agent_rewards": floats,
    "local_rewards": floats,
}
_SCALARS = ("rewards", "terminated", "truncated", "weights", "episode_ids")
_MASKS = ("action_masks", "next_action_masks")


def checked_columns(
    given: Mapping[str, Any],
    observation_space: Space[Any] | None,
    action_space: Space[Any] | None,
) -> tuple[dict[str, Array], Space[Any]]:
    """The columns, and the action space, inferred from them if need be."""
    space_of = {
        "observations": observation_space,
        "next_observations": observation_space,
        "actions": action_space,
    }
    for name, space in (("observation_space", observation_space), ("action_space", action_space)):
        if not isinstance(space, Space | None):
            raise TypeError(f"{name} must be a Gymnasium space, such as Discrete(3), not {space!r}")
    columns = {}
    for name, values in given.items():
        if values is None and name in (*OPTIONAL, "truncated"):
            continue
        if (space := space_of.get(name)) is not None and is_structured(space):
            values = flatten_rows(space, values)
        columns[name] = _CONVERTERS.get(name, numbers)(name, values)
    rows = common_length(columns)
    columns.setdefault("truncated", np.zeros(rows, np.bool_))

    action_space = action_space if action_space is not None else _infer_action_space(columns)
    space_of["actions"] = action_space
    for name, values in columns.items():
        if name in _SCALARS:
            columns[name] = _with_row_shape(name, values, ())
        elif name in _MASKS:
            columns[name] = _with_row_shape(name, values, (int(choices(action_space)[1].sum()),))
        elif name in ("agent_rewards", "local_rewards"):
            columns[name] = values.reshape(rows, -1)
        elif (space := space_of.get(name)) is not None:
            values = _with_row_shape(name, values, row_shape(space))
            columns[name] = members(name, values, space) if is_discrete(space) else values
    columns["next_observations"] = _with_row_shape(
        "next_observations", columns["next_observations"], columns["observations"].shape[1:]
    )
    _check_values(columns, action_space)
    return columns, action_space


def common_length(columns: Mapping[str, Array]) -> int:
    for name, values in columns.items():
        if values.ndim == 0:
            raise ValueError(f"{name} must have one row per transition, but is a single value")
        if len(values) != (rows := len(columns["observations"])):
            raise ValueError(f"{name} has {len(values)} rows, but observations has {rows}")
    if not columns["observations"].size:
        raise ValueError("the dataset is empty: observations holds no values")
    return rows


def _with_row_shape(name: str, values: Array, shape: tuple[int, ...]) -> Array:
    found = values.shape[1:]
    if found != shape and not math.prod(found) == math.prod(shape) == 1:
        raise ValueError(f"{name} has shape {values.shape}; expected {(len(values), *shape)}")
    return values.reshape(len(values), *shape)


def _infer_action_space(columns: Mapping[str, Array]) -> Space[Any]:
    actions = integers(
        "actions",
        columns["actions"],
        "is not a whole number; continuous actions need action_space=Box(...), and no agent here "
        "learns from them",
    )
    actions = actions.reshape(len(actions), -1)
    refuse_rows("actions", actions < 0, actions, "is negative: pass Discrete(n, start=...)")
    sizes = actions.max(axis=0) + 1
    if len(sizes) > 1:
        return spaces.MultiDiscrete(sizes)
    widths = [columns[name].shape[1] for name in _MASKS if np.ndim(columns.get(name, 0)) == 2]
    return spaces.Discrete(widths[0] if widths else int(sizes[0]))


def _check_values(columns: Mapping[str, Array], action_space: Space[Any]) -> None:
    if (weights := columns.get("weights")) is not None:
        refuse_rows("weights", weights < 0, weights, "is negative")
        if not weights.any():
            raise ValueError("weights are all zero")
    if (masks := columns.get("next_action_masks")) is not None:
        stuck = ~all_can_act(masks, choices(action_space)[1]) & ~columns["terminated"]
        refuse_rows("next_action_masks", stuck, masks, "allows no action, yet is not terminated")

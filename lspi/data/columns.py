"""Checks that turn a user's arrays into a dataset's columns, naming the field and row at fault."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, flags, floats, integers, numbers, refuse_rows
from lspi.data.action_boxes import Levels, inferred_box
from lspi.data.action_codes import ActionNames, coded_actions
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
    "action_probabilities",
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
    "action_probabilities": floats,
    "episode_ids": integers,
    "agent_rewards": floats,
    "local_rewards": floats,
}
_SCALARS = ("rewards", "terminated", "truncated", "weights", "episode_ids", "action_probabilities")
_MASKS = ("action_masks", "next_action_masks")


def checked_columns(
    given: Mapping[str, Any],
    observation_space: Space[Any] | None,
    action_space: Space[Any] | None,
    action_names: ActionNames | None,
) -> tuple[dict[str, Array], Space[Any], ActionNames | None, Levels | None]:
    """The columns, and the actions' space, names and levels, inferred from them if need be."""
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
        if name == "actions" and action_space is None and (texts := _texts(values)) is not None:
            columns[name] = texts
            continue
        columns[name] = _CONVERTERS.get(name, numbers)(name, values)
    rows = common_length(columns)
    columns.setdefault("truncated", np.zeros(rows, np.bool_))

    levels = None
    if action_space is None and (found := inferred_box(columns["actions"])):
        (action_space, levels), action_names = found, None
        columns["actions"] = columns["actions"].reshape(rows, -1)
    elif action_space is None:
        widths = (columns[name].shape[1] for name in _MASKS if np.ndim(columns.get(name, 0)) == 2)
        coded = coded_actions(columns["actions"], next(widths, None), action_names)
        columns["actions"], action_space, action_names = coded
    space_of["actions"] = action_space
    for name, values in columns.items():
        if name in _SCALARS:
            columns[name] = _with_row_shape(name, values, ())
        elif name in _MASKS:
            if not is_discrete(action_space):
                raise ValueError(f"{name} are for discrete actions, and these are {action_space}")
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
    return columns, action_space, action_names, levels


def in_order_of(names: list[str], frame: Any) -> Any:
    """The next observations in the order of the observations' columns, if their names tell."""
    present = list(getattr(frame, "columns", ()))
    for wanted in (names, [f"next_{name}" for name in names]):
        if set(wanted) == set(present):
            return frame[wanted]
    return frame


def _texts(actions: Any) -> Array | None:
    cells = np.asarray(actions, None if isinstance(actions, np.ndarray) else object)
    if cells.dtype.kind not in "OU" or not cells.size:
        return None
    return cells.astype(str) if all(isinstance(cell, str) for cell in cells.flat) else None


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


def faulty_rows(
    columns: Mapping[str, Array], observation_space: Space[Any] | None, action_space: Space[Any]
) -> dict[str, BoolArray]:
    """For each recorded column, the rows for whose values a dataset would be refused."""
    seen = dict.fromkeys(("observations", "next_observations"), observation_space)
    faults = {}
    for name, values in columns.items():
        flat = values.reshape(len(values), -1)
        flat = flat.astype(np.float64) if flat.dtype == object else flat
        sound = np.isfinite(flat)
        space = action_space if name == "actions" else seen.get(name)
        if space is not None and is_discrete(space):
            first, sizes = choices(space)
            sound &= (flat >= first) & (flat < first + sizes) & (flat == np.floor(flat))
        faults[name] = ~sound.all(axis=1)
    if (masks := columns.get("next_action_masks")) is not None:
        faults["next_action_masks"] = _stuck(masks, columns["terminated"], action_space)
    return {name: np.asarray(rows) for name, rows in faults.items() if rows.any()}


def _stuck(masks: BoolArray, terminated: BoolArray, action_space: Space[Any]) -> BoolArray:
    return ~all_can_act(masks, choices(action_space)[1]) & ~terminated


def impossible(probabilities: Array, action_space: Space[Any]) -> tuple[BoolArray, str]:
    """Those that no logged action can have, and why. A continuous action's is a density."""
    if isinstance(action_space, spaces.Box):
        return probabilities <= 0, "is not a positive density"
    return (probabilities <= 0) | (probabilities > 1), "is not in (0, 1]"


def _check_values(columns: Mapping[str, Array], action_space: Space[Any]) -> None:
    if (weights := columns.get("weights")) is not None:
        refuse_rows("weights", weights < 0, weights, "is negative")
        if not weights.any():
            raise ValueError("weights are all zero")
    if (probabilities := columns.get("action_probabilities")) is not None:
        wrong, problem = impossible(probabilities, action_space)
        refuse_rows("action_probabilities", wrong, probabilities, problem)
    if (masks := columns.get("next_action_masks")) is not None:
        stuck = _stuck(masks, columns["terminated"], action_space)
        refuse_rows("next_action_masks", stuck, masks, "allows no action, yet is not terminated")

"""What a table's action columns are together: a box or listed actions, of one agent or several."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, IntArray
from lspi.data.action_boxes import MOST_ACTION_COLUMNS, enclosing, outside, spanning_box
from lspi.data.action_codes import action_layout, are_consecutive
from lspi.data.names import plain
from lspi.data.schema import Schema, described
from lspi.data.tables.logged_actions import Taken
from lspi.data.tables.sheets import Sheet

_AN_AGENTS = re.compile(r"action_\d*\D.*|(.*_)?(agent|player)(_.*|\d+)?")


def laid_out_actions(
    sheet: Sheet, taken: Mapping[str, Taken], rows: IntArray, box: Any, like: Schema | None
) -> tuple[Array, Space[Any], dict[str, Any]]:
    """Those rows' actions as they are stored, their space, and what `metadata` says of them."""
    columns = list(taken.values())
    if not any(own.is_amount for own in columns):
        space, names = action_layout([own.labels for own in columns])
        first = [own.labels[0] if are_consecutive(own.labels) else 0 for own in columns]
        actions = np.column_stack([own.places[rows] for own in columns]) + first
        return actions, space, described(action_names=names)
    for name, own in taken.items():
        if any(isinstance(label, str) for label in own.labels[:1]):
            raise ValueError(
                f"the action column {name!r} holds text, and another holds amounts. One action "
                "cannot mix the two: number its values in their order, or observe it instead"
            )
    actions = np.column_stack([np.array(own.labels, float)[own.places[rows]] for own in columns])
    levels = [None if own.is_continuous else list(map(float, own.labels)) for own in columns]
    if box is None:
        box = spanning_box(actions)
        if like is not None and like.is_continuous:
            box, levels = enclosing([box, like.action_space]), like.action_levels or levels
    elif box.shape != (len(columns),):
        raise ValueError(f"action_space has shape {box.shape}, but the actions are {list(taken)}")
    for name, faults in zip(taken, outside(actions, box).T, strict=True):
        wrong = np.zeros(len(sheet.lines), np.bool_)
        wrong[rows] = faults
        sheet.refuse(name, wrong, f"is outside the action space, {box}")
    return actions, box, {"action_levels": levels} if any(levels) else {}


def are_agents(
    names: Sequence[str], space: Space[Any], has_sides: bool, stated: bool | None
) -> bool:
    """Whether each column is an agent's. `has_sides` says that agents have sides or rewards."""
    if len(names) < 2:
        return False
    if stated is not None or has_sides or isinstance(space, spaces.Box):
        return has_sides if stated is None else stated
    return len(names) > MOST_ACTION_COLUMNS or all(_AN_AGENTS.fullmatch(plain(n)) for n in names)

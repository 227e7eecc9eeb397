"""From the actions that a log holds, whatever their codes, to a Gymnasium space."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, IntArray, integers
from lspi.data.action_boxes import as_written
from lspi.data.names import folded

ActionNames: TypeAlias = list[list[Any] | None]
"""For each action column, its actions as written, or None where it stores them as they are."""

_FEW = 10


def are_consecutive(labels: Sequence[Any]) -> bool:
    whole = all(isinstance(each, Integral) and not isinstance(each, bool) for each in labels)
    return whole and list(labels) == list(range(labels[0], labels[0] + len(labels)))


def with_gaps_filled(held: Sequence[int]) -> Sequence[int]:
    """Small numbers that skip some are an env's actions, of which the log lacks a few."""
    if not isinstance(held[0], Integral):
        return held
    is_whole_range = len(held) > 1 and held[-1] - held[0] < len(held)
    if not is_whole_range and held[0] >= 0 and held[-1] < max(_FEW, 2 * len(held)):
        return range(held[-1] + 1)
    return held


def action_layout(labels: Sequence[Sequence[Any]]) -> tuple[Space[Any], ActionNames]:
    """Consecutive whole numbers are stored as they are, and all others by their place."""
    names = [None if are_consecutive(own) else list(own) for own in labels]
    first = [0 if named else own[0] for own, named in zip(labels, names, strict=True)]
    if len(labels) == 1:
        return spaces.Discrete(len(labels[0]), start=first[0]), names
    return spaces.MultiDiscrete(list(map(len, labels)), start=first), names


def _held(column: Array) -> list[Any]:
    if column.dtype.kind == "i" and column.min() >= 0 and column.max() < len(column):
        return np.flatnonzero(np.bincount(column)).tolist()  # Far faster than sorting.
    held = np.unique(column)
    if held.dtype.kind != "f":
        return held.tolist()
    return as_written(held) if (held % 1).any() else held.astype(np.int64).tolist()


def _places(column: Array, labels: Sequence[Any]) -> IntArray:
    own = np.array(labels, column.dtype if column.dtype.kind == "f" else None)
    return np.argsort(own)[np.searchsorted(np.sort(own), column)]


def coded_actions(
    actions: Array, mask_width: int | None, stated: ActionNames | None
) -> tuple[IntArray, Space[Any], ActionNames]:
    """The stored actions, their space and their names, for arrays that came with no space."""
    kind = actions.dtype.kind
    are_names = kind == "U" or (kind == "f" and bool((actions % 1).any()))
    if not are_names:
        actions = integers("actions", actions)
    columns = actions.reshape(len(actions), -1).T
    labels: list[Sequence[Any]] = [_held(column) for column in columns]
    if stated and are_names:
        pairs = zip(stated, labels, strict=True)
        if all(set(held) <= set(names or ()) for names, held in pairs):
            labels = [names or () for names in stated]
    elif stated:  # The actions are places among those names already.
        own = [names or with_gaps_filled(held) for names, held in zip(stated, labels, strict=True)]
        return actions, action_layout(own)[0], stated
    if not are_names and mask_width not in (None, sum(map(len, labels))):
        sizes = [mask_width] if len(labels) == 1 else [held[-1] + 1 for held in labels]
        return actions, *action_layout([range(size or 1) for size in sizes])
    if mask_width is None:
        labels = list(map(with_gaps_filled, labels))
    space, names = action_layout(labels)
    if any(names):
        places = [
            _places(column, own) if own else column.astype(np.int64)
            for own, column in zip(names, columns, strict=True)
        ]
        actions = np.column_stack(places).reshape(actions.shape)
    return actions, space, names


def is_text(names: Sequence[Any] | None) -> bool:
    return any(isinstance(name, str) for name in names or ())


def places_among(labels: Sequence[Any], among: Sequence[Any]) -> IntArray:
    """Exactly or, failing that, by their text, whatever its case. -1 where there is none."""
    exact = {label: place for place, label in enumerate(among)}
    if not (is_text(labels) or is_text(among)):
        return np.array([exact.get(label, -1) for label in labels])
    loose = {folded(str(label)): place for label, place in exact.items()}
    return np.array([exact.get(label, loose.get(folded(str(label)), -1)) for label in labels])

"""What the concatenation of several datasets holds."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, IntArray
from lspi.data.schema import LAYOUT_KEYS
from lspi.data.spaces import choices, is_discrete
from lspi.data.transitions import Fields, Transitions


def chunk_paths(folder: str | PathLike[str]) -> list[Path]:
    paths = sorted(Path(folder).absolute().glob("*.lspi"))
    if not paths:
        raise ValueError(f"the dataset is empty: {folder} holds no .lspi files")
    return paths


def episodes_across(paths: Sequence[Path], parts: Sequence[Transitions]) -> IntArray:
    """Each row's episode. Only within one recorder's run does an episode span several chunks."""
    names = [path.name.rpartition("-")[0] or path.name for path in paths]
    runs, keys = np.unique(names, return_inverse=True)[1], []
    for number, (run, part) in enumerate(zip(runs, parts, strict=True)):
        if part.episode_ids is not None and part.metadata.get("streamed"):
            key = np.broadcast_arrays(run, 0, part.episode_ids)
        else:
            key = np.broadcast_arrays(run, number, part.episode_numbers())
        keys.append(np.column_stack(key))
    return np.unique(np.vstack(keys), axis=0, return_inverse=True)[1].ravel()


def joined_fields(parts: Sequence[Transitions]) -> Fields:
    if not parts:
        raise ValueError("there are no datasets to concatenate")
    fields = _shared_settings(parts)
    for name in sorted({name for part in parts for name in part.columns} - {"episode_ids"}):
        fields[name] = _joined_column(name, parts, fields["action_space"])
    numbers = [part.episode_numbers() for part in parts]
    offsets = np.cumsum([0, *(each.max() + 1 for each in numbers)])
    fields["episode_ids"] = np.concatenate([each + offsets[i] for i, each in enumerate(numbers)])
    return fields


def _joined_column(name: str, parts: Sequence[Transitions], action_space: Space[Any]) -> Array:
    pieces = []
    for number, part in enumerate(parts):
        values = getattr(part, name)
        if values is None and name == "weights":
            values = np.ones(len(part))
        elif values is None and name.endswith("masks"):
            values = np.ones((len(part), choices(action_space)[1].sum()), np.bool_)
        elif values is None:
            raise ValueError(
                f"dataset {number} has no {name}, but another has: drop it with "
                f"replace({name}=None)"
            )
        pieces.append(values)
        if values.shape[1:] != pieces[0].shape[1:]:
            raise ValueError(
                f"{name} has rows of shape {values.shape[1:]} in dataset {number}, "
                f"but {pieces[0].shape[1:]} in dataset 0"
            )
    return np.concatenate(pieces)


def _only(name: str, values: list[Any]) -> Any:
    """The one value that the datasets which state it agree on."""
    stated = [value for value in values if value is not None]
    for value in stated:
        if value != stated[0]:
            raise ValueError(f"the datasets differ in {name}: {stated[0]} and {value}")
    return stated[0] if stated else None


def _shared_settings(parts: Sequence[Transitions]) -> dict[str, Any]:
    given = _only("action_space", [p.action_space for p in parts if p._action_space_given])
    widest = parts[0].action_space
    if given is None and is_discrete(widest):
        _only("the number of action columns", [part.action_space.shape for part in parts])
        sizes = np.max([choices(part.action_space)[1] for part in parts], axis=0)
        widest = spaces.MultiDiscrete(sizes) if widest.shape else spaces.Discrete(sizes[0])
    metadata: dict[str, Any] = {}
    for key in dict.fromkeys(key for part in parts for key in part.metadata):
        values = [part.metadata[key] for part in parts if key in part.metadata]
        if key in LAYOUT_KEYS:
            metadata[key] = _only(key, values)
        elif all(_same(value, values[0]) for value in values):
            metadata[key] = values[0]
    return {
        "action_space": widest if given is None else given,
        "action_space_given": given is not None,
        "observation_space": _only("observation_space", [p.observation_space for p in parts]),
        "metadata": metadata,
    }


def _same(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)  # Compares nested dicts, lists and arrays.
    except AssertionError:
        return False
    return True

"""What the concatenation of several datasets holds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lspi._utils.arrays import Array
from lspi.data.action_boxes import Levels, enclosing
from lspi.data.action_codes import action_layout, with_gaps_filled
from lspi.data.encoding import merged_columns
from lspi.data.names import folded
from lspi.data.schema import ACTION_KEYS, AGENT_KEYS, COLUMN_KEYS, Schema, agent_names, described
from lspi.data.spaces import is_discrete
from lspi.data.transitions import Fields, Transitions

_MASKS = ("action_masks", "next_action_masks")


def joined_fields(parts: Sequence[Transitions]) -> Fields:
    if not parts:
        raise ValueError("there are no datasets to concatenate")
    schema, is_given = joined_schema([(part.schema, part._action_space_given) for part in parts])
    fields = settings(schema, is_given)
    tables = [conformed(part, schema) for part in parts]
    for name in sorted({name for table in tables for name in table} - {"episode_ids"}):
        fields[name] = _joined_column(name, tables, parts, schema)
    numbers = [part.episode_numbers() for part in parts]
    offsets = np.cumsum([0, *(each.max() + 1 for each in numbers)])
    fields["episode_ids"] = np.concatenate([each + offsets[i] for i, each in enumerate(numbers)])
    return fields


def settings(schema: Schema, is_given: bool) -> Fields:
    return {
        "action_space": schema.action_space,
        "action_space_given": is_given,
        "observation_space": schema.observation_space,
        "metadata": schema.metadata,
    }


def conformed(part: Transitions, schema: Schema) -> dict[str, Array]:
    """Its arrays, with columns, categories and actions where `schema` has them."""
    columns, own = part.columns, part.schema
    if (reader := schema.reader_of(own)) is not None:
        columns |= {name: reader(columns[name]) for name in ("observations", "next_observations")}
    if not is_discrete(own.action_space) or own.action_labels == schema.action_labels:
        return columns
    places = [own.places_in(schema, column) for column in range(len(own.action_counts))]
    if any((each < 0).any() for each in places):
        raise ValueError(
            f"the datasets differ in their actions: {own.action_labels} and {schema.action_labels}"
        )
    indices = part.actions.reshape(len(part), -1) - own.first_actions
    moved = np.column_stack([each[indices[:, column]] for column, each in enumerate(places)])
    columns["actions"] = (moved + schema.first_actions).reshape(part.actions.shape)
    starts = np.cumsum(schema.action_counts) - schema.action_counts
    for name in columns.keys() & _MASKS:
        masks = np.zeros((len(part), schema.action_counts.sum()), np.bool_)
        masks[:, np.concatenate(list(map(np.add, places, starts)))] = columns[name]
        columns[name] = masks
    return columns


def _joined_column(
    name: str, tables: Sequence[dict[str, Array]], parts: Sequence[Transitions], schema: Schema
) -> Array:
    pieces = []
    for number, (table, part) in enumerate(zip(tables, parts, strict=True)):
        values = table.get(name)
        if values is None and name == "weights":
            values = np.ones(len(part))
        elif values is None and name in _MASKS:
            values = np.ones((len(part), schema.action_counts.sum()), np.bool_)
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


def _all_actions(columns: Sequence[Sequence[Any]]) -> Sequence[Any]:
    """One action column's labels, from each dataset's."""
    named = [own for own in columns if not isinstance(own, range)]
    if any(isinstance(label, str) for own in named for label in own):
        spellings: dict[str, Any] = {}
        for own in named:  # Within one dataset, "a" and "A" are two actions.
            known = set(map(folded, spellings))
            spellings |= {str(label): label for label in own if folded(str(label)) not in known}
        return list(spellings.values())
    held = sorted(set().union(*columns))
    return held if named else with_gaps_filled(held)


def _all_levels(parts: Sequence[Levels | None]) -> dict[str, Levels]:
    """A column is continuous if it is so in any of the datasets."""
    if len(stated := [each for each in parts if each]) < len(parts):
        return {}
    columns: Any = zip(*stated, strict=True)
    return {"action_levels": [sorted(set().union(*own)) if all(own) else None for own in columns]}


def joined_schema(parts: Sequence[tuple[Schema, bool]]) -> tuple[Schema, bool]:
    """From each dataset's schema, and whether the user gave its action space, the same for all."""
    schemas = [schema for schema, _ in parts]
    given = _only(
        "action_space", [s.action_space for s, own in parts if own and not s.action_names]
    )
    actions, names = given or schemas[0].action_space, None
    _only("whether the actions are continuous", [each.is_continuous for each in schemas])
    _only("the number of action columns", [each.action_space.shape for each in schemas])
    if given is None and schemas[0].is_continuous:
        actions = enclosing([each.action_space for each in schemas])
    if is_discrete(actions) and (given is None or any(each.action_names for each in schemas)):
        labels = zip(*(each.action_labels for each in schemas), strict=True)
        actions, names = action_layout(list(map(_all_actions, labels)))
    tables = [each.columns for each in schemas if each.columns]
    is_same = all(table == tables[0] for table in tables)
    columns = next(iter(tables), None) if is_same else merged_columns(tables)
    shape = schemas[0].observation_shape
    if columns and (not is_same or columns[0].indexed):
        space, width = Schema.space_of(columns), columns[-1].positions.stop
        shape = () if space is not None or (width == 1 and not shape) else (width,)
    else:
        space = _only("observation_space", [each.observation_space for each in schemas])
    metadata = described(columns, names) | _all_levels([each.action_levels for each in schemas])
    for key in dict.fromkeys(key for each in schemas for key in each.metadata):
        values = [each.metadata[key] for each in schemas if key in each.metadata]
        if key == "action_columns":
            _only(key, list(map(agent_names, values)))
            metadata[key] = values[0]
        elif key in (*AGENT_KEYS, "action_kind"):
            metadata[key] = _only(key, values)
        elif key not in COLUMN_KEYS + ACTION_KEYS and all(_same(v, values[0]) for v in values):
            metadata[key] = values[0]
    return Schema(shape, space, actions, metadata), given is not None


def _same(first: Any, second: Any) -> bool:
    try:
        np.testing.assert_equal(first, second)  # Compares nested dicts, lists and arrays.
    except AssertionError:
        return False
    return True

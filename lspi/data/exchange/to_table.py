"""A dataset as a table that `from_table` reads back without arguments."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pyarrow as pa

from lspi._utils.arrays import Array
from lspi.data.encoding import Column, Labels
from lspi.data.names import plain
from lspi.data.schema import agent_names
from lspi.data.tables.files import arrow_column, write_table
from lspi.data.tables.headings import NAMES
from lspi.data.transitions import Transitions


def action_columns(
    actions: Array, agents: Sequence[Any] | None, parts: Sequence[str] | None = None
) -> dict[str, Any]:
    """`actions` are as the log wrote them. `parts` names the columns of one agent's action."""
    if actions.ndim == 1:
        return {"action": arrow_column(actions)}
    if parts is not None and list(map(plain, parts)) == ["action"]:
        return {"action": arrow_column(actions[:, 0])}
    names = agents or agent_names(parts or ()) or range(actions.shape[1])
    # The singular would say that the columns are agents'.
    stem = "actions" if parts and not agents else "action"
    return {f"{stem}_{name}": arrow_column(actions[:, i]) for i, name in enumerate(names)}


def _observed(columns: Sequence[Column], rows: Array) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for column in columns:
        if column.kind == "time" or column.ignored:
            table |= dict(zip(column.position_names, rows[:, column.positions].T, strict=True))
        elif isinstance(cells := column.cells(rows), Labels):
            table[column.name] = pa.array([text or None for text in cells.texts], pa.string()).take(
                cells.codes
            )
        else:
            values = arrow_column(cells)
            table[column.name] = values.cast(pa.bool_()) if column.kind == "flag" else values
    if list(map(plain, table)) == ["obs"]:
        return {"obs": table.popitem()[1]}
    return {
        name if plain(name).startswith("obs_") else f"obs_{name}": cells
        for name, cells in table.items()
    }


def to_table(dataset: Transitions, path: str | PathLike[str] | None) -> Any:
    table: dict[str, Any] = {}
    schema = dataset.schema
    for field, values in dataset.columns.items():
        stem, flat = NAMES[field][0], np.reshape(values, (len(values), -1))
        if field == "actions":
            named = schema.named(values, range(flat.shape[1]))
            table |= action_columns(
                named if values.ndim < 3 else flat, schema.stated_agents, schema.action_columns
            )
        elif field.endswith("observations") and schema.columns:
            own = _observed(schema.columns, flat)
            table |= {stem.removesuffix("obs") + name: cells for name, cells in own.items()}
        elif values.ndim == 1:
            table[stem] = values
        else:
            table |= {f"{stem}_{i}": column for i, column in enumerate(flat.T)}
    if path is not None:
        write_table(table, path)
    return pa.table(table)

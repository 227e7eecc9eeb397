"""Observations that a user passes as a table's cells, and not as encoded rows."""

import math
from collections.abc import Mapping
from os import PathLike
from typing import Any

import numpy as np
from gymnasium import Space

from lspi._utils.arrays import Array
from lspi.data.action_codes import is_text
from lspi.data.encoding import MOST_STATES, Column
from lspi.data.names import plain
from lspi.data.spaces import is_structured
from lspi.data.tables.suffixes import is_table_file


def as_table(
    values: Any, columns: list[Column] | None, space: Space[Any] | None, are_plain: bool
) -> Any:
    """`values` as a file, or as something whose cells have names. None if they are encoded.

    `are_plain` says that the columns' cells are their own encoding.
    """
    if isinstance(values, str | PathLike) and is_table_file(values):
        return values
    if is_structured(space):
        return None
    if columns is None:
        names = list(getattr(values, "column_names", getattr(values, "columns", ())))
        return values if any(plain(name).startswith("obs_") for name in names) else None
    is_records = type(values) is list and bool(values) and isinstance(values[0], Mapping)
    has_fields = type(values) is np.ndarray and values.dtype.names
    if is_records or has_fields or isinstance(values, Mapping) or hasattr(values, "columns"):
        return values
    if hasattr(values, "iloc") and is_text(list(values.index[:1])):
        return values.to_dict()  # A row of a pandas frame.
    return None if are_plain else _in_order(values, columns)


def _in_order(values: Any, columns: list[Column]) -> dict[str, Any] | None:
    """Cells that have no names get those of the columns, in order."""
    cells, count = np.asarray(values), len(columns)
    if cells.dtype.kind in "biuf":
        if columns[0].indexed:  # Small whole numbers are places, and others are ids.
            is_encoded = cells.dtype.kind not in "iu" or abs(cells).max(initial=0) <= MOST_STATES
        else:
            is_encoded = cells.shape[-1:] == (columns[-1].positions.stop,)
        if is_encoded or (count > 1 and cells.shape[-1:] != (count,)):
            return None
    cells = np.asarray(values, object)
    cells = cells[..., None] if count == 1 and cells.ndim < 2 else cells
    if cells.ndim not in (1, 2) or cells.shape[-1] != count:
        raise ValueError(f"an observation has the columns {[c.name for c in columns]}")
    return dict(zip([column.name for column in columns], cells.T.tolist(), strict=True))


def read_table(
    table: Any, columns: list[Column] | None, shape: tuple[int, ...]
) -> tuple[Array, bool]:
    """Encoded rows of that shape, and whether `table` was a single observation."""
    from lspi.data.tables import observed  # Only now, since Arrow is slow to load.

    row = columns and isinstance(table, Mapping) and observed.as_batch_of_one(table, columns)
    rows = observed.read_observations(row or table, columns)
    if rows.shape[1] != (width := math.prod(shape)):
        raise ValueError(f"the table has {rows.shape[1]} observed columns, not {width}")
    return rows.reshape(-1, *shape), bool(row)

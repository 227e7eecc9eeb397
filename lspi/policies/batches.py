"""Answering a user's long batch a block at a time, in little more memory than the answers."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from lspi._utils.arrays import Array
from lspi.data.schema import Schema

_FEW_ROWS, _ONE_ROW, _BLOCK_CELLS = 32, 1024, 2**20
_FRAME_BLOCKS = 4
"""Reading a frame has a high fixed cost, so each slice of one holds several blocks."""


def is_short(observations: Any) -> bool:
    """A quick test, which leaves doubtful cases to `answered`."""
    if type(observations) is np.ndarray:
        return observations.size <= (_FEW_ROWS if observations.ndim > 1 else _ONE_ROW)
    return isinstance(observations, int | np.generic)


def _frame_slices(frame: Any, rows: int) -> Iterator[Any]:
    for start in range(0, len(frame), rows):
        yield (
            frame.iloc[start : start + rows] if hasattr(frame, "iloc") else frame.slice(start, rows)
        )


def _sliced(observations: Any, schema: Schema, rows: int) -> tuple[int, Iterator[Any]] | None:
    """The length and the slices of a long array or frame. None for anything else."""
    shape = getattr(observations, "shape", ())
    if not shape or shape[0] <= rows or shape == schema.observation_shape:
        return None
    if isinstance(observations, np.ndarray):
        return shape[0], (observations[start : start + rows] for start in range(0, shape[0], rows))
    is_frame = len(shape) == 2 and (hasattr(observations, "iloc") or hasattr(observations, "slice"))
    return (shape[0], _frame_slices(observations, _FRAME_BLOCKS * rows)) if is_frame else None


def answered(
    function: Callable[[Any, Any], Any], schema: Schema, observations: Any, masks: Any, cells: int
) -> Any:
    """`function(observations, masks)`, which works on about `cells` numbers for each row."""
    width = math.prod(schema.observation_shape or ())
    rows = max(_BLOCK_CELLS // (cells + width), _FEW_ROWS)
    if (sliced := _sliced(observations, schema, rows)) is None:
        if type(observations) is np.ndarray:
            return function(observations, masks)
        batch, single = schema.observations(observations)
        if (sliced := None if single else _sliced(batch, schema, rows)) is None:
            return function(batch[0] if single else batch, masks)
    count, slices = sliced
    if (is_by_row := np.ndim(masks) == 2) and len(masks := np.asarray(masks)) != count:
        raise ValueError(f"action_masks has {len(masks):,} rows, for {count:,} observations")
    answers: Array | None = None
    done = 0
    try:
        for piece in slices:
            batch = schema.observations(piece)[0]
            for block in np.split(batch, range(rows, len(batch), rows)):
                own = slice(done, done + len(block))
                part = function(block, masks[own] if is_by_row else masks)
                if answers is None:
                    answers = np.empty((count, *part.shape[1:]), part.dtype)
                answers[own], done = part, own.stop
    except ValueError as error:
        if not done:
            raise
        raise ValueError(f"{error} (counting from row {done:,} of the batch)") from error
    return answers

"""Answering a user's long batch a block at a time, in little more memory than the answers."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray
from lspi._utils.blocks import blocks, in_blocks, joined
from lspi.data.schema import Schema
from lspi.policies.base import Predictor

_FEW_ROWS, _BLOCK_CELLS, _USUAL_CELLS = 32, 2**20, 256
_FRAME_BLOCKS = 4
"""Reading a frame has a high fixed cost, so each slice of one holds several blocks."""

Checked: TypeAlias = tuple[Array, bool, BoolArray | None]
"""A batch, whether it was given as one observation, and its masks."""


def _slices(observations: Any, rows: int) -> Iterator[Any]:
    """Of an array, or of a pandas, Polars or Arrow frame."""
    is_array = isinstance(observations, np.ndarray)
    rows *= 1 if is_array else _FRAME_BLOCKS
    for start in range(0, len(observations), rows):
        if is_array or hasattr(observations, "iloc"):
            yield getattr(observations, "iloc", observations)[start : start + rows]
        else:
            yield observations.slice(start, rows)


class Blockwise(Predictor):
    """Checks what a user passes against its schema, once, and answers it block by block."""

    schema: Schema

    @property
    def cells_per_row(self) -> int:
        """About how many numbers are held at once for each row of a batch."""
        return _USUAL_CELLS

    @cached_property
    def _width(self) -> int:
        return math.prod(self.schema.observation_shape or ())

    @cached_property
    def block_rows(self) -> int:
        return max(_BLOCK_CELLS // (self.cells_per_row + self._width), _FEW_ROWS)

    def checked(self, observations: Any, masks: ArrayLike | None) -> Checked:
        batch, single = self.schema.observations(observations)
        return batch, single, None if masks is None else self.schema.masks(masks, len(batch))

    @abstractmethod
    def predicted(self, batch: Array, masks: BoolArray | None, deterministic: bool) -> Array:
        """The actions of `predict`, for a checked batch."""

    def _predict(self, observation: Any, masks: ArrayLike | None, deterministic: bool) -> Any:
        return self.by_blocks(self.predicted, observation, masks, deterministic)

    def by_blocks(
        self, function: Callable[..., Array], observations: Any, masks: Any = None, *settings: Any
    ) -> Any:
        """`function(batch, masks, *settings)`, or its one row for a single observation."""
        is_one_row = type(observations) is np.ndarray and observations.size <= self._width
        if not is_one_row and self._is_long(observations):
            parts = self._answers(function, observations, masks, settings)
            return joined(parts, len(observations))
        batch, single, masks = self.checked(observations, masks)
        if single:
            return function(batch, masks, *settings)[0]
        return in_blocks(
            lambda *block: function(*block, *settings), batch, masks, rows=self.block_rows
        )

    def _is_long(self, observations: Any) -> bool:
        """Whether it is an array or a frame that is worth slicing before it is checked."""
        shape = getattr(observations, "shape", ())
        if not shape or shape[0] <= self.block_rows or math.prod(shape) <= self._width:
            return False
        has_slices = hasattr(observations, "iloc") or hasattr(observations, "slice")
        return isinstance(observations, np.ndarray) or (len(shape) == 2 and has_slices)

    def _answers(
        self, function: Callable[..., Array], observations: Any, masks: Any, settings: Any
    ) -> Iterator[Array]:
        count, done = len(observations), 0
        if (is_by_row := np.ndim(masks) == 2) and len(masks := np.asarray(masks)) != count:
            raise ValueError(f"action_masks has {len(masks):,} rows, for {count:,} observations")
        try:
            for piece in _slices(observations, self.block_rows):
                own = masks[done : done + len(piece)] if is_by_row else masks
                batch, _, own = self.checked(piece, own)
                for block in blocks(self.block_rows, batch, own):
                    yield function(*block, *settings)
                    done += len(block[0])
        except ValueError as error:
            if not done:
                raise
            raise ValueError(f"{error} (counting from row {done:,} of the batch)") from error

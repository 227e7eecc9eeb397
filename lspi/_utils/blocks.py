"""Working through many rows a block at a time, so that what each row needs is never all held."""

from collections.abc import Callable

import numpy as np

from lspi._utils.arrays import Array

BLOCK_ROWS = 4096


def in_blocks(function: Callable[..., Array], first: Array, *others: Array | None) -> Array:
    """`function(first, *others)`, if each row of the answer depends on that row alone."""
    if len(first) <= BLOCK_ROWS:
        return function(first, *others)
    for start in range(0, len(first), BLOCK_ROWS):
        rows = slice(start, start + BLOCK_ROWS)
        part = function(first[rows], *(None if each is None else each[rows] for each in others))
        if not start:
            answers = np.empty((len(first), *part.shape[1:]), part.dtype)
        answers[rows] = part
    return answers

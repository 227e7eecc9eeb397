"""Working through many rows a block at a time, so that what each row needs is never all held."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from lspi._utils.arrays import Array


def blocks(rows: int, first: Array, *others: Array | None) -> Iterator[list[Any]]:
    """The same `rows` rows of each array at a time. None stays None."""
    for start in range(0, len(first), rows):
        yield [None if each is None else each[start : start + rows] for each in (first, *others)]


def joined(parts: Iterable[Array], count: int) -> Array:
    """As `np.concatenate` gives those `count` rows, but holding only one part at a time."""
    done = 0
    for part in parts:
        if not done:
            whole = np.empty((count, *part.shape[1:]), part.dtype)
        whole[done : done + len(part)] = part
        done += len(part)
    return whole


def in_blocks(
    function: Callable[..., Array], first: Array, *others: Array | None, rows: int = 4096
) -> Array:
    """`function(first, *others)`, if each row of the answer depends on that row alone."""
    if len(first) <= rows:
        return function(first, *others)
    return joined((function(*block) for block in blocks(rows, first, *others)), len(first))

"""Sums of outer products, block by block, without ever building the n × k feature matrix."""

import numpy as np

from lspi.arrays import BoolArray, FloatArray, IntArray
from lspi.compiled import inlined, kernel, vectorised

_NARROW = 4
"""Up to this many features, a plain loop beats a call to BLAS."""


@inlined
def _grouped(keys: IntArray, groups: int) -> tuple[IntArray, IntArray]:
    """A stable counting sort: the order, and where each group ends in it."""
    ends = np.zeros(groups + 1, np.int64)
    for key in keys:
        ends[key + 1] += 1
    for group in range(groups):
        ends[group + 1] += ends[group]
    order = np.empty(len(keys), np.int64)
    for position, key in enumerate(keys):
        order[ends[key]] = position
        ends[key] += 1
    return order, ends[:-1]


@vectorised
def add_products(
    sums: FloatArray,
    left: FloatArray,
    right: FloatArray,
    left_rows: IntArray,
    right_rows: IntArray,
    keys: IntArray,
    factors: FloatArray,
) -> None:
    """sums[keys[t]] += factors[t] · outer(left[left_rows[t]], right[right_rows[t]]), for each t."""
    width = left.shape[1]
    if width <= _NARROW:
        for t in range(len(keys)):
            key, source, target = np.uint64(keys[t]), np.uint64(left_rows[t]), np.uint64(right_rows[t])
            for i in range(width):
                scaled = factors[t] * left[source, i]
                for j in range(width):
                    sums[key, i, j] += scaled * right[target, j]
        return
    batch = min(max(128, 2 * width), 512, max(len(keys), 1))
    lefts, rights = np.empty((batch, width)), np.empty((batch, width))
    product = np.empty((width, width))
    # Sorting a stretch at a time keeps the rows being gathered in cache.
    stretch = max(2048, batch * len(sums))
    for offset in range(0, len(keys), stretch):
        order, ends = _grouped(keys[offset : offset + stretch], len(sums))
        start = 0
        for key in range(len(sums)):
            while start < ends[key]:
                size = min(batch, ends[key] - start)
                for row in range(size):
                    t = offset + order[start + row]
                    source, target = np.uint64(left_rows[t]), np.uint64(right_rows[t])
                    for j in range(width):
                        lefts[row, j] = factors[t] * left[source, j]
                    for j in range(width):
                        rights[row, j] = right[target, j]
                np.dot(lefts[:size].T, rights[:size], product)
                for i in range(width):
                    for j in range(width):
                        sums[key, i, j] += product[i, j]
                start += size


@vectorised
def block_sums(features: FloatArray, blocks: IntArray, factors: FloatArray, size: int) -> FloatArray:
    """Σ factor · features, by block."""
    sums = np.zeros((size, features.shape[1]))
    for i in range(len(features)):
        block = np.uint64(blocks[i])
        for j in range(features.shape[1]):
            sums[block, j] += factors[i] * features[i, j]
    return sums


@kernel
def moved_terms(
    blocks: IntArray, old: IntArray, new: IntArray, factors: FloatArray, size: int
) -> tuple[IntArray, IntArray, FloatArray, bool]:
    """The (rows, keys, factors) that bring the sums from targets `old` to `new`.

    If starting afresh takes fewer terms, those are given instead, and the last result is true.
    An `old` of -1 has not been summed.
    """
    moved = 0
    for i in range(len(new)):
        moved += old[i] != new[i]
    afresh = 2 * moved >= len(new)
    rows = np.empty(len(new) if afresh else 2 * moved, np.int64)
    keys, signed = np.empty_like(rows), np.empty(len(rows))
    t = 0
    for i in range(len(new)):
        if (afresh or old[i] != new[i]) and factors[i] != 0:
            rows[t], keys[t], signed[t] = i, blocks[i] * size + new[i], factors[i]
            t += 1
            if not afresh:
                rows[t], keys[t], signed[t] = i, blocks[i] * size + old[i], -factors[i]
                t += 1
    return rows[:t], keys[:t], signed[:t], afresh


@kernel
def best_columns(values: FloatArray, allowed: BoolArray | None) -> IntArray:
    """The first largest allowed entry of each row."""
    best = np.empty(len(values), np.int64)
    for i in range(len(values)):
        top, column = -np.inf, 0
        for j in range(values.shape[1]):
            better = values[i, j] > top
            if allowed is not None:
                better &= allowed[i, j]
            column = j if better else column
            top = values[i, j] if better else top
        best[i] = column
    return best

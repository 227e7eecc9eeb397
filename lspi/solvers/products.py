"""Sums of outer products, block by block, without ever building the n × k feature matrix."""

from typing import Any

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.compiled import allocation_free, inlined, kernel, vectorised
from lspi._utils.threads import interruptible
from lspi.solvers.lanes import NARROW, WIDE, add_times, aligned_zeros, load, prefetch, store, times

_TILE = 5
"""Rows of a sum that are held in registers at once."""
_FEW = 4
"""Up to this many features and blocks, a kernel is compiled for their exact numbers."""
_COPIED_WIDTH = 48
"""Rows longer than this pass through enough tiles to repay being copied side by side."""
_BATCH = 96
"""Terms that each tile takes at once."""


@kernel
def _add_tiles(
    sums: FloatArray, left: FloatArray, right: FloatArray, starts: IntArray,
    factors: FloatArray, width: int, panel: FloatArray,
) -> None:  # fmt: skip
    """Reads past each row's end; what it finds there lands in the padding of `sums`."""
    stride, is_copied = sums.shape[1], width > _COPIED_WIDTH
    for j in range(0, width, WIDE):
        if is_copied:
            for t in range(len(factors)):
                store(panel, t * WIDE, times(factors[t], load(right, starts[t] + j, WIDE)))
        for i in range(0, width, _TILE):
            at = i * stride + j
            s0, s1 = load(sums, at, WIDE), load(sums, at + stride, WIDE)
            s2, s3 = load(sums, at + 2 * stride, WIDE), load(sums, at + 3 * stride, WIDE)
            s4 = load(sums, at + 4 * stride, WIDE)
            for t in range(len(factors)):
                if is_copied:
                    row = load(panel, t * WIDE, WIDE)
                else:
                    row = times(factors[t], load(right, starts[t] + j, WIDE))
                first = np.uint64(starts[t] + i)  # Unsigned, or Numba checks for a negative index.
                s0 = add_times(s0, left[first], row)
                s1 = add_times(s1, left[first + np.uint64(1)], row)
                s2 = add_times(s2, left[first + np.uint64(2)], row)
                s3 = add_times(s3, left[first + np.uint64(3)], row)
                s4 = add_times(s4, left[first + np.uint64(4)], row)
            store(sums, at, s0)
            store(sums, at + stride, s1)
            store(sums, at + 2 * stride, s2)
            store(sums, at + 3 * stride, s3)
            store(sums, at + 4 * stride, s4)


def zero_sums(count: int, width: int) -> FloatArray:
    """Room for `count` sums of width × width, padded as `add_products` needs."""
    rows, columns = width + -width % _TILE, width + -width % WIDE
    if width <= NARROW:
        rows, columns = width, NARROW
    return aligned_zeros(count * rows * columns).reshape(count, rows, columns)


@inlined
def _add_term(
    sums: FloatArray, left: FloatArray, right: FloatArray, row: int, key: int, factor: float
) -> None:
    """For the last rows, from which lanes would read past the arrays' end."""
    for i in range(left.shape[1]):
        scaled = factor * left[row, i]
        for j in range(left.shape[1]):
            sums[key, i, j] += scaled * right[row, j]


@allocation_free
def _add_narrow(
    sums: FloatArray, left: FloatArray, right: FloatArray, rows: IntArray, keys: IntArray,
    factors: FloatArray,
) -> None:  # fmt: skip
    """Each row fits one vector, so sorting the terms would cost more than it saves."""
    width = left.shape[1]
    for t in range(len(keys)):
        start, at = rows[t] * width, keys[t] * width * NARROW
        if start + NARROW > right.size:
            _add_term(sums, left, right, rows[t], keys[t], factors[t])
            continue
        row = times(factors[t], load(right, start, NARROW))
        for i in range(np.uint64(start), np.uint64(start + width)):
            store(sums, at, add_times(load(sums, at, NARROW), left.flat[i], row))
            at += NARROW


@kernel
def _add_wide(
    sums: FloatArray, left: FloatArray, right: FloatArray, rows: IntArray, keys: IntArray,
    factors: FloatArray,
) -> None:  # fmt: skip
    width = left.shape[1]
    tiled_rows = len(left) - (WIDE // width + 1)
    # Sorting a stretch at a time keeps the rows being visited in cache.
    stretch = min(max(1024, 16 * len(sums), 32 * width), len(keys) + 1)
    starts, sorted_factors = np.empty(stretch, np.int64), np.empty(stretch)
    ends = np.empty(len(sums) + 1, np.int64)
    panel = aligned_zeros(_BATCH * WIDE)
    for first in range(0, len(keys), stretch):
        last = min(first + stretch, len(keys))
        ends[:] = 0
        for t in range(np.uint64(first), np.uint64(last)):
            if rows[t] < tiled_rows:
                ends[np.uint64(keys[t] + 1)] += 1
                # Fetched in order now, the rows arrive far faster than they would once sorted.
                for j in range(rows[t] * width, (rows[t] + 1) * width + 7, 8):
                    prefetch(left, j)
                    prefetch(right, j)
            else:
                _add_term(sums, left, right, rows[t], keys[t], factors[t])
        for group in range(len(sums)):
            ends[group + 1] += ends[group]
        for t in range(np.uint64(first), np.uint64(last)):
            if rows[t] < tiled_rows:
                key = np.uint64(keys[t])
                place = np.uint64(ends[key])
                starts[place], sorted_factors[place] = rows[t] * width, factors[t]
                ends[key] += 1
        for group in range(len(sums)):
            for begin in range(ends[group - 1] if group else 0, ends[group], _BATCH):
                end = min(begin + _BATCH, ends[group])
                _add_tiles(
                    sums[group], left.ravel(), right.ravel(), starts[begin:end],
                    sorted_factors[begin:end], width, panel,
                )  # fmt: skip


def add_products(
    sums: FloatArray, left: FloatArray, right: FloatArray, rows: IntArray, keys: IntArray,
    factors: FloatArray,
) -> None:  # fmt: skip
    """sums[keys[t]] += factors[t] · outer(left[rows[t]], right[rows[t]]), for each t."""
    add = _add_narrow if (width := left.shape[1]) <= NARROW else _add_wide
    interruptible(len(rows) * width**2, add, sums, left, right, rows, keys, factors)


@kernel
def as_square(sums: FloatArray, count: int, width: int) -> FloatArray:
    """One matrix of count × count blocks, from padded sums that list them row by row."""
    square = np.empty((count * width, count * width))
    for block in range(len(sums)):
        top, left = block // count * width, block % count * width
        for i in range(width):
            into, row = square[top + i, left : left + width], sums[block, i]
            for j in range(width):
                into[j] = row[j]
    return square


@vectorised
def block_sums(
    features: FloatArray, blocks: IntArray, factors: FloatArray, size: int
) -> FloatArray:
    """Σ factor · features, by block."""
    sums = np.zeros((size, features.shape[1]))
    for i in range(len(features)):
        block, factor = np.uint64(blocks[i]), factors[i]
        for j in range(features.shape[1]):
            sums[block, j] += factor * features[i, j]
    return sums


@kernel
def _list_moved(
    blocks: IntArray, old: IntArray, new: IntArray, factors: FloatArray, size: int,
    rows: IntArray, keys: IntArray, signed: FloatArray,
) -> tuple[int, bool]:  # fmt: skip
    moved = 0
    for i in range(len(new)):
        moved += old[i] != new[i]
    afresh, count = 2 * moved >= len(new), 0
    for i in range(len(new)):  # Written always and kept only if needed: a branch would mispredict.
        rows[np.uint64(count)] = i
        count += (afresh | (old[i] != new[i])) & (factors[i] != 0)
    copies = 1 if afresh else 2
    for t in range(count - 1, -1, -1):
        row, at = np.uint64(rows[t]), np.uint64(copies * t)
        rows[at], keys[at], signed[at] = row, blocks[row] * size + new[row], factors[row]
        if not afresh:
            at += np.uint64(1)
            rows[at], keys[at], signed[at] = row, blocks[row] * size + old[row], -factors[row]
    return copies * count, afresh


def moved_terms(
    blocks: IntArray, old: IntArray, new: IntArray, factors: FloatArray, size: int
) -> tuple[IntArray, IntArray, FloatArray, bool]:
    """The (rows, keys, factors) that bring the sums from targets `old` to `new`.

    If starting afresh takes fewer terms, those are given instead, and the last result is true.
    An `old` of -1 has not been summed.
    """
    room = len(new) + 1
    rows, keys, signed = np.empty(room, np.int64), np.empty(room, np.int64), np.empty(room)
    count, afresh = _list_moved(blocks, old, new, factors, size, rows, keys, signed)
    return rows[:count], keys[:count], signed[:count], afresh


@inlined
def _best(values: FloatArray, row: int, columns: int, allowed: BoolArray | None, i: Any) -> int:
    top, column = -np.inf, 0
    for j in range(columns):
        better = values[row, j] > top
        if allowed is not None:
            better &= allowed[i, j]
        column = j if better else column
        top = values[row, j] if better else top
    return column


@kernel
def best_columns(values: FloatArray, allowed: BoolArray | None) -> IntArray:
    """The first largest allowed entry of each row."""
    best = np.empty(len(values), np.int64)
    for i in range(len(values)):
        best[i] = _best(values, i, values.shape[1], allowed, i)
    return best


@kernel
def top_ranked(ranks: Array, legal: BoolArray | None) -> BoolArray:
    """In each row, the legal entries of the highest rank."""
    chosen = np.empty(ranks.shape, np.bool_)
    for i in range(len(ranks)):
        top = ranks[i, _best(ranks, i, ranks.shape[1], legal, i)]
        for j in range(ranks.shape[1]):
            chosen[i, j] = ranks[i, j] == top
            if legal is not None:
                chosen[i, j] &= legal[i, j]
    return chosen


@vectorised
def _best_of_few(
    features: FloatArray, blocks: FloatArray, allowed: BoolArray | None, columns: tuple[int, ...],
    choices: tuple[int, ...],
) -> IntArray:  # fmt: skip
    """It takes tuples, whose lengths are part of their types, and so are known to the compiler."""
    best, flat = np.empty(len(features), np.int64), features.ravel()
    for i in range(len(best)):
        top, choice = -np.inf, 0
        for block in range(len(choices)):
            value = 0.0
            for j in range(len(columns)):
                value += flat[np.uint64(i * len(columns) + j)] * blocks[block, j]
            better = value > top
            if allowed is not None:
                better &= allowed[i, block]
            top, choice = value if better else top, block if better else choice
        best[i] = choice
    return best


@kernel
def _best_of_many(features: FloatArray, blocks: FloatArray, allowed: BoolArray | None) -> IntArray:
    count, width = blocks.shape
    stride = count + -count % NARROW
    by_feature = np.zeros((width + 1, stride))  # The last row stays zero.
    for j in range(width):
        for block in range(count):
            by_feature[j, block] = blocks[block, j]
    best, values = np.empty(len(features), np.int64), np.empty((64, stride))
    last = len(features) - 1
    for first in range(0, len(features), len(values)):
        size = min(len(values), len(features) - first)
        for row in range(0, size, 4):
            i0, i1 = np.uint64(first + row), np.uint64(min(first + row + 1, last))
            i2, i3 = np.uint64(min(first + row + 2, last)), np.uint64(min(first + row + 3, last))
            for column in range(0, stride, NARROW):
                q0 = q1 = q2 = q3 = load(by_feature, width * stride, NARROW)
                for j in range(width):
                    weights = load(by_feature, j * stride + column, NARROW)
                    q0 = add_times(q0, features[i0, j], weights)
                    q1 = add_times(q1, features[i1, j], weights)
                    q2 = add_times(q2, features[i2, j], weights)
                    q3 = add_times(q3, features[i3, j], weights)
                store(values, row * stride + column, q0)
                store(values, (row + 1) * stride + column, q1)
                store(values, (row + 2) * stride + column, q2)
                store(values, (row + 3) * stride + column, q3)
        for row in range(size):
            best[np.uint64(first + row)] = _best(
                values, row, count, allowed, np.uint64(first + row)
            )
    return best


def best_blocks(features: FloatArray, blocks: FloatArray, allowed: BoolArray | None) -> IntArray:
    """`best_columns(features @ blocks.T, allowed)`, in one pass over the features."""
    count, width = blocks.shape
    if max(count, width) <= _FEW:
        return _best_of_few(features, blocks, allowed, tuple(range(width)), tuple(range(count)))
    return _best_of_many(features, blocks, allowed)

"""Finding equal rows of an array, in linear time."""

from typing import Any

import numpy as np

from lspi._utils.arrays import Array, IntArray
from lspi._utils.compiled import inlined, kernel

_EXACT = 2**53


@inlined
def _slot(table: IntArray, known: Array, rows: Array, i: int) -> int:
    """Where row i is in the open-addressed `table`, or where it would go."""
    code = np.uint64(0)
    for j in range(rows.shape[1]):
        code = (code ^ rows[i, j]) * np.uint64(0x9E3779B97F4A7C15)
        code ^= code >> np.uint64(32)
    code *= np.uint64(0x9E3779B97F4A7C15)
    slot = int(code >> np.uint64(32)) & (len(table) - 1)
    while table[slot] >= 0:
        same = True
        for j in range(rows.shape[1]):
            same &= known[table[slot], j] == rows[i, j]
        if same:
            break
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _match(table: IntArray, known: Array, rows: Array, insert: bool) -> IntArray:
    found = np.empty(len(rows), np.int64)
    for i in range(len(rows)):
        slot = _slot(table, known, rows, i)
        if insert and table[slot] < 0:
            table[slot] = i
        found[i] = table[slot]
    return found


def _bits(rows: Any, has_long_ids: bool) -> Array:
    # Adding zero makes 1 equal to 1.0, and -0.0 to 0.0.
    flat = rows.reshape(len(rows), -1)
    bits = np.add(flat, 0.0, dtype=np.float64, order="C").view(np.uint64)
    if has_long_ids and flat.dtype.kind in "iu":  # A float would round these together.
        np.copyto(bits, flat, "unsafe", (flat > _EXACT) | (flat < -_EXACT))
    return bits


class RowIndex:
    def __init__(self, rows: Array) -> None:
        is_wide = rows.dtype.kind in "iu" and rows.itemsize == 8 and rows.size > 0
        self._has_long_ids = is_wide and bool(rows.max() > _EXACT or rows.min() < -_EXACT)
        self._known = _bits(rows, self._has_long_ids)
        self._table = np.full(1 << (2 * len(rows)).bit_length(), -1)
        self._first_equal = _match(self._table, self._known, self._known, True)

    def find(self, rows: Array) -> IntArray:
        """The first indexed row equal to each of `rows`, or -1."""
        bits = _bits(rows, self._has_long_ids)
        if bits.shape[1] != self._known.shape[1]:
            raise ValueError(
                f"expected rows of {self._known.shape[1]}, not {bits.shape[1]} numbers"
            )
        return _match(self._table, self._known, bits, False)

    def groups(self) -> tuple[IntArray, IntArray]:
        """`firsts` and `group` such that `rows[firsts][group]` equals `rows`."""
        is_first = self._first_equal == np.arange(len(self._first_equal))
        return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[self._first_equal]

"""Finding equal rows of an array, in linear time."""

import numpy as np

from lspi._utils.arrays import Array, IntArray
from lspi._utils.compiled import kernel

_EXACT = 2**53
_MIXER, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


@kernel
def _match(table: IntArray, known: Array, rows: Array, insert: bool) -> IntArray:
    """Looks each row up in `table`, an open-addressed hash table of row numbers in `known`."""
    found, last = np.empty(len(rows), np.int64), np.uint64(len(table) - 1)
    # The hash is a sum, not a chain, so that a wide row's columns are taken several at a time.
    factors = np.full(rows.shape[1], _MIXER).cumprod()
    for i in range(len(rows)):
        code = np.uint64(0)
        for j in range(rows.shape[1]):
            code += (rows[i, j] ^ rows[i, j] >> _HALF) * factors[j]
        slot = ((code ^ code >> _HALF) * _MIXER >> _HALF) & last
        while table[slot] >= 0:
            other, differences = np.uint64(table[slot]), np.uint64(0)
            for j in range(rows.shape[1]):
                differences |= known[other, j] ^ rows[i, j]
            if not differences:
                break
            slot = (slot + np.uint64(1)) & last
        if insert and table[slot] < 0:
            table[slot] = i
        found[i] = table[slot]
    return found


def _bits(rows: Array, has_long_ids: bool) -> Array:
    """Equal numbers get equal bits: 1 and 1.0, and also -0.0 and 0.0, since zero is added."""
    flat = rows.reshape(len(rows), -1)
    if flat.dtype.kind == "f":
        return np.add(flat, 0.0, dtype=np.float64, order="C").view(np.uint64)
    bits = flat.astype(np.float64, order="C").view(np.uint64)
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

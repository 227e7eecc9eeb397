"""Kernels for factored features: a few active entries a row, whose values may all be 1.

SciPy would store those ones, which triples the memory of a large team's indicators.
"""

from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import kernel, vectorised


class Rows(NamedTuple):
    """A CSR matrix. `values` is None if they are all 1."""

    starts: IntArray
    columns: Array
    values: FloatArray | None


class Wiring(NamedTuple):
    """Feature j adds to the cells from `firsts[j]` on, each through its own weight.

    Those weights' numbers are `places[starts[j] : starts[j + 1]]`.
    """

    firsts: Array
    starts: Array
    places: Array

    @classmethod
    def of(cls, firsts: IntArray, counts: IntArray, places: IntArray) -> "Wiring":
        arrays = (firsts, np.append(0, np.cumsum(counts)), places)
        return cls(*(array.astype(np.uint32) for array in arrays))


class Shapes(NamedTuple):
    """Factor f has a block of `widths[f]` weights for each cell of its table."""

    widths: IntArray
    weight_starts: IntArray
    table_starts: IntArray


@kernel
def factor_tables(
    shapes: Shapes, factors: IntArray, active: Array, values: FloatArray | None, weights: FloatArray
) -> FloatArray:
    """Each factor's part of Q. Slot s holds feature `active[i, s]` of `factors[s]`, or -1."""
    tables = np.zeros((len(active), shapes.table_starts[-1]))
    for i in range(len(active)):
        for slot in range(len(factors)):
            if active[i, slot] >= 0:
                f = np.uint64(factors[slot])
                value = 1.0 if values is None else values[i, slot]
                at = shapes.weight_starts[f] + active[i, slot]
                for cell in range(shapes.table_starts[f], shapes.table_starts[f + np.uint64(1)]):
                    tables[i, np.uint64(cell)] += value * weights[np.uint64(at)]
                    at += shapes.widths[f]
    return tables


@kernel
def block_values(
    active: Array, values: FloatArray | None, weights: FloatArray, places: IntArray | None,
    blocks: int,
) -> FloatArray:  # fmt: skip
    """Each row's product with each block of the weights, or with those that `places` lists."""
    sums, width = np.zeros((len(active), blocks)), len(weights) // blocks
    for i in range(len(active)):
        for slot in range(active.shape[1]):
            column = active[i, slot]
            if column >= 0:
                value = 1.0 if values is None else values[i, slot]
                for block in range(blocks):
                    at = block * width + column
                    if places is not None:
                        at = places[block, column]
                    sums[i, block] += value * weights[at]
    return sums


@kernel
def expand(
    shapes: Shapes, factors: IntArray, active: Array, values: FloatArray | None,
    probabilities: FloatArray, columns: Array, amounts: FloatArray | None,
) -> IntArray:  # fmt: skip
    """Write the features expected under the cells' `probabilities` as CSR. Gives the row starts."""
    starts, count = np.zeros(len(active) + 1, np.int64), np.uint64(0)
    for i in range(len(active)):
        for slot in range(len(factors)):
            value = 1.0 if values is None else values[i, slot]
            if active[i, slot] >= 0 and value != 0:
                f = np.uint64(factors[slot])
                at = shapes.weight_starts[f] + active[i, slot]
                for cell in range(shapes.table_starts[f], shapes.table_starts[f + np.uint64(1)]):
                    columns[count] = at  # Written always, and kept only if it has a chance.
                    if amounts is not None:
                        amounts[count] = value * probabilities[i, np.uint64(cell)]
                    count += np.uint64(probabilities[i, np.uint64(cell)] != 0)
                    at += shapes.widths[f]
        starts[i + 1] = count
    return starts


@vectorised
def times(starts: IntArray, columns: Array, values: FloatArray | None, v: FloatArray) -> FloatArray:
    result = np.empty(len(starts) - 1)
    for i in range(len(result)):
        total = 0.0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            total += v[columns[at]] if values is None else v[columns[at]] * values[at]
        result[i] = total
    return result


@kernel
def transposed_times(
    starts: IntArray, columns: Array, values: FloatArray | None, v: FloatArray, size: int
) -> FloatArray:
    result = np.zeros(size)
    for i in range(len(v)):
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            result[columns[at]] += v[i] if values is None else v[i] * values[at]
    return result


@kernel
def outer_sum(
    starts: IntArray, columns: Array, values: FloatArray | None, factors: FloatArray,
    right_starts: IntArray, right_columns: Array, right_values: FloatArray | None, size: int,
) -> FloatArray:  # fmt: skip
    """Σ factor · outer(left row, right row), dense."""
    result = np.zeros((size, size))
    for i in range(len(factors)):
        for at in range(
            np.uint64(starts[i]), np.uint64(starts[i + 1]) if factors[i] else np.uint64(0)
        ):
            row, scaled = result[columns[at]], factors[i] * (1.0 if values is None else values[at])
            for to in range(np.uint64(right_starts[i]), np.uint64(right_starts[i + 1])):
                row[right_columns[to]] += (
                    scaled if right_values is None else scaled * right_values[to]
                )
    return result


@kernel
def _merge(rows: Any, ties: IntArray, size: int, columns: Array, values: FloatArray) -> IntArray:
    starts, places, count = np.zeros_like(rows.starts), np.full(size, -1), 0
    for i in range(len(starts) - 1):
        for at in range(rows.starts[i], rows.starts[i + 1]):
            column = ties[rows.columns[at]]
            if places[column] < starts[i]:
                places[column], columns[count], values[count] = count, column, 0.0
                count += 1
            values[places[column]] += rows.values[at]
        starts[i + 1] = count
    return starts


def merged(rows: Rows, ties: IntArray, size: int) -> Rows:
    """The rows with column j moved to `ties[j]`, and the entries that meet there added up."""
    columns, values = np.empty_like(rows.columns), np.empty(len(rows.columns))
    filled = rows._replace(values=np.ones(len(values))) if rows.values is None else rows
    starts = _merge(filled, ties, size, columns, values)
    return Rows(starts, columns[: starts[-1]].copy(), values[: starts[-1]].copy())

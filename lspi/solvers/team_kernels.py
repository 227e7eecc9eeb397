"""Compiled elimination, and the simplex method that uses it as an oracle."""

from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.compiled import inlined, kernel, vectorised
from lspi.solvers.elimination import Steps

GAP = 1e-9
"""The duality gap allowed, for tables scaled so that their ranges add up to 1."""
_NEGLIGIBLE = 1e-11
_SMALL_PIVOT = 1e-9


@kernel
def eliminate(steps: Steps, buffer: FloatArray, best: IntArray) -> float:
    """The largest sum. Fills the messages, and `best` with the choice behind each cell."""
    reads = steps.reads
    for step in range(len(steps.variables)):
        choices = steps.sizes[steps.variables[step]]
        first, last = steps.read_starts[step], steps.read_starts[step + 1]
        inputs = np.uint64(
            (last - first) // (steps.entry_starts[step + 1] - steps.entry_starts[step])
        )
        at = np.uint64(first)
        for cell in range(steps.message_starts[step], steps.message_starts[step + 1]):
            top, choice = -np.inf, 0
            for value in range(choices):
                total = 0.0
                for read in range(at, at + inputs):
                    total += buffer[reads[read]]
                at += inputs
                choice, top = value if total > top else choice, max(total, top)
            buffer[np.uint64(cell)], best[np.uint64(cell)] = top, choice
    return buffer[-1]


@inlined
def _setting(steps: Steps, step: int, joint: IntArray) -> int:
    """Where the step's other variables, already chosen, fall in its message."""
    index = 0
    for i in range(steps.rest_starts[step], steps.rest_starts[step + 1]):
        index = index * steps.sizes[steps.rest[i]] + joint[steps.rest[i]]
    return index


@kernel
def _trace(steps: Steps, best: IntArray, joint: IntArray, entries: IntArray) -> None:
    """The best joint choice, and the entry that it picks in each clique."""
    for step in range(len(steps.variables) - 1, -1, -1):
        variable, index = steps.variables[step], _setting(steps, step, joint)
        joint[variable] = best[steps.message_starts[step] + index]
        entries[step] = steps.entry_starts[step] + index * steps.sizes[variable] + joint[variable]


@kernel
def _maximise(steps: Steps, tables: FloatArray, values: FloatArray) -> IntArray:
    buffer, best = np.empty(steps.message_starts[-1]), np.empty(steps.message_starts[-1], np.int64)
    joints = np.empty((len(tables), len(steps.sizes)), np.int64)
    entries = np.empty(len(steps.variables), np.int64)
    for i in range(len(tables)):
        for cell in range(tables.shape[1]):
            buffer[cell] = tables[i, cell]
        values[i] = eliminate(steps, buffer, best)
        _trace(steps, best, joints[i], entries)
    return joints[:, :-1]


def maximise(steps: Steps, tables: FloatArray) -> tuple[FloatArray, IntArray]:
    """For each row of tables, the largest sum and a joint choice that gives it."""
    values = np.empty(len(tables))
    return values, _maximise(steps, tables, values)


@kernel
def sample(steps: Steps, distributions: FloatArray, uniforms: FloatArray) -> IntArray:
    """A joint choice for each row: each variable in turn, given those drawn before it."""
    joints = np.empty((len(distributions), len(steps.sizes)), np.int64)
    for i in range(len(distributions)):
        for step in range(len(steps.variables) - 1, -1, -1):
            variable = steps.variables[step]
            first = (
                steps.entry_starts[step] + _setting(steps, step, joints[i]) * steps.sizes[variable]
            )
            probabilities = distributions[i, first : first + steps.sizes[variable]]
            left, choice = uniforms[i, step] * probabilities.sum(), 0
            for value in range(len(probabilities)):
                if probabilities[value] > 0 and left >= 0:
                    choice, left = value, left - probabilities[value]
            joints[i, variable] = choice
    return joints[:, :-1]


@inlined
def _marginals(reads: Any, distributions: FloatArray, out: FloatArray) -> None:
    starts, cells = reads
    out[:] = 0.0
    for entry in range(len(starts) - 1):
        for at in range(starts[entry], starts[entry + 1]):
            out[cells[at]] += distributions[entry]


@kernel
def _faced(
    buffer: FloatArray, tables: FloatArray, own: Any, other: Any, marginals: FloatArray, sign: float
) -> None:
    """One side's tables, with the other side averaged out."""
    buffer[:] = 0.0
    for cell in range(len(tables)):
        buffer[own[cell]] += sign * tables[cell] * marginals[other[cell]]


@vectorised
def _combine(table: FloatArray, weights: FloatArray, row: FloatArray) -> None:
    """row = weights @ table."""
    row[:] = 0.0
    for i in range(len(table)):
        if weights[i] != 0:
            for j in range(len(row)):
                row[j] += weights[i] * table[i, j]


@vectorised
def _pivot(table: FloatArray, row: FloatArray, column: int) -> None:
    """Make the quantity `row` the parameter of `column`, in place of the one there."""
    inverse = 1 / row[column]
    for i in range(len(table)):
        factor = table[i, column] * inverse
        if factor != 0:
            for j in range(len(row)):
                table[i, j] -= factor * row[j]
            table[i, column] = factor


@kernel
def _entering(objective: FloatArray, row: FloatArray, columns: int) -> int:
    """The column that mends the broken constraint `row` at the least loss of V, or -1."""
    column, cost, entry = -1, 1.0, 0.0
    for j in range(1, columns):
        loss = max(-objective[j], 0.0) + 1e-14  # Breaks ties toward the larger pivot.
        better = (row[j] > _SMALL_PIVOT) & (loss * entry < cost * row[j])
        column = j if better else column
        cost, entry = loss if better else cost, row[j] if better else entry
    return column


@kernel
def _make_consistent(steps: Steps, distributions: FloatArray, buffer: FloatArray) -> None:
    """Replace local distributions by the exact marginals of what `sample` draws from them."""
    buffer[:] = 0.0
    buffer[-1] = 1.0
    for step in range(len(steps.variables) - 1, -1, -1):
        choices, entry = steps.sizes[steps.variables[step]], steps.entry_starts[step]
        at = steps.read_starts[step]
        inputs = (steps.read_starts[step + 1] - at) // (steps.entry_starts[step + 1] - entry)
        for cell in range(steps.message_starts[step], steps.message_starts[step + 1]):
            total = 0.0
            for e in range(entry, entry + choices):
                distributions[e] = distributions[e] if distributions[e] > 1e-13 else 0.0
                total += distributions[e]
            if total == 0:
                distributions[entry] = total = 1.0
            for e in range(entry, entry + choices):
                distributions[e] *= buffer[cell] / total
                for read in range(at, at + inputs):
                    buffer[steps.reads[read]] += distributions[e]
                at += inputs
            entry += choices


@kernel
def certify(
    own: Steps, other: Steps, own_cells: Any, other_cells: Any, tables: FloatArray,
    xs: FloatArray, ys: FloatArray,
) -> FloatArray:  # fmt: skip
    """What each x earns, and each y concedes, against a best response. Tidies both in place."""
    bounds = np.empty((2, len(tables)))
    p, mine = np.empty((2, own.message_starts[-1]))
    q, theirs = np.empty((2, other.message_starts[-1]))
    best = np.empty(max(len(p), len(q)), np.int64)
    for g in range(len(tables)):
        _make_consistent(own, xs[g], p)
        _make_consistent(other, ys[g], q)
        _faced(mine, tables[g], own_cells, other_cells, q, 1.0)
        _faced(theirs, tables[g], other_cells, own_cells, p, -1.0)
        bounds[0, g], bounds[1, g] = -eliminate(other, theirs, best), eliminate(own, mine, best)
    return bounds


@kernel
def _start_at_best_response(own: Steps, table: FloatArray, best: IntArray, row: FloatArray) -> None:
    """The columns start as the entries with a choice other than 0; make them the non-best ones."""
    column = 1
    for step in range(len(own.variables)):
        choices, entry = own.sizes[own.variables[step]], own.entry_starts[step]
        for cell in range(own.message_starts[step], own.message_starts[step + 1]):
            if best[cell]:
                for j in range(len(row)):
                    row[j] = table[entry, j]
                _pivot(table, row, column + best[cell] - 1)
            column, entry = column + choices - 1, entry + choices


@kernel
def cutting_planes(
    own: Steps, other: Steps, own_reads: Any, other_reads: Any, own_cells: Any, other_cells: Any,
    start: FloatArray, columns: int, tables: FloatArray, xs: FloatArray, ys: FloatArray,
) -> None:  # fmt: skip
    """Dual simplex for max V with V ≤ payoff(x, o) for every joint reply o, found on demand.

    The tableau writes each local probability, and V in its last row, as a constant (column 0) plus
    multiples of the active constraints' slacks. Their costs in V are the replies' probabilities.
    """
    size = len(start) - 1
    table, row, costs = np.empty_like(start), np.empty(start.shape[1]), np.empty(size + 1)
    p, mine = np.empty((2, own.message_starts[-1]))
    q, theirs = np.empty((2, other.message_starts[-1]))
    best = np.empty(max(len(p), len(q)), np.int64)
    joint, reply = np.empty((2, len(other.sizes)), np.int64)
    replies = np.empty((columns, len(reply)), np.int64)
    for g in range(len(tables)):
        x = xs[g]
        table[:] = start
        replies[:, 0] = -1
        for iteration in range(100 + 40 * columns):
            worst = 0
            for entry in range(size):
                x[entry] = table[entry, 0]
                worst = entry if x[entry] < x[worst] else worst
            if x[worst] < -_NEGLIGIBLE:
                for j in range(len(row)):
                    row[j] = table[worst, j]
                reply[0] = -1
            else:
                _marginals(own_reads, x, p)
                _faced(theirs, tables[g], other_cells, own_cells, p, -1.0)
                earned = -eliminate(other, theirs, best)
                if iteration and earned >= table[size, 0] - _NEGLIGIBLE:
                    break
                _trace(other, best, joint, reply)
                q[:] = 0.0
                for entry in reply:
                    for at in range(other_reads[0][entry], other_reads[0][entry + 1]):
                        q[other_reads[1][at]] = 1.0
                _faced(mine, tables[g], own_cells, other_cells, q, 1.0)
                if not iteration:
                    eliminate(own, mine, best)
                    _start_at_best_response(own, table, best, row)
                for entry in range(size):
                    costs[entry] = 0.0
                    for at in range(own_reads[0][entry], own_reads[0][entry + 1]):
                        costs[entry] += mine[own_reads[1][at]]
                costs[size] = -1.0
                _combine(table, costs, row)
            column = _entering(table[size], row, columns) if iteration else columns - 1
            if column < 0:
                break
            _pivot(table, row, column)
            for step in range(len(reply)):
                replies[column, step] = reply[step]
        for column in range(1, columns):
            if replies[column, 0] >= 0:
                for entry in replies[column]:
                    ys[g, entry] += max(-table[size, column], 0.0)

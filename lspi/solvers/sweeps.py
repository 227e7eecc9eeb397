"""Temporal-difference updates, one sample at a time: w += α · δ · φ, with δ = r + γV′ − φᵀw.

The methods differ only in how V′ is read off the next state's table of Q-values. A sample may have
several parts, each with its own reward, weights and δ.
"""

from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.compiled import inlined, kernel, specialised
from lspi.solvers.matrix_games import solve_into
from lspi.solvers.sparse_rows import Rows, Wiring
from lspi.solvers.team_kernels import eliminate

_FADED = 1e-12


class Samples(NamedTuple):
    taken: Any
    """`Rows` of φ(s, a): one for each sample and part."""
    rewards: FloatArray
    """(samples, parts)."""
    discounts: FloatArray
    ahead: Any
    """`Rows` of the next states' features."""
    wiring: Wiring
    allowed: BoolArray
    """The cells that V′ may rest on: a row for each sample, or one for all."""
    gains: FloatArray
    """Each weight's multiple of the learning rate."""
    unknown_value: float
    """V′ where no action rests on allowed cells alone."""


def kernel_rows(matrix: Any) -> Rows:
    """Unsigned, which spares each index a check."""
    columns = matrix.indices.astype(np.int32, copy=False).view(np.uint32)
    return Rows(matrix.indptr.astype(np.uint64), columns, matrix.data)


@inlined
def _dot(rows: Any, row: Any, weights: FloatArray) -> float:
    total = 0.0
    for at in range(rows.starts[row], rows.starts[row + 1]):
        total += rows.values[at] * weights[rows.columns[at]]
    return total


@inlined
def _best(table: FloatArray, first: int, last: int) -> float:
    top = -np.inf
    for cell in range(first, last):
        top = max(top, table[cell])
    return top


@inlined
def _epsilon_greedy(table: FloatArray, rule: Any, draw: float, out: FloatArray) -> None:
    """`draw` below 1 picks among the allowed actions, and otherwise the best is taken."""
    out[0] = _best(table, 0, len(table))
    if draw < 1:
        choices = 0
        for value in table:
            choices += value > -np.inf
        left = int(draw * choices)
        for value in table:
            if value > -np.inf:
                out[0], left = value if left >= 0 else out[0], left - 1


@inlined
def _coordinated(table: FloatArray, rule: Any, draw: float, out: FloatArray) -> None:
    steps, buffer, choices = rule
    for cell in range(len(table)):
        buffer[cell] = table[cell]
    out[0] = eliminate(steps, buffer, choices)


@inlined
def _shared(table: FloatArray, rule: Any, draw: float, out: FloatArray) -> None:
    """Each part's V′ is a mix of its neighbours' best values."""
    table_starts, mixing, bests = rule
    for part in range(len(out)):
        bests[part] = _best(table, table_starts[part], table_starts[part + 1])
    for part in range(len(out)):
        out[part] = _dot(mixing, part, bests)


@kernel
def _minimax(table: FloatArray, rule: Any, draw: float, out: FloatArray) -> None:
    """A pair without data is worth the mean of those with; a wholly unknown action is left out."""
    sign, rows, columns = rule
    game = table.reshape(len(rows), len(columns))
    total, known, height, width = 0.0, 0, 0, 0
    for value in table:
        if value > -np.inf:
            total, known = total + value, known + 1
    for i in range(len(rows)):
        rows[height] = i
        height += known == len(table) or game[i].max() > -np.inf
    for j in range(len(columns)):
        columns[width] = j
        width += known == len(table) or game[:, j].max() > -np.inf
    out[0] = -np.inf
    if known:
        payoffs = np.empty((1, height, width))
        for i in range(height):
            for j in range(width):
                value = game[rows[i], columns[j]]
                payoffs[0, i, j] = sign * (value if value > -np.inf else total / known)
        solve_into(payoffs, out, np.zeros((1, height)), np.zeros((1, width)), True)
        out[0] *= sign


_next_values: Any = None


def _sweep(
    samples: Samples, rule: Any, order: IntArray, rates: FloatArray, draws: FloatArray,
    weights: FloatArray,
) -> None:  # fmt: skip
    taken, rewards, discounts, ahead, (firsts, starts, places), allowed, gains, unknown = samples
    table, values = np.empty(allowed.shape[1]), np.zeros(rewards.shape[1])
    for t in range(len(order)):
        i = order[t]
        if discounts[i]:
            own = i if len(allowed) > 1 else 0
            for cell in range(len(table)):
                table[cell] = 0.0 if allowed[own, cell] else -np.inf
            for at in range(ahead.starts[i], ahead.starts[i + 1]):
                column, size = ahead.columns[at], ahead.values[at]
                into = np.uint64(firsts[column])
                for wire in range(starts[column], starts[np.uint64(column) + np.uint64(1)]):
                    table[into] += size * weights[places[wire]]
                    into += np.uint64(1)
            _next_values(table, rule, draws[t], values)
            if np.isnan(values[0]):  # A game too near a tie to certify. One update less is no harm.
                values[0] = 0.0
                continue
        for part in range(len(values)):
            row = i * len(values) + part
            after = values[part] if values[part] > -np.inf else unknown
            error = rewards[i, part] + discounts[i] * after - _dot(taken, row, weights)
            for at in range(taken.starts[row], taken.starts[row + 1]):
                column = taken.columns[at]
                weights[column] += rates[t] * error * gains[column] * taken.values[at]


greedy_sweep = specialised(_sweep, _next_values=_epsilon_greedy)
team_sweep = specialised(_sweep, _next_values=_coordinated)
distributed_sweep = specialised(_sweep, _next_values=_shared)
minimax_sweep = specialised(_sweep, _next_values=_minimax)


@kernel
def trace_sweep(
    samples: Samples, rule: Any, order: IntArray, rates: FloatArray, draws: FloatArray,
    weights: FloatArray,
) -> None:  # fmt: skip
    """TD(λ): the step is along the trace z = carry · z + φ, of which only live entries are kept."""
    taken, rewards, discounts, ahead, _, _, gains, _ = samples
    carries, trace, is_live, live, count = rule
    for t in range(len(order)):
        i, kept = order[t], 0
        for column in live[: count[0]]:
            trace[column] *= carries[i]
            is_live[column] = trace[column] ** 2 * gains[column] > _FADED**2
            trace[column] *= is_live[column]
            live[kept] = column
            kept += is_live[column]
        for at in range(taken.starts[i], taken.starts[i + 1]):
            column = taken.columns[at]
            trace[column] += taken.values[at]
            if not is_live[column]:
                is_live[column], live[kept], kept = True, column, kept + 1
        error = rewards[i, 0] + discounts[i] * _dot(ahead, i, weights) - _dot(taken, i, weights)
        for column in live[:kept]:
            weights[column] += rates[t] * error * gains[column] * trace[column]
        count[0] = kept


@kernel
def carried_sums(values: Array, carries: FloatArray, start: FloatArray) -> FloatArray:
    """out[t] = values[t] + carries[t] · out[t − 1], row by row, from out[−1] = `start`."""
    out = np.empty(values.shape)
    for t in range(len(values)):
        before = out[t - 1] if t else start
        for j in range(len(before)):
            # Faded entries become 0, before they reach the slow subnormal numbers.
            out[t, j] = values[t, j] + carries[t] * before[j] * (abs(before[j]) > 1e-200)
    return out


def sums_to_go(values: FloatArray, carries: FloatArray) -> FloatArray:
    """out[t] = values[t] + carries[t] · out[t + 1]."""
    return carried_sums(values[::-1, None].copy(), carries[::-1].copy(), np.zeros(1))[::-1, 0]

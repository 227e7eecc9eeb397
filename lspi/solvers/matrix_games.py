"""Zero-sum matrix games, many at a time.

With x and y the two strategies, max(A y) − min(xᵀA) bounds what either side could gain by
deviating. No answer is returned before that duality gap is found to be small: 1e-9 of the distance
between the pure maximin and minimax, or of a ten-thousandth of the payoffs' range if that is more.

A compiled simplex method takes each small game. HiGHS takes large games and any that it fails,
and exact arithmetic any that HiGHS fails.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lspi._utils.arrays import BoolArray, FloatArray, IntArray, flags, floats, refuse_rows
from lspi._utils.compiled import inlined, kernel
from lspi.solvers.exact_games import solve_exactly
from lspi.solvers.lanes import NARROW, add_times, aligned_zeros, load, store, times
from lspi.solvers.linear_programs import LinearPrograms

GAP = 1e-9
LARGE = 200
"""Games with more rows and more columns than this go straight to HiGHS."""
_NEGLIGIBLE = 1e-11
_UNIT = np.eye(2 * NARROW + 1)[NARROW].copy()


class GameSolutions(NamedTuple):
    """A value and an equilibrium for each game.

    Parameters
    ----------
    values
        What each game is worth to the row player.
    row_strategies, column_strategies
        The probability of each of that player's actions, a row for each game.
    """

    values: FloatArray
    row_strategies: FloatArray
    column_strategies: FloatArray


@inlined
def _pivot(table: FloatArray, rows: int, columns: int, row: int, column: int) -> None:
    """Exchange a basic and a non-basic variable of the condensed tableau.

    The last row holds a copy of the pivot column.
    """
    stride, inverse = table.shape[1], 1 / table[row, column]
    for start in range(0, columns + 1, NARROW):
        # The pivot column gets its own rule through a unit vector, with no scalar stores.
        unit = load(_UNIT, NARROW - min(max(column - start, -1), NARROW), NARROW)
        scaled = times(inverse, load(table, row * stride + start, NARROW))
        update = add_times(scaled, inverse, unit)
        for i in range(rows + 1):
            at = i * stride + start
            store(table, at, add_times(load(table, at, NARROW), -table[-1, i], update))
        store(table, row * stride + start, add_times(scaled, inverse - 1, unit))


@inlined
def _simplex(table: FloatArray, labels: IntArray, rows: int, columns: int) -> None:
    """Maximise Σy subject to table · y ≤ 1. Labels say which variable each column and row holds."""
    for i in range(rows + columns):
        labels[i] = i
    for _ in range(20 * (rows + columns)):  # A cycle ends here, and fails the certificate.
        column, steepest = -1, -_NEGLIGIBLE
        for j in range(columns):
            better = table[rows, j] < steepest
            column, steepest = j if better else column, table[rows, j] if better else steepest
        if column < 0:
            return
        row, nearest = -1, np.inf
        for i in range(rows + 1):
            table[-1, i] = table[i, np.uint64(column)]
        for i in range(rows):
            slack = max(table[i, columns], 0.0) + 1e-15  # Breaks ties toward the larger pivot.
            # Dividing is faster than comparing products, since no row waits for the one before.
            step = np.divide(slack, table[-1, i] if table[-1, i] > _NEGLIGIBLE else 0.0)
            row, nearest = i if step < nearest else row, min(nearest, step)
        if row < 0:
            return
        _pivot(table, rows, columns, row, column)
        labels[column], labels[columns + row] = labels[columns + row], labels[column]


@inlined
def _pure_bounds(payoffs: FloatArray, g: int) -> tuple[float, int, float, int, float]:
    """The maximin and its row, the minimax and its column, and the range of the payoffs."""
    floor, row, ceiling, column, low, high = -np.inf, 0, np.inf, 0, np.inf, -np.inf
    for i in range(payoffs.shape[1]):
        worst = payoffs[g, i, 0]
        for j in range(1, payoffs.shape[2]):
            worst = min(worst, payoffs[g, i, j])
        row = i if worst > floor else row
        floor, low = max(floor, worst), min(low, worst)
    for j in range(payoffs.shape[2]):
        worst = payoffs[g, 0, j]
        for i in range(1, payoffs.shape[1]):
            worst = max(worst, payoffs[g, i, j])
        column = j if worst < ceiling else column
        ceiling, high = min(ceiling, worst), max(high, worst)
    return floor, row, ceiling, column, high - low


@inlined
def _guarantees(
    payoffs: FloatArray, g: int, shift: float, xs: FloatArray, ys: FloatArray
) -> tuple[float, float]:
    """The least that x earns and the most that y concedes, less `shift`."""
    least, most = np.inf, -np.inf
    for j in range(payoffs.shape[2]):
        total = 0.0
        for i in range(payoffs.shape[1]):
            total += xs[g, i] * (payoffs[g, i, j] - shift)
        least = min(total, least)
    for i in range(payoffs.shape[1]):
        total = 0.0
        for j in range(payoffs.shape[2]):
            total += ys[g, j] * (payoffs[g, i, j] - shift)
        most = max(total, most)
    return least, most


@inlined
def _normalise(strategies: FloatArray, g: int) -> bool:
    total = 0.0
    for i in range(strategies.shape[1]):
        total += strategies[g, i]
    inverse = 1 / total
    for i in range(strategies.shape[1]):
        strategies[g, i] *= inverse
    return 0 < total < np.inf


@kernel
def solve_into(
    payoffs: FloatArray, values: FloatArray, xs: FloatArray, ys: FloatArray, use_simplex: bool
) -> int:
    """Strategies must start at zero. Counts the games that fail, whose value is left NaN."""
    failures = 0
    rows, columns = payoffs.shape[1], payoffs.shape[2]
    # One row for the objective, and one to hold a copy of a column.
    stride = (max(columns, rows) // NARROW + 1) * NARROW
    table = aligned_zeros((rows + 2) * stride).reshape(rows + 2, stride)
    labels = np.empty(rows + columns, np.int64)
    for g in range(len(payoffs)):
        floor, row, ceiling, column, span = _pure_bounds(payoffs, g)
        scale = max(ceiling - floor, 1e-4 * span)
        if span == 0:
            values[g], xs[g], ys[g] = floor, 1 / rows, 1 / columns
            continue
        if ceiling - floor <= GAP * scale < np.inf:
            values[g], xs[g, row], ys[g, column] = floor, 1.0, 1.0
            continue
        if rows == columns == 2:  # Each side makes the other indifferent.
            a, b, c, d = payoffs[g, 0, 0], payoffs[g, 0, 1], payoffs[g, 1, 0], payoffs[g, 1, 1]
            xs[g, 0], xs[g, 1], ys[g, 0], ys[g, 1] = abs(d - c), abs(a - b), abs(d - b), abs(a - c)
        elif use_simplex:
            inverse = 1 / scale
            for i in range(rows):  # The value now lies between 1 and 2.
                for j in range(columns):
                    table[i, j] = (payoffs[g, i, j] - floor) * inverse + 1
                table[i, columns] = 1.0
            for j in range(columns):
                table[rows, j] = -1.0
            table[rows, columns] = 0.0
            _simplex(table, labels, rows, columns)
            for j in range(columns):
                if labels[j] >= columns:
                    xs[g, labels[j] - columns] = max(table[rows, j], 0.0)
            for i in range(rows):
                if labels[columns + i] < columns:
                    ys[g, labels[columns + i]] = max(table[i, columns], 0.0)
        sound = _normalise(xs, g) & _normalise(ys, g)
        least, most = _guarantees(payoffs, g, floor, xs, ys)
        certified = sound and most - least <= GAP * scale < np.inf
        values[g] = floor + (least + most) / 2 if certified else np.nan
        failures += not certified
    return failures


def _by_highs(game: FloatArray, programs: LinearPrograms) -> tuple[float, FloatArray, FloatArray]:
    size = abs(game).max()
    game = game / 2.0 ** (exponent := int(np.frexp(size)[1]) - 1)  # Exact, and cannot overflow.
    floor, ceiling = game.min(axis=1).max(), game.max(axis=0).min()
    rows, columns = game.shape
    span = np.ptp(game)
    for scale in (max(ceiling - floor, 1e-4 * span), span):
        table = sparse.csc_array((game - floor) / scale + 1)
        found = programs.minimise(-np.ones(columns), table, np.full(rows, -np.inf), np.ones(rows))
        if found is None:
            continue
        x, y = np.maximum(-found.duals, 0), np.maximum(found.point, 0)
        x, y = x / x.sum(), y / y.sum()
        least, most = (x @ (game - floor)).min(), ((game - floor) @ y).max()
        if most - least <= GAP * scale:
            return (floor + (least + most) / 2) * 2.0**exponent, x, y
    value, x, y = solve_exactly(game)
    return value * 2.0**exponent, x, y


def solve_checked(payoffs: FloatArray) -> GameSolutions:
    """`solve_matrix_games` for finite, C-ordered float64 payoffs."""
    games, rows, columns = payoffs.shape
    found = GameSolutions(np.empty(games), np.zeros((games, rows)), np.zeros((games, columns)))
    # The tableau is padded to its height, so a tall game is solved from the other side.
    if rows > 2 * columns + NARROW:
        values, ys, xs = solve_checked(np.ascontiguousarray(-payoffs.swapaxes(1, 2)))
        return GameSolutions(-values, xs, ys)
    if solve_into(payoffs, *found, min(rows, columns) <= LARGE):
        programs = LinearPrograms()
        for g in np.flatnonzero(np.isnan(found.values)):
            found[0][g], found[1][g], found[2][g] = _by_highs(payoffs[g], programs)
    return found


def solve_restricted(payoffs: FloatArray, rows: BoolArray, columns: BoolArray) -> GameSolutions:
    """The same, with each game limited to its allowed rows and columns.

    A barred action is replaced by a copy of an allowed one, which then inherits its probability.
    """
    games = np.arange(len(payoffs))[:, None]
    picks = [
        np.where(allowed, np.arange(allowed.shape[1]), allowed.argmax(axis=1)[:, None])
        for allowed in (rows, columns)
    ]
    values, *strategies = solve_checked(
        payoffs[games[:, :, None], picks[0][:, :, None], picks[1][:, None, :]]
    )
    merged: list[Any] = [
        np.bincount((games * mix.shape[1] + pick).ravel(), mix.ravel(), mix.size).reshape(mix.shape)
        for pick, mix in zip(picks, strategies, strict=True)
    ]
    return GameSolutions(values, *merged)


def solve_matrix_games(
    payoffs: ArrayLike, *, rows: ArrayLike | None = None, columns: ArrayLike | None = None
) -> GameSolutions:
    """Values and equilibrium strategies of zero-sum matrix games.

    Parameters
    ----------
    payoffs
        (games, rows, columns). The row player maximises.
    rows, columns
        Masks of that player's allowed actions in each game. By default all.
    """
    games = floats("payoffs", payoffs)
    if games.ndim != 3 or 0 in games.shape[1:]:
        raise ValueError(f"payoffs has shape {games.shape}; expected (games, rows, columns)")
    if rows is None and columns is None:
        return solve_checked(games)
    masks = []
    for name, given, size in (("rows", rows, games.shape[1]), ("columns", columns, games.shape[2])):
        mask = flags(name, True if given is None else given)
        if mask.shape not in [(), (size,), (1, size), (len(games), size)]:
            raise ValueError(f"{name} has shape {mask.shape}; expected {(len(games), size)}")
        mask = np.broadcast_to(mask, (len(games), size))
        refuse_rows(name, ~mask.any(axis=1), mask, "allows no action")
        masks.append(mask)
    return solve_restricted(games, *masks)

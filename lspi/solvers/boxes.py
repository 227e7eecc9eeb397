"""Maximising over a box, row by row."""

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import inlined, kernel, vectorised

_SETTLED, PAST_THE_WALL = 1e-12, 1 + 1e-9


@inlined
def _solved(work: FloatArray, into: FloatArray) -> bool:
    """Solves `work` x = `into` in place, by elimination. False unless it is positive definite."""
    size = len(into)
    for i in range(size):
        if not work[i, i] > 0:
            return False
        for j in range(i + 1, size):
            factor = work[j, i] / work[i, i]
            into[j] -= factor * into[i]
            for k in range(i, size):
                work[j, k] -= factor * work[i, k]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            into[i] -= work[i, j] * into[j]
        into[i] /= work[i, i]
    return True


@inlined
def _toward_the_summit(
    slopes: FloatArray, curvature: FloatArray, low: FloatArray, high: FloatArray, x: FloatArray,
    work: FloatArray, step: FloatArray,
) -> bool:  # fmt: skip
    """Newton's step in the coordinates that touch no wall. True if it ends at another wall."""
    for i in range(len(x)):
        is_free, step[i] = low[i] < x[i] < high[i], slopes[i]
        for j in range(len(x)):
            step[i] += curvature[i, j] * x[j]
            work[i, j] = -curvature[i, j] if is_free and low[j] < x[j] < high[j] else 1.0 * (i == j)
        step[i] *= is_free
    if not _solved(work, step):
        return False
    share = 1.0
    for i in range(len(x)):
        if step[i]:
            share = min(share, PAST_THE_WALL * ((high if step[i] > 0 else low)[i] - x[i]) / step[i])
    for i in range(len(x)):
        x[i] = min(max(x[i] + share * step[i], low[i]), high[i])
    return share < 1


@inlined
def _best_corner(
    slopes: FloatArray, curvature: FloatArray, low: FloatArray, high: FloatArray, into: FloatArray
) -> None:
    best, most = 0, -np.inf
    for corner in range(1 << len(slopes)):
        value = 0.0
        for i in range(len(slopes)):
            into[i] = high[i] if corner >> i & 1 else low[i]
            value += into[i] * (slopes[i] + curvature[i, i] * into[i] / 2)
            for j in range(i):
                value += into[i] * curvature[i, j] * into[j]
        if value > most:
            best, most = corner, value
    for i in range(len(slopes)):
        into[i] = high[i] if best >> i & 1 else low[i]


@inlined
def _best_on_line(slope: float, bend: float, low: float, high: float) -> float:
    if bend < 0:
        return min(max(-slope / bend, low), high)
    rise = slope + bend * (low + high) / 2
    return high if rise > 0 else low if rise < 0 else (low + high) / 2


@inlined
def climb_limits(size: int) -> tuple[int, int]:
    """The most rounds that `best_of_quadratics` takes, and the most Newton steps in each."""
    return size + (size > 1), min(size - 1, 3) + (size > 1)


@kernel
def best_of_quadratics(
    slopes: FloatArray, curvatures: FloatArray, low: FloatArray, high: FloatArray
) -> FloatArray:
    """For each row, the x between `low` and `high` that maximises gᵀx + xᵀHx / 2.

    From the best corner, each round moves every coordinate to its own best, and then solves for
    those that touch no wall. That finds the maximum if H is negative definite or x is one number.
    For any other H the result is no worse than any corner.
    """
    best, size = np.empty(slopes.shape), slopes.shape[1]
    work, step, (rounds, steps) = np.empty((size, size)), np.empty(size), climb_limits(size)
    for row in range(len(best)):
        x, g, h = best[row], slopes[row], curvatures[row]
        _best_corner(g, h, low[row], high[row], x)
        for _ in range(rounds):
            moved = 0.0
            for i in range(size):
                slope = g[i]
                for j in range(size):
                    slope += h[i, j] * x[j] if j != i else 0.0
                before, x[i] = x[i], _best_on_line(slope, h[i, i], low[row, i], high[row, i])
                moved = max(moved, abs(x[i] - before))
            if not moved > _SETTLED:
                break
            for _ in range(steps):
                if not _toward_the_summit(g, h, low[row], high[row], x, work, step):
                    break
    return best


@kernel
def peaks(values: FloatArray) -> FloatArray:
    """Where each row of evenly spaced values peaks, from 0 to 1, by a parabola through its best.

    Of equal values the middle one is the best.
    """
    found, last = np.empty(len(values)), values.shape[1] - 1
    for i in range(len(values)):
        row, best = values[i], last // 2
        for j in range(last + 1):
            if row[j] > row[best] or (
                row[j] == row[best] and abs(2 * j - last) < abs(2 * best - last)
            ):
                best = j
        middle = min(max(best, 1), last - 1)
        bend = row[middle - 1] - 2 * row[middle] + row[middle + 1]
        place = float(best)
        if bend < 0:
            place = middle + (row[middle - 1] - row[middle + 1]) / (2 * bend)
        found[i] = min(max(place, best - 0.5, 0.0), best + 0.5, last) / last
    return found


@vectorised
def best_on_grid(
    weights: Array, degrees: IntArray, table: Array, grid: Array, starts: FloatArray,
    pull: float, sweeps: int,
) -> FloatArray:  # fmt: skip
    """For each row, the point of a grid that maximises a sum of curves and products.

    `weights` has a constant, then `degrees[i]` weights on the first rows of `table` for each
    coordinate i, then a weight on xᵢxⱼ for each j < i. `pull` times the squared distance from the
    start is subtracted. Each sweep moves every coordinate in turn to its best place.
    """
    best, size, values = starts.copy(), len(degrees), np.empty(len(grid), np.float32)
    products = 1 + degrees.sum()
    for row in range(len(best)):
        own, x = weights[row], best[row]
        for _ in range(sweeps):
            first = 1
            for i in range(size):
                slope = 2 * pull * starts[row, i]
                for j in range(size):
                    if j != i:
                        slope += own[products + max(i, j) * (max(i, j) - 1) // 2 + min(i, j)] * x[j]
                tilt, bend = np.float32(slope), np.float32(pull)
                for g in range(len(grid)):
                    values[g] = (tilt - bend * grid[g]) * grid[g]
                for k in range(degrees[i]):
                    for g in range(len(grid)):
                        values[g] += own[first + k] * table[k, g]
                x[i], first = grid[values.argmax()], first + degrees[i]
    return best

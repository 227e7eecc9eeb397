"""Maximising over a box, row by row."""

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import inlined, kernel, vectorised

_MOST_SWEEPS, _SETTLED = 500, 1e-12


@inlined
def _summit(slopes: FloatArray, curvature: FloatArray, work: FloatArray, into: FloatArray) -> bool:
    """Solves −H x = g by elimination. False unless H is negative definite."""
    size = len(slopes)
    for i in range(size):
        into[i] = slopes[i]
        for j in range(size):
            work[i, j] = -curvature[i, j]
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


@kernel
def best_of_quadratics(
    slopes: FloatArray, curvatures: FloatArray, low: FloatArray, high: FloatArray
) -> FloatArray:
    """For each row, the x between `low` and `high` that maximises gᵀx + xᵀHx / 2.

    It is −H⁻¹g if that is a maximum within the box. Otherwise each coordinate in turn moves to its
    own best, which finds the maximum if H is negative definite or x is one number. For any other H
    the result is a local maximum, no worse than any corner.
    """
    best, size = np.empty(slopes.shape), slopes.shape[1]
    work = np.empty((size, size))
    for row in range(len(best)):
        x, g, h = best[row], slopes[row], curvatures[row]
        if not _summit(g, h, work, x):
            _best_corner(g, h, low[row], high[row], x)
        for _ in range(_MOST_SWEEPS):
            moved = 0.0
            for i in range(size):
                slope = g[i]
                for j in range(size):
                    slope += h[i, j] * x[j] if j != i else 0.0
                before, x[i] = x[i], _best_on_line(slope, h[i, i], low[row, i], high[row, i])
                moved = max(moved, abs(x[i] - before))
            if not moved > _SETTLED:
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

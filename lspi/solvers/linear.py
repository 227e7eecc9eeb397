"""Solving (G − C) w = b for one Gram matrix G = ΦᵀΦ and many C = γΦᵀΦ′.

Features are scaled to unit length first, so their units do not matter. Nothing is added to a
well-posed system. Two things can make one singular:

- Dependent features. A dense basis drops them, by pivoted Cholesky on G. A sparse basis takes the
  shortest scaled solution.
- A policy that never ends, with γ = 1. The answer is then the limit as γ rises to 1. Where that is
  infinite, a very large finite one stands in, which is enough to improve the policy.
"""

import ctypes
import math
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numba.extending import get_cython_function_address
from scipy import sparse
from scipy.linalg import lapack

from lspi._utils.arrays import Array, FloatArray, IntArray, Matrix
from lspi._utils.compiled import kernel, vectorised
from lspi._utils.threads import interruptible

MAX_DENSE_WEIGHTS = 20_000
DEPENDENT = 1e-12
"""A unit feature whose squared distance from the others' span is below this adds only rounding."""
_SMALL_PIVOT = 1e-10
_SHIFT = 1e-9
_LONG_CHOLESKY = 1000


class Solution(NamedTuple):
    weights: FloatArray
    finite: bool
    """False if the true values are unbounded, and `weights` only stand in for them."""


class Solver(Protocol):
    condition: float
    """Roughly the condition number of G on the kept, scaled features, or 1 if it is not known."""

    def solve(self, products: Matrix, target: FloatArray) -> Solution:
        """(G − C)⁻¹ target, where C is `products`."""

    def regress(self, target: FloatArray) -> FloatArray:
        """G⁻¹ target. G is factored once."""

    def norm(self, weights: FloatArray) -> float:
        """‖Φw‖."""


def require_dense_fit(size: int) -> None:
    if size > MAX_DENSE_WEIGHTS:
        raise ValueError(
            f"{size:,} weights need a dense system of {8e-9 * size**2:,.1f} GB, over the limit of "
            f"{MAX_DENSE_WEIGHTS:,} weights: use fewer features or actions, or a sparse basis"
        )


def unit_scales(diagonal: FloatArray) -> FloatArray:
    return 1 / np.sqrt(np.where(diagonal > 0, diagonal, np.inf))


@kernel
def _least_on_diagonal(matrix: FloatArray) -> float:
    least = np.inf
    for i in range(len(matrix)):
        least = min(least, abs(matrix[i, i]))
    return least


@vectorised
def has_finite_sum(values: FloatArray) -> bool:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return math.isfinite(total)


def _lu(matrix: FloatArray) -> tuple[Callable[[FloatArray], FloatArray], float]:
    """A solve function and the smallest pivot. Overwrites `matrix`."""
    factors, pivots, _ = interruptible(len(matrix) ** 3, lapack.dgetrf, matrix.T, True)
    smallest = _least_on_diagonal(factors.T)
    return lambda b: lapack.dgetrs(factors, pivots, b, trans=1)[0], smallest


def _refined(
    matrix: Matrix, gram: Matrix, nearly_solve: Callable[[FloatArray], FloatArray], b: FloatArray
) -> Solution:
    """Remove the bias of a shifted solve. If the corrections never shrink, no solution exists."""
    weights, last = nearly_solve(b), np.inf
    size = abs(weights @ (gram @ weights))
    for _ in range(50):
        correction = nearly_solve(b - matrix @ weights)
        step = abs(correction @ (gram @ correction))
        weights += correction
        if not 1e-26 * size < step < 0.9 * last:
            break
        last = step
    return Solution(weights, bool(step <= 0.25 * size))


@kernel
def _scaled_difference(
    blocks: FloatArray, products: FloatArray, kept: IntArray, scales: FloatArray
) -> FloatArray:
    """See `DenseSolver.scaled_matrix`. `blocks` are G's, and `products` is C."""
    width = blocks.shape[1]
    matrix = np.empty((len(kept), len(kept)))
    block_starts = np.searchsorted(kept, np.arange(len(blocks) + 1) * width)
    for i in range(len(kept)):
        block, row = divmod(kept[i], width)
        into, given, own, scale = matrix[i], products[kept[i]], blocks[block, row], scales[i]
        if len(kept) == len(given):  # Nothing is dropped, so the loop can use SIMD.
            for j in range(len(kept)):
                into[j] = -given[j] * scale * scales[j]
        else:
            for j in range(len(kept)):
                into[j] = -given[np.uint64(kept[j])] * scale * scales[j]
        for j in range(np.uint64(block_starts[block]), np.uint64(block_starts[block + 1])):
            into[j] += own[np.uint64(kept[j] - block * width)] * scale * scales[j]
    return matrix


@kernel
def _scale_blocks(blocks: FloatArray, units: FloatArray) -> FloatArray:
    """The scales that give features unit length, end to end. `units` gets the scaled blocks."""
    scales = np.zeros(blocks.shape[:2])
    for b in range(len(blocks)):
        for i in range(blocks.shape[1]):
            if blocks[b, i, i] > 0:
                # Slightly shorter later features settle ties by order, as rounding otherwise would.
                scales[b, i] = 1 / np.sqrt(blocks[b, i, i]) / (1 + 1e-7 * i)
        for i in range(blocks.shape[1]):
            for j in range(blocks.shape[1]):
                units[b, i, j] = blocks[b, i, j] * scales[b, j] * scales[b, i]
    return scales.ravel()


def _pivoted_cholesky(matrix: FloatArray) -> tuple[FloatArray, Array, int]:
    """The factor, the order counted from 1, and the rank. Overwrites `matrix`."""
    if len(matrix) < _LONG_CHOLESKY:
        return lapack.dpstrf(matrix.T, tol=DEPENDENT, overwrite_a=True)[:3]
    # SciPy's wrapper holds the GIL, and would keep Ctrl-C waiting. ctypes lets it go.
    address = get_cython_function_address("scipy.linalg.cython_lapack", "dpstrf")
    dpstrf = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 9)(address)
    size, rank, info = np.full((3, 1), len(matrix), np.intc)
    order, work = np.empty(len(matrix), np.intc), np.empty(2 * len(matrix))
    triangle, tolerance = np.array([b"U"]), np.array([DEPENDENT])
    arguments = (triangle, size, matrix, size, order, rank, tolerance, work, info)
    interruptible(len(matrix) ** 3, lambda: dpstrf(*(each.ctypes.data for each in arguments)))
    return matrix.T, order, int(rank[0])


@vectorised
def _block_norm(blocks: FloatArray, weights: FloatArray) -> float:
    parts, total = weights.reshape(len(blocks), -1), 0.0
    for block in range(len(blocks)):
        for i in range(parts.shape[1]):
            for j in range(parts.shape[1]):
                total += parts[block, i] * blocks[block, i, j] * parts[block, j]
    return np.sqrt(abs(total))


class DenseSolver:
    """G is block-diagonal, given as (blocks, d, d). C is a dense square."""

    def __init__(self, gram: FloatArray, ridge: float = 0.0) -> None:
        width = gram.shape[1]
        self._gram = gram
        self._blocks = blocks = gram + ridge * np.eye(width) if ridge else gram
        scales = _scale_blocks(blocks, units := np.empty(blocks.shape))
        self.condition = 1.0
        independent = np.zeros(len(scales), np.bool_)
        for first, unit in zip(range(-1, len(scales), width), units, strict=False):
            factor, order, rank = _pivoted_cholesky(unit)
            independent[first + order[:rank]] = True
            self.condition = max(self.condition, factor[rank - 1, rank - 1] ** -2 if rank else 1.0)
        self.kept = independent.nonzero()[0]
        self.scales = scales[self.kept]

    def norm(self, weights: FloatArray) -> float:
        return _block_norm(self._gram, weights)

    @cached_property
    def _regression(self) -> Callable[[FloatArray], FloatArray]:
        return _lu(self.scaled_matrix(np.zeros((self._blocks[:, 0].size,) * 2)))[0]

    def regress(self, target: FloatArray) -> FloatArray:
        weights = np.zeros(len(target))
        if len(self.kept):
            weights[self.kept] = self._regression(target[self.kept] * self.scales) * self.scales
        return weights

    def scaled_matrix(self, products: FloatArray) -> FloatArray:
        """G − C on the `kept` features, each multiplied by its entry of `scales`."""
        return _scaled_difference(self._blocks, products, self.kept, self.scales)

    def solve(self, products: FloatArray, target: FloatArray) -> Solution:
        weights = np.zeros(len(target))
        if not len(self.kept):
            return Solution(weights, True)
        b = target[self.kept] * self.scales
        solve, smallest_pivot = _lu(self.scaled_matrix(products))
        if smallest_pivot > _SMALL_PIVOT:
            scaled, finite = solve(b), True
        else:
            matrix, gram = self.scaled_matrix(products), self.scaled_matrix(0 * products)
            scaled, finite = _refined(matrix, gram, _lu(matrix + _SHIFT * gram)[0], b)
        weights[self.kept] = scaled * self.scales
        return Solution(weights, finite)


class SparseSolver:
    """For sparse features. A sparse G and C are made dense only if small or mostly full."""

    condition = 1.0

    def __init__(self, gram: Matrix, ridge: float = 0.0) -> None:
        self._gram = gram
        self._shifted = gram + ridge * sparse.eye_array(gram.shape[0]) if ridge else gram
        scales = unit_scales(self._shifted.diagonal())
        self._kept = np.flatnonzero(scales)
        self._scales = scales[self._kept]
        self._unit_gram = self._scaled(gram)

    def _scaled(self, matrix: Matrix) -> Matrix:
        """The rows and columns of the features in use, as if those had unit length."""
        kept, scales = self._kept, self._scales
        if not sparse.issparse(matrix):
            return np.multiply(scales[:, None] * matrix[np.ix_(kept, kept)], scales, order="F")
        rows = matrix.tocsr()
        rows = rows[kept][:, kept] if len(kept) < rows.shape[0] else rows
        values = scales.repeat(np.diff(rows.indptr)) * rows.data * scales[rows.indices]
        return sparse.csr_array((values, rows.indices.copy(), rows.indptr), rows.shape)

    def norm(self, weights: FloatArray) -> float:
        return float(np.sqrt(abs(weights @ (self._gram @ weights))))

    def solve(self, products: Matrix, target: FloatArray) -> Solution:
        return self._factored(self._shifted - products)(target)

    @cached_property
    def _regression(self) -> Callable[[FloatArray], Solution]:
        return self._factored(self._shifted)

    def regress(self, target: FloatArray) -> FloatArray:
        return self._regression(target).weights

    def _factored(self, system: Matrix) -> Callable[[FloatArray], Solution]:
        matrix = self._scaled(system)
        size = matrix.shape[0]
        if not size:
            return lambda target: Solution(np.zeros(len(target)), True)
        is_full = not sparse.issparse(matrix)
        if is_full or size <= 200 or (matrix.nnz > 0.02 * size**2 and size <= MAX_DENSE_WEIGHTS):
            shifted = matrix.copy() if is_full else matrix.toarray(order="C")
            shifted.flat[:: size + 1] += _SHIFT
            solve = _lu(shifted)[0]
        else:
            from lspi.solvers.sparse_systems import SparseSystem  # SciPy's part is slow to load.

            is_table = sparse.issparse(self._unit_gram) and self._unit_gram.nnz <= size
            solve = SparseSystem(matrix, is_table, _SHIFT).solve

        def solution(target: FloatArray) -> Solution:
            weights, b = np.zeros(len(target)), target[self._kept] * self._scales
            scaled, finite = _refined(matrix, self._unit_gram, solve, b)
            weights[self._kept] = scaled * self._scales
            return Solution(weights, finite)

        return solution

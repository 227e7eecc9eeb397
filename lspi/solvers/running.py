"""A least-squares system that is kept solved as samples arrive (thesis Fig. 6.4).

The figure starts the inverse at I/δ, which is a ridge. Here the first inverse is computed from the
sums themselves, and again whenever it stops solving them, as when a new feature first appears.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from lspi._utils.arrays import FloatArray, Matrix, floats
from lspi._utils.compiled import kernel
from lspi.solvers.linear import DenseSolver, Solution, require_dense_fit

CHUNK_ROWS = 1024


@kernel
def _sherman_morrison(inverse: FloatArray, lefts: FloatArray, rights: FloatArray) -> None:
    for t in range(len(lefts)):
        column, row = np.dot(inverse, lefts[t]), np.dot(rights[t], inverse)
        row /= 1 + np.dot(rights[t], column)
        for i in range(len(column)):
            for j in range(len(row)):
                inverse[i, j] -= column[i] * row[j]


def dense(matrix: Matrix) -> FloatArray:
    return floats("features", matrix.toarray() if sparse.issparse(matrix) else matrix)


class RunningSystem:
    """A = Σ z (φ − γφ′)ᵀ and b = Σ z r, where z is φ or its trace, times the sample's weight."""

    def __init__(self, size: int) -> None:
        require_dense_fit(size)
        self._gram, self._matrix = np.zeros((2, size, size))
        self._target = np.zeros(size)
        self._inverse: FloatArray | None = None

    def add(
        self,
        before: Matrix,
        after: Matrix,
        rewards: FloatArray,
        discounts: FloatArray,
        weights: FloatArray | None = None,
        traces: FloatArray | None = None,
    ) -> None:
        if len(rewards) <= CHUNK_ROWS // 16:  # SciPy's overhead would dwarf so few rows.
            before, after = dense(before), dense(after)
        weighted = before if weights is None else before * weights[:, None]
        left, right = weighted if traces is None else traces, before - after * discounts[:, None]
        gram, matrix = dense(weighted.T @ before), dense(left.T @ right)
        self._gram += gram
        self._matrix += matrix
        self._target += left.T @ rewards
        if len(rewards) > len(self._target):
            self._inverse = None  # Inverting afresh is now the cheaper way.
        elif self._inverse is not None:
            _sherman_morrison(self._inverse, dense(left), dense(right))

    @property
    def squares(self) -> FloatArray:
        """Each feature's sum of squares."""
        return self._gram.diagonal()

    def solution(self, keep_inverse: bool, extra: Any, prior: FloatArray | None) -> Solution:
        """With `extra` added to b. Weights that the system leaves open stay at `prior`."""
        if prior is None:
            return self._solved(self._target + extra, keep_inverse)
        change, finite = self._solved(self._target + extra - self._matrix @ prior, keep_inverse)
        return Solution(prior + change, finite)

    def _solved(self, target: FloatArray, keep_inverse: bool) -> Solution:
        if self._inverse is not None and np.isfinite(self._inverse).all():
            weights = self._inverse @ target
            # Undoes the updates' rounding.
            weights += self._inverse @ (target - self._matrix @ weights)
            lengths = np.sqrt(self._gram.diagonal())
            rounding = 1e-13 * lengths * (lengths @ np.abs(weights))
            if np.all(np.abs(target - self._matrix @ weights) <= rounding):
                return Solution(weights, True)
        solver, products = DenseSolver(self._gram[None]), self._gram - self._matrix
        self._inverse = None
        if keep_inverse and len(solver.kept):
            factors, pivots, singular = lapack.dgetrf(solver.scaled_matrix(products))
            if not singular:
                inverse = lapack.dgetri(factors, pivots)[0] * np.outer(solver.scales, solver.scales)
                self._inverse = np.zeros_like(self._gram)
                self._inverse[np.ix_(solver.kept, solver.kept)] = inverse
        return solver.solve(products, target)

"""REG-LSTD's two nested ridge regressions (Farahmand, Ghavamzadeh, Szepesvári and Mannor).

h(w) = argmin ‖Φh − (r + γΦ′w)‖² + inner · ‖h‖², and then
w = argmin ‖Φw − Φh(w)‖² + outer · ‖w‖².
"""

import numpy as np
from scipy import linalg, sparse

from lspi._utils.arrays import FloatArray, Matrix
from lspi._utils.threads import interruptible
from lspi.solvers.linear import Solution, require_dense_fit


class NestedSolver:
    condition = 1.0

    def __init__(self, gram: Matrix, inner: float, outer: float) -> None:
        """`gram` is sparse, or (blocks, d, d)."""
        if sparse.issparse(gram):
            require_dense_fit(gram.shape[0])
            gram = gram.toarray()[None]
        # In G's eigenvectors, the inner regression is a division.
        sizes, axes = interruptible(10 * gram.size * gram.shape[1], np.linalg.eigh, gram)
        sizes = np.maximum(sizes.ravel(), 0)
        self._axes, self._roots, self._outer = linalg.block_diag(*axes), np.sqrt(sizes), outer
        self._inverse = 1 / (sizes + inner)

    def norm(self, weights: FloatArray) -> float:
        return float(np.linalg.norm(self._roots * (weights @ self._axes)))

    def regress(self, target: FloatArray) -> FloatArray:
        return self._axes @ (self._inverse * (target @ self._axes))

    def solve(self, products: Matrix, target: FloatArray) -> Solution:
        return interruptible(8 * len(target) ** 3, self._solve, products, target)

    def _solve(self, products: Matrix, target: FloatArray) -> Solution:
        scaled = (self._roots * self._inverse)[:, None] * self._axes.T
        misfit = self._roots[:, None] * self._axes.T - scaled @ products
        normal = misfit.T @ misfit + self._outer * np.eye(len(target))
        return Solution(np.linalg.solve(normal, misfit.T @ (scaled @ target)), True)

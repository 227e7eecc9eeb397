"""Solving (G − C) w = b when the k × k matrices are too large to form: GMRES on their products."""

import numpy as np
from scipy.sparse.linalg import LinearOperator, gmres

from lspi._utils.arrays import FloatArray
from lspi.solvers.linear import Solution, unit_scales

_TOLERANCE = 1e-10
_RESTART, _RESTARTS = 400, 10


class IterativeSolver:
    """Finds the shortest scaled solution, as `SparseSolver` does, starting from its last one."""

    condition = 1.0

    def __init__(self, gram: LinearOperator, diagonal: FloatArray, ridge: float = 0.0) -> None:
        self._gram, self._ridge = gram, ridge
        self._scales = unit_scales(diagonal + ridge)
        self._last = np.zeros(len(diagonal))

    def norm(self, weights: FloatArray) -> float:
        return float(np.sqrt(abs(weights @ (self._gram @ weights))))

    def regress(self, target: FloatArray) -> FloatArray:
        return self.solve(0 * self._gram, target).weights

    def solve(self, products: LinearOperator, target: FloatArray) -> Solution:
        def apply(scaled: FloatArray) -> FloatArray:
            weights = self._scales * scaled
            return self._scales * (
                self._gram @ weights - products @ weights + self._ridge * weights
            )

        system = LinearOperator(products.shape, apply, dtype=np.float64)
        scaled, failed = gmres(
            system, self._scales * target, self._last, rtol=_TOLERANCE, restart=_RESTART,
            maxiter=_RESTARTS,
        )  # fmt: skip
        if failed:
            raise ArithmeticError(
                f"the system of {len(target):,} weights did not converge: there may "
                "be too few samples for so many. Use fewer features, or a ridge"
            )
        self._last = scaled
        return Solution(self._scales * scaled, True)

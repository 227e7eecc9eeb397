"""Linear programs, by HiGHS."""

from typing import NamedTuple

import numpy as np

from lspi._utils.arrays import FloatArray, Matrix
from lspi._utils.threads import interruptible


class Optimum(NamedTuple):
    point: FloatArray
    duals: FloatArray


class LinearPrograms:
    """One reused solver, for one thread. Each solve starts cold, so ties never depend on history.

    HiGHS's tolerances are absolute, and it accepts NaN: callers scale their input and verify the
    answer.
    """

    def __init__(self, presolve: bool = False, tolerance: float = 1e-10) -> None:
        import highspy

        self._highspy = highspy
        self._solver = solver = highspy.Highs()
        solver.setOptionValue("output_flag", False)
        solver.setOptionValue("presolve", "on" if presolve else "off")
        solver.setOptionValue("small_matrix_value", 1e-12)
        for kind in ("primal", "dual"):
            solver.setOptionValue(f"{kind}_feasibility_tolerance", tolerance)

    def minimise(
        self,
        costs: FloatArray,
        matrix: Matrix,
        low: FloatArray,
        high: FloatArray,
        floors: FloatArray | None = None,
    ) -> Optimum | None:
        """min costs · x with low ≤ matrix @ x ≤ high and x ≥ floors, or 0. `matrix` is CSC."""
        rows, columns = matrix.shape
        solver, highspy = self._solver, self._highspy
        solver.passModel(
            columns, rows, matrix.nnz, int(highspy.MatrixFormat.kColwise),
            int(highspy.ObjSense.kMinimize), 0.0, costs,
            np.zeros(columns) if floors is None else floors, np.full(columns, np.inf), low, high,
            matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data,
            np.zeros(columns, np.int32),
        )  # fmt: skip
        interruptible(100 * rows * matrix.nnz, solver.run)
        if solver.getModelStatus() != highspy.HighsModelStatus.kOptimal:
            return None
        solution = solver.getSolution()
        return Optimum(np.array(solution.col_value), np.array(solution.row_dual))

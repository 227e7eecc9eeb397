"""Large sparse linear systems, by whichever of elimination and iteration suits their links.

Elimination is cheap where states lead to near neighbours, and cubic where they are linked at
random. Iteration is the other way round: such links mix quickly, so it needs few steps.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import lgmres, splu, spsolve_triangular

from lspi._utils.arrays import FloatArray, Matrix
from lspi._utils.threads import LONG_WORK, interruptible

_TOLERANCE = 1e-8
_STEPS_A_CYCLE, _FEWEST_CYCLES, _MOST_CYCLES = 30, 20, 200


def _elimination_work(matrix: Matrix) -> float:
    """At most this many operations: those within the envelope, once neighbours are near."""
    if matrix.nnz <= 2 * matrix.shape[0]:  # One successor each, so next to nothing fills in.
        return float(matrix.nnz)
    links = sparse.csr_array(abs(matrix) + abs(matrix.T) + sparse.eye_array(matrix.shape[0]))
    places = np.argsort(reverse_cuthill_mckee(links, symmetric_mode=True))
    widths = places - np.minimum.reduceat(places[links.indices], links.indptr[:-1])
    return float(np.square(widths, dtype=np.float64).sum())


def _plain_factors(matrix: Matrix) -> tuple[Any, ...]:
    """Copies, since SuperLU frees its own only on the thread that made them."""
    factors = splu(matrix)
    return factors.L, factors.U, factors.perm_r.copy(), factors.perm_c.copy()


class SparseSystem:
    """Solves to about eight digits or more. With `may_iterate`, the matrix is like I − γP."""

    def __init__(self, matrix: Matrix, may_iterate: bool) -> None:
        whole = sparse.csr_array(matrix)
        # Only a policy's own action follows a state, so no other equation needs the rest.
        self._diagonal = whole.diagonal()
        uses = np.bincount(whole.indices, minlength=whole.shape[1])
        is_needed = (uses > 1) | (self._diagonal == 0)
        self._needed, self._rest = np.flatnonzero(is_needed), np.flatnonzero(~is_needed)
        columns = whole[:, self._needed]
        self._matrix = matrix = columns[self._needed]
        self._links = columns[self._rest]
        self._work = _elimination_work(matrix)
        cycle_work = _STEPS_A_CYCLE * (matrix.nnz + _STEPS_A_CYCLE * matrix.shape[0])
        self._cycles = int(min(self._work / (cycle_work or 1), _MOST_CYCLES))
        self._iterates = may_iterate and self._cycles >= _FEWEST_CYCLES

    def solve(self, target: FloatArray) -> FloatArray:
        found = np.empty(len(target))
        found[self._needed] = needed = self._solve_needed(target[self._needed])
        found[self._rest] = (target[self._rest] - self._links @ needed) / self._diagonal[self._rest]
        return found

    def _solve_needed(self, target: FloatArray) -> FloatArray:
        if not len(target):
            return target
        if self._iterates:
            found, failed = lgmres(
                self._matrix, target, rtol=_TOLERANCE, maxiter=self._cycles, inner_m=_STEPS_A_CYCLE
            )
            if not failed:
                return found
            self._iterates = False
        return self._eliminated(target)

    @cached_property
    def _eliminated(self) -> Callable[[FloatArray], FloatArray]:
        if self._work < LONG_WORK:
            return splu(self._matrix.tocsc()).solve
        lower, upper, rows, columns = interruptible(
            self._work, _plain_factors, self._matrix.tocsc()
        )
        order = np.argsort(rows)

        def solve(target: FloatArray) -> FloatArray:
            halfway = spsolve_triangular(lower, target[order], unit_diagonal=True)
            return spsolve_triangular(upper, halfway, lower=False)[columns]

        return solve

"""Large sparse linear systems, by whichever of elimination and iteration suits their links.

Elimination is cheap where states lead to near neighbours, and cubic where they are linked at
random. Iteration is the other way round: such links mix quickly, so it needs few steps.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import reverse_cuthill_mckee
from scipy.sparse.linalg import LinearOperator, lgmres, splu, spsolve_triangular

from lspi._utils.arrays import Array, FloatArray, Matrix
from lspi._utils.compiled import kernel
from lspi._utils.threads import LONG_WORK, interruptible

_TOLERANCE, _ROUNDING = 1e-8, 1e-15
_STEPS_A_CYCLE, _FEWEST_CYCLES, _MOST_CYCLES = 30, 20, 200
_HUB_LINKS = 10
"""A hub, which is eliminated last, follows more than this many times √n of the n states."""
_FLAT_FRONT = 12
"""On a flat map, a search that has found n states has a front of at most this many times √n."""
_FLAT_WORK = 30
"""There a front cuts the map in two, so a state costs this many fronts, not a front squared."""


def _fronts(links: Matrix) -> FloatArray:
    """For each state that a breadth-first search finds: how much later its last neighbour is."""
    found, fronts = np.zeros((2, links.shape[0]))
    found[reverse_cuthill_mckee(links)[::-1]] = np.arange(len(found))
    ends = found.repeat(np.diff(links.indptr)), found[links.indices]
    np.maximum.at(fronts, np.minimum(*ends).astype(int), abs(ends[0] - ends[1]))
    return fronts


def _elimination_work(matrix: Matrix) -> float:
    """About how many operations it takes, judged by the front of a search through the links."""
    size = matrix.shape[0]
    if matrix.nnz <= 2 * size:  # One successor each, so next to nothing fills in.
        return float(matrix.nnz)
    # Paths through a hub, such as the start after a reset, would hide the shape of the rest.
    is_hub = np.bincount(matrix.indices, minlength=size) > _HUB_LINKS * size**0.5
    if hubs := np.count_nonzero(is_hub):
        matrix = matrix[~is_hub][:, ~is_hub]
    fronts = hubs + _fronts(matrix) if hubs < size else np.full(size, size)
    in_a_band = float(fronts @ fronts)
    is_flat = (fronts <= _FLAT_FRONT * np.sqrt(np.arange(len(fronts)) + fronts)).all()
    return min(in_a_band, _FLAT_WORK * fronts.sum()) if is_flat else in_a_band


@kernel
def _sweep_both_ways(
    starts: Array, columns: Array, values: FloatArray, b: FloatArray
) -> FloatArray:
    """Symmetric Gauss-Seidel from zero. As a preconditioner, it saves most of the steps."""
    x = np.zeros(len(b))
    for step in range(2 * len(b)):
        i = min(step, 2 * len(b) - 1 - step)
        residual, diagonal = b[i], 0.0
        for at in range(np.uint64(starts[i]), np.uint64(starts[i + 1])):
            residual -= values[at] * x[np.uint64(columns[at])]
            diagonal += values[at] if columns[at] == i else 0.0
        x[i] += residual / (diagonal if diagonal > 0 else 1.0)
    return x


def _plain_factors(matrix: Matrix) -> tuple[Any, ...]:
    """Copies, since SuperLU frees its own only on the thread that made them."""
    factors = splu(matrix)
    return factors.L, factors.U, factors.perm_r.copy(), factors.perm_c.copy()


class SparseSystem:
    """Solves with `shift` added to the diagonal, to about eight digits or more.

    With `may_iterate`, the matrix is like I − γP.
    """

    def __init__(self, matrix: Matrix, may_iterate: bool, shift: float = 0.0) -> None:
        whole = sparse.csr_array(matrix)
        # Only a policy's own action follows a state, so no other equation needs the rest.
        diagonal = whole.diagonal()
        uses = np.bincount(whole.indices, minlength=whole.shape[1])
        is_needed = (uses > 1) | (diagonal == 0)
        self._needed, self._rest = np.flatnonzero(is_needed), np.flatnonzero(~is_needed)
        columns = whole[:, self._needed]
        shifts = shift * sparse.eye_array(len(self._needed), format="csr")
        self._matrix = matrix = columns[self._needed] + shifts
        self._links, self._diagonal = columns[self._rest], diagonal[self._rest] + shift
        self._work = _elimination_work(matrix)
        cycle_work = _STEPS_A_CYCLE * (matrix.nnz + _STEPS_A_CYCLE * matrix.shape[0])
        self._cycles = int(min(self._work / (cycle_work or 1), _MOST_CYCLES))
        self._iterates = may_iterate and self._cycles >= _FEWEST_CYCLES

    def solve(self, target: FloatArray) -> FloatArray:
        found = np.empty(len(target))
        found[self._needed] = needed = self._solve_needed(target[self._needed])
        found[self._rest] = (target[self._rest] - self._links @ needed) / self._diagonal
        return found

    def _solve_needed(self, target: FloatArray) -> FloatArray:
        if not len(target):
            return target
        if self._iterates and (found := self._iterated(target)) is not None:
            return found
        self._iterates = False
        return self._eliminated(target)

    def _iterated(self, target: FloatArray) -> FloatArray | None:
        """None if it has not settled by the time that elimination would have taken."""
        matrix, found = self._matrix, np.zeros(len(target))
        sweep = partial(_sweep_both_ways, matrix.indptr, matrix.indices, matrix.data)
        preconditioner = LinearOperator(matrix.shape, sweep, dtype=np.float64)
        directions: list[Any] = []
        for _ in range(self._cycles):
            # Where nothing ends or is discounted, values are so large that rounding is the limit.
            found, is_unsettled = lgmres(
                matrix, target, found, rtol=_TOLERANCE, atol=_ROUNDING * np.linalg.norm(found),
                maxiter=1, M=preconditioner, inner_m=_STEPS_A_CYCLE, outer_v=directions,
            )  # fmt: skip
            if not is_unsettled:
                return found
        return None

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

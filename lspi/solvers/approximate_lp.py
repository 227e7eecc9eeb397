"""The linear program for a factored MDP's approximate values (Guestrin, Koller and Parr).

It minimises the mean of V = Σ w h subject to V(s) ≥ r(s, a) + γ E V(s′) for every state and action.
That is max (r + γ E V′ − V) ≤ 0, and the elimination plan for this maximum gives its constraints.
"""

import numpy as np
from scipy import sparse

from lspi._utils.arrays import FloatArray, Matrix
from lspi.solvers.elimination import Elimination
from lspi.solvers.linear_programs import LinearPrograms
from lspi.solvers.team_kernels import maximise


def least_upper_bound(
    plan: Elimination, offsets: FloatArray, slopes: Matrix, costs: FloatArray
) -> FloatArray:
    """The cheapest w for which the plan's tables, `offsets + slopes @ w`, never sum to over 0."""
    scale, messages = abs(offsets).max() or 1.0, plan.flow.shape[1]
    # The last message is the maximum itself, which is left at 0.
    matrix = sparse.hstack([-plan.table_reads @ slopes, plan.flow[:, :-1]], format="csc")
    found = LinearPrograms(presolve=True, tolerance=1e-8).minimise(
        np.append(costs, np.zeros(messages - 1)),
        matrix,
        plan.table_reads @ offsets / scale,
        np.full(plan.size, np.inf),
        np.full(matrix.shape[1], -np.inf),
    )
    if found is not None:
        weights = scale * found.point[: len(costs)]
        excess = maximise(plan.steps, (offsets + slopes @ weights)[None])[0][0]
        if excess <= 1e-6 * scale * len(plan.cliques):
            return weights
    raise ArithmeticError("HiGHS found no optimum: use features of more even size")

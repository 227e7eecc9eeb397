"""Exact planners for discounted MDPs and zero-sum games (thesis §2.7, §2.8.2).

All stop on the same certificate. If one Bellman backup changes the values by between a and b, the
optimal values lie between γa/(1 − γ) and γb/(1 − γ) above the backed-up ones. Since the rule looks
at values and not at policies, ties cannot keep a planner running.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import solve_banded
from scipy.sparse.csgraph import reverse_cuthill_mckee

from lspi._utils.arrays import FloatArray, IntArray, Matrix
from lspi._utils.threads import interruptible
from lspi.solvers.bellman import Backup, Tables
from lspi.solvers.linear_programs import LinearPrograms
from lspi.solvers.sparse_systems import SparseSystem
from lspi.solvers.undiscounted import NEARLY_ONE, require_endings, total_reward_plan

_SWEEPS = 40
"""Of the policy's own operator, between backups of modified policy iteration."""
_DIRECT_STATES = 600
_BAND, _BAND_CELLS = 32, 100_000_000
_PROBE_STEPS = 6
_EPSILON = np.finfo(np.float64).eps


class Planned(NamedTuple):
    values: FloatArray
    error_bound: float
    """No state's value is further than this from the optimum."""
    iterations: int
    actions: IntArray | None = None
    """Without a discount, which of the equally valued actions lead to an ending."""


def _is_banded(tables: Tables) -> bool:
    """Whether states lead only to near neighbours, as in chains, queues and inventories."""
    return tables.reach <= _BAND and tables.size * tables.reach <= _BAND_CELLS


def _spreads_slowly(links: Matrix) -> bool:
    """A quick test that a band needs: a few steps from one state reach few others."""
    reached = np.zeros(1, np.int64)
    for steps in range(1, _PROBE_STEPS + 1):
        reached = np.union1d(reached, links[reached].indices)
        if len(reached) > 2 * _BAND * steps + 1:
            return False
    return True


def _in_banded_order(tables: Tables) -> tuple[Tables, IntArray] | None:
    """The same MDP with its states renumbered so that it is banded, and each one's new place."""
    matrix, actions = tables.transitions, tables.rewards.shape[1]
    links = sparse.csr_array(
        (np.ones(matrix.nnz, np.bool_), matrix.indices, matrix.indptr[::actions]),
        (tables.size,) * 2,
    )
    if not _spreads_slowly(links):
        return None
    order = reverse_cuthill_mckee(links)
    places = np.empty_like(order, matrix.indices.dtype)
    places[order] = np.arange(tables.size)
    moved = matrix[np.add.outer(order * np.int64(actions), np.arange(actions)).ravel()]
    moved = sparse.csr_array((moved.data, places[moved.indices], moved.indptr), moved.shape)
    legal = None if tables.legal is None else tables.legal[order]
    ordered = Tables(moved, tables.rewards[order], legal)
    return (ordered, places) if _is_banded(ordered) else None


def _chain_values(tables: Tables, gamma: float, actions: IntArray) -> FloatArray:
    """A deterministic policy's values, by a linear solve."""
    rows = np.arange(tables.size) * tables.rewards.shape[1] + actions
    rewards = tables.rewards.ravel()[rows]
    if _is_banded(tables):
        bands = tables.bands(gamma, actions)
        return solve_banded((tables.reach,) * 2, bands, rewards, True, True, check_finite=False)
    system = sparse.eye_array(tables.size) - gamma * tables.transitions[rows]
    if system.nnz > 0.05 * tables.size**2:
        return interruptible(tables.size**3, np.linalg.solve, system.toarray(), rewards)
    solve = SparseSystem(system, may_iterate=True).solve
    values = solve(rewards)
    return values + solve(rewards - system @ values)


def _policy_values(tables: Tables, gamma: float, backup: Backup) -> FloatArray:
    if tables.is_game:
        # Against the best reply (Hoffman and Karp). Fixing both sides' strategies can cycle.
        return -plan(tables.against(backup.policy[0], "max"), gamma, start=-backup.values).values
    return _chain_values(tables, gamma, backup.policy)


def _partial_values(tables: Tables, gamma: float, backup: Backup) -> FloatArray:
    return tables.follow(backup.values, gamma, backup.policy, _SWEEPS)


def _linear_program(tables: Tables, gamma: float) -> FloatArray:
    """min Σ V subject to V(s) ≥ r(s, a) + γ P V for every legal pair."""
    rows = np.arange(tables.rewards.size) if tables.legal is None else np.flatnonzero(tables.legal)
    own = sparse.eye_array(tables.size, format="csr")[rows // tables.rewards.shape[1]]
    rewards = tables.rewards.ravel()[rows]
    scale = abs(rewards).max() or 1.0
    found = LinearPrograms(presolve=True).minimise(
        np.ones(tables.size),
        (own - gamma * tables.transitions[rows]).tocsc(),
        rewards / scale,
        np.full(len(rows), np.inf),
        np.full(tables.size, -np.inf),
    )
    if found is None:
        raise ArithmeticError("HiGHS found no optimum: use another method")
    return found.point * scale


# What follows each backup. The linear program's answer is polished to the same bound.
METHODS: dict[str, Callable[[Tables, float, Backup], FloatArray]] = {
    "value_iteration": lambda tables, gamma, backup: backup.values,
    "policy_iteration": _policy_values,
    "modified_policy_iteration": _partial_values,
    "linear_program": _policy_values,
}
GAME_METHODS = ("value_iteration", "policy_iteration")


def usual_method(tables: Tables) -> str:
    if tables.size <= _DIRECT_STATES or _is_banded(tables):
        return "policy_iteration"
    return "value_iteration" if tables.is_game else "modified_policy_iteration"


def plan(
    tables: Tables,
    gamma: float,
    method: str | None = None,
    tol: float = 1e-12,
    start: FloatArray | None = None,
    advance: Callable[[int], Any] = lambda done: None,
) -> Planned:
    """Iterate until the error is at most `tol` of the largest value, or only rounding is left."""
    if gamma == 1:
        require_endings(tables)
        near = plan(tables, NEARLY_ONE, "policy_iteration", 1e-6, advance=advance).values
        return Planned(*total_reward_plan(tables, tables.backup(near, NEARLY_ONE).policy, advance))
    would_sweep = method is start is None and usual_method(tables) == "modified_policy_iteration"
    if would_sweep and (renumbered := _in_banded_order(tables)):
        found = plan(renumbered[0], gamma, None, tol, None, advance)
        return found._replace(values=found.values[renumbered[1]])
    method = method or usual_method(tables)
    values = np.zeros(tables.size) if start is None else start
    if method == "linear_program":
        values = _linear_program(tables, gamma)
    can_end = (tables.transitions @ np.ones(tables.size)).min() < 1 - 1e-14
    reach, iterations, least, stalled = gamma / (1 - gamma), 0, np.inf, 0
    while True:
        backup = tables.backup(values, gamma, method != "value_iteration")
        iterations += 1
        advance(1)
        change = backup.values - values
        low, high = float(change.min()), float(change.max())
        if can_end:  # The ending is one more state, whose value never changes.
            low, high = min(low, 0.0), max(high, 0.0)
        size = float(max(backup.values.max(), -backup.values.min()))
        if not np.isfinite(size):
            raise ValueError("the values overflowed: scale the rewards down")
        bound = reach * (max(high, -low) if can_end else (high - low) / 2)
        # Near rounding, a bound that has stopped falling will not fall further.
        stalled = stalled + 1 if bound >= least and high - low <= 1e-9 * size else 0
        least = min(least, bound)
        if bound <= tol * size or high - low <= 4 * _EPSILON * size or stalled > 10:
            middle = 0.0 if can_end else reach * (high + low) / 2
            rounding = 8 * _EPSILON * (size + abs(middle)) / (1 - gamma)
            return Planned(backup.values + middle, float(bound + rounding), iterations)
        values = METHODS[method](tables, gamma, backup)

"""Planning without a discount, for MDPs whose episodes end: policy iteration on total reward.

Value iteration has no error bound here, and a policy that is greedy for the optimal values may
dawdle for ever, since waiting costs nothing. So a policy is kept, and changed only for a real gain.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.sparse.linalg import splu

from lspi._utils.arrays import BoolArray, FloatArray, IntArray, Matrix
from lspi.solvers.bellman import Tables

NEARLY_ONE = 1 - 1e-7
"""The best policy for this discount is where the iteration starts."""
_ENDLESS = "gamma must be below 1 unless episodes end: {} earns or pays for ever"


def _leads_to(chain: Matrix, targets: BoolArray) -> BoolArray:
    if not targets.any():
        return targets
    steps = dijkstra(chain.T > 0, indices=np.flatnonzero(targets), unweighted=True, min_only=True)
    return np.isfinite(steps)


def _ends(transitions: Matrix) -> BoolArray:
    return transitions @ np.ones(transitions.shape[1]) < 1 - 1e-9


def require_endings(tables: Tables) -> None:
    """A quick refusal. A state that pays nothing for ever is an ending too."""
    if tables.is_game:
        raise ValueError("gamma must be below 1 in a game: the planners' error bounds rest on that")
    if tables.rewards.all() and not _ends(tables.transitions).any():
        raise ValueError(_ENDLESS.format("every state"))


def _totals(tables: Tables, actions: IntArray) -> tuple[FloatArray, float]:
    """A policy's values, and the most steps that it is expected to take."""
    rows = np.arange(tables.size) * tables.rewards.shape[1] + actions
    chain, rewards = tables.transitions[rows], tables.rewards.ravel()[rows]
    live = _leads_to(chain, rewards != 0)
    if (stuck := ~_leads_to(chain, _ends(chain) | ~live)).any():
        raise ValueError(_ENDLESS.format(f"state {stuck.argmax()}"))
    found = np.zeros((tables.size, 2))
    if len(own := np.flatnonzero(live)):
        system = sparse.eye_array(len(own)) - chain[own][:, own]
        found[own] = splu(system.tocsc()).solve(np.column_stack([rewards[own], np.ones(len(own))]))
    return found[:, 0].copy(), float(found[:, 1].max())


def total_reward_plan(
    tables: Tables, actions: IntArray, advance: Callable[[int], Any]
) -> tuple[FloatArray, float, int, IntArray]:
    """The optimal values, their error, the iterations, and a policy that earns those values."""
    iterations = 0
    while True:
        values, steps = _totals(tables, actions)
        backup, iterations = tables.backup(values, 1.0), iterations + 1
        advance(1)
        rounding = 8 * np.finfo(np.float64).eps * abs(values).max()
        gains = backup.values - values
        if not (better := gains > rounding * (1 + steps)).any():
            return values, float((abs(gains).max() + rounding) * (1 + steps)), iterations, actions
        actions = np.where(better, backup.policy, actions)

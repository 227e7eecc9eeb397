"""Tables of games whose players take turns, and planning in games that always end."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from lspi._utils.arrays import FloatArray
from lspi.solvers.bellman import Backup, Tables
from lspi.solvers.planners import Planned
from lspi.solvers.products import best_columns


@dataclass(eq=False)
class TurnTables(Tables):
    """An MDP's arrays. `signs` is 1 in the states where the maximiser moves, and -1 in the rest."""

    signs: FloatArray = field(kw_only=True)

    @property
    def is_game(self) -> bool:
        return True

    def backup(self, values: FloatArray, gamma: float, with_policy: bool = True) -> Backup:
        q = self.q_values(values, gamma, states := np.arange(self.size))
        best = best_columns(self.signs[:, None] * q, self.legal)
        moves = 1.0 * (np.arange(q.shape[1]) == best[:, None])
        return Backup(q[states, best], [moves, moves])

    def against(self, strategy: FloatArray, side: str) -> Tables:
        """Where `side` moves, the replier's one action is to wait for that move."""
        sign, count = 1 if side == "max" else -1, self.rewards.shape[1]
        fixed = (self.signs == sign)[:, None]
        shares = np.where(fixed, strategy, 1.0)
        used = np.flatnonzero(shares)
        rows = np.where(fixed[used // count, 0], used - used % count, used)
        mdp = self._mixed(rows, shares.ravel()[used], self.rewards.shape, used)
        mdp.rewards *= -sign
        mdp.legal = np.where(
            fixed, np.arange(count) == 0, True if self.legal is None else self.legal
        )
        return mdp


def always_ends(tables: Tables) -> bool:
    """Whether no state can come round again."""
    links = sparse.coo_array(tables.transitions)
    possible = links.data > 0
    sources, targets = links.row[possible] // tables.rewards[0].size, links.col[possible]
    graph = sparse.csr_array((np.ones(len(sources)), (sources, targets)), (tables.size,) * 2)
    parts = connected_components(graph, connection="strong", return_labels=False)
    return parts == tables.size and not graph.diagonal().any()


def backward_induction(tables: Tables, advance: Callable[[int], Any], gamma: float) -> Planned:
    """For a game that always ends. Each sweep settles the states one move further from the end."""
    if not always_ends(tables):
        raise ValueError("gamma must be below 1 in a game whose states can come round again")
    values, sweeps = np.zeros(tables.size), 1
    while not np.array_equal(later := tables.backup(values, gamma, False).values, values):
        values, sweeps = later, sweeps + 1
        advance(1)
    return Planned(values, float(8 * sweeps * np.finfo(float).eps * abs(values).max()), sweeps)

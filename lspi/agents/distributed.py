"""Teams whose nodes each Q-learn alone, and share only numbers (thesis §9.6).

The two rules are Schneider, Wong, Moore and Riedmiller's, with equal weights over a neighbourhood.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from lspi._utils.arrays import FloatArray, Matrix, integers
from lspi.agents.base import Task
from lspi.agents.q_learning import TeamQLearning
from lspi.data.dataset import Dataset
from lspi.solvers import sweeps
from lspi.storage.registry import saved_type


@dataclass(eq=False)
class _Distributed(TeamQLearning):
    _shares_values: ClassVar[bool]

    _: KW_ONLY
    neighbours: Any = None

    def _mixing(self, layout: Any, shared: bool) -> Matrix:
        """(nodes, nodes): the mean over each node and its neighbours, or else the identity."""
        factors = layout.basis.factors
        near = np.eye(len(factors), dtype=np.bool_)
        if shared and self.neighbours is None:
            seen = np.zeros((len(factors), np.prod(layout.task.observation_shape, dtype=int)))
            for row, factor in zip(seen, factors, strict=True):
                row[factor.columns] = 1.0
            near |= seen @ seen.T > 0
        elif shared:
            pairs = integers("neighbours", self.neighbours)
            if pairs.size and (
                pairs.shape[1:] != (2,) or not 0 <= pairs.min() <= pairs.max() < len(factors)
            ):
                raise ValueError(
                    f"neighbours must be pairs of numbers of the {len(factors)} factors"
                )
            first, second = pairs.reshape(-1, 2).T
            near[first, second] = near[second, first] = True
        return sparse.csr_array(near / near.sum(axis=1, keepdims=True))

    def _parts(self, layout: Any, taken: Matrix, data: Dataset) -> tuple[Matrix, FloatArray]:
        nodes = layout.scopes[: len(layout.basis.factors)]
        if not all(nodes) or sorted(a for node in nodes for a in node) != [
            *range(len(layout.sizes))
        ]:
            raise ValueError(
                "each factor is a node that acts alone, so every agent must be in exactly one, and "
                "each needs an agent: for overlapping factors use TeamQLearning"
            )
        if data.local_rewards is None:
            own = data.rewards[:, None].repeat(len(nodes), axis=1)
        else:
            own = np.column_stack([data.local_rewards[:, node].sum(axis=1) for node in nodes])
        rewards = own @ self._mixing(layout, not self._shares_values).T
        # A row's entries are already in the order of the factors.
        owners = np.searchsorted(layout.shapes.weight_starts, taken.indices, "right") - 1
        rows = len(nodes) * np.arange(len(data)).repeat(np.diff(taken.indptr)) + owners
        starts = np.append(0, np.cumsum(np.bincount(rows, minlength=rewards.size)))
        split = sparse.csr_array((taken.data, taken.indices, starts), (rewards.size, layout.size))
        return split, np.ascontiguousarray(rewards)

    def _sweep_and_rule(self, layout: Any, data: Dataset, task: Task) -> tuple[Any, Any]:
        mixing = self._mixing(layout, self._shares_values)
        rule = (layout.shapes.table_starts, sweeps.kernel_rows(mixing), np.empty(mixing.shape[0]))
        return sweeps.distributed_sweep, rule


@saved_type
@dataclass(eq=False)
class DistributedReward(_Distributed):
    """Each `Factor` is a node, which Q-learns on the mean reward of itself and its neighbours.

    A node's reward is the sum of its agents' `local_rewards`, or the team's if the data has none.
    `neighbours` lists pairs of factors by number; by default those that see a common column. The
    other settings are as for `QLearning`.
    """

    _shares_values = False


@saved_type
@dataclass(eq=False)
class DistributedValue(_Distributed):
    """Like `DistributedReward`, with a node's own reward and its neighbourhood's mean value."""

    _shares_values = True

"""The update of teams whose nodes each Q-learn alone, and share only numbers (thesis §9.6).

The two rules are Schneider, Wong, Moore and Riedmiller's, with equal weights over a neighbourhood.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from lspi._utils.arrays import FloatArray, Matrix, integers
from lspi.data.dataset import Dataset
from lspi.learning.incremental import UpdateRule
from lspi.solvers.sweeps import distributed_sweep, kernel_rows


def _neighbourhood_means(layout: Any, neighbours: ArrayLike | None) -> Matrix:
    """(nodes, nodes): the mean over each node and its neighbours."""
    factors = layout.basis.factors
    near = np.eye(len(factors), dtype=np.bool_)
    if neighbours is None:
        seen = np.zeros((len(factors), math.prod(layout.schema.observation_shape)))
        for row, factor in zip(seen, factors, strict=True):
            row[factor.columns] = 1.0
        near |= seen @ seen.T > 0
    else:
        pairs = integers("neighbours", neighbours)
        if pairs.size and (
            pairs.shape[1:] != (2,) or not 0 <= pairs.min() <= pairs.max() < len(factors)
        ):
            raise ValueError(f"neighbours must be pairs of numbers of the {len(factors)} factors")
        first, second = pairs.reshape(-1, 2).T
        near[first, second] = near[second, first] = True
    return sparse.csr_array(near / near.sum(axis=1, keepdims=True))


def distributed_rule(
    layout: Any, data: Dataset, neighbours: ArrayLike | None, shares_values: bool
) -> UpdateRule:
    """Neighbours share either their values or their rewards."""
    nodes = layout.scopes[: len(layout.basis.factors)]
    if not all(nodes) or sorted(a for node in nodes for a in node) != [*range(len(layout.sizes))]:
        raise ValueError(
            "each factor is a node that acts alone, so every agent must be in exactly one, and "
            "each needs an agent: for overlapping factors use TeamQLearning"
        )
    if layout.ties is not None:
        raise ValueError("each node learns alone, so none can share weights: use TeamQLearning")
    if data.local_rewards is None:
        own = data.rewards[:, None].repeat(len(nodes), axis=1)
    else:
        own = np.column_stack([data.local_rewards[:, node].sum(axis=1) for node in nodes])
    means = _neighbourhood_means(layout, neighbours)
    rewards = np.ascontiguousarray(own if shares_values else own @ means.T)
    mixing = means if shares_values else sparse.eye_array(len(nodes), format="csr")

    def split(taken: Matrix) -> tuple[Matrix, FloatArray]:
        # A row's entries are already in the order of the factors.
        owners = np.searchsorted(layout.shapes.weight_starts, taken.indices, "right") - 1
        rows = len(nodes) * np.arange(len(data)).repeat(np.diff(taken.indptr)) + owners
        starts = np.append(0, np.cumsum(np.bincount(rows, minlength=rewards.size)))
        return sparse.csr_array(
            (taken.data, taken.indices, starts), (rewards.size, layout.size)
        ), rewards

    state = (layout.shapes.table_starts, kernel_rows(mixing), np.empty(len(nodes)))
    return UpdateRule(distributed_sweep, state, split)

"""LSTDQ one sample at a time, with the recursive inverse (thesis Fig. 6.4).

The figure starts the inverse at I/δ, which is a ridge. Here the first inverse is computed from the
sums themselves, and again whenever it stops solving them, as when a new feature first appears.
"""

from typing import Any, Self

import numpy as np
from gymnasium import spaces
from scipy import sparse
from scipy.linalg import lapack

from lspi.agents.base import NotFittedError, Task
from lspi.agents.least_squares.layouts import Layout, layout_for
from lspi.agents.lspi import next_choice
from lspi.arrays import FloatArray, Matrix, floats
from lspi.compiled import kernel
from lspi.data.dataset import Dataset
from lspi.features.custom import as_basis
from lspi.solvers.linear import DenseSolver, require_dense_fit
from lspi.solvers.products import best_columns

_CHUNK_ROWS = 1024


@kernel
def _sherman_morrison(inverse: FloatArray, lefts: FloatArray, rights: FloatArray) -> None:
    for t in range(len(lefts)):
        column, row = np.dot(inverse, lefts[t]), np.dot(rights[t], inverse)
        row /= 1 + np.dot(rights[t], column)
        for i in range(len(column)):
            for j in range(len(row)):
                inverse[i, j] -= column[i] * row[j]


def _dense(matrix: Matrix) -> FloatArray:
    return floats("features", matrix.toarray() if sparse.issparse(matrix) else matrix)


class RecursiveLSTDQ:
    """A fixed policy's weights, kept current at O(k²) a sample and equal to `lstdq`'s.

    `policy` is as for `lstdq`. No batch stands for the whole, so `features` must need no fitting,
    and every batch must have the same `action_space`.
    """

    def __init__(self, features: Any, policy: Any, *, gamma: float | None = None) -> None:
        self._basis, self._policy, self._gamma = as_basis(features), policy, gamma
        self._layout: Layout | None = None
        self._inverse: FloatArray | None = None
        self._rng = np.random.default_rng(0)

    def update(self, dataset: Dataset) -> Self:
        """Take in one or more transitions."""
        if self._layout is None:
            self._begin(dataset)
        if dataset.action_space != self._task.action_space:
            raise ValueError(
                f"action_space was {self._task.action_space} and is now {dataset.action_space}: "
                "give every batch the same one"
            )
        for start in range(0, len(dataset), _CHUNK_ROWS):
            self._add(dataset[start : start + _CHUNK_ROWS])
        return self

    def _begin(self, dataset: Dataset) -> None:
        self._task = Task.of(dataset, self._gamma)
        if not isinstance(dataset.action_space, spaces.Discrete):
            raise ValueError(f"RecursiveLSTDQ takes one action column, not {dataset.action_space}")
        layout = layout_for(self._basis, self._task, dataset.observations)
        require_dense_fit(layout.size)
        self._gram, self._products = np.zeros((2, layout.size, layout.size))
        self._target = np.zeros(layout.size)
        self._layout = layout

    def _add(self, data: Dataset) -> None:
        layout = self._layout
        assert layout is not None
        features = layout.features(data.next_observations)
        if isinstance(self._policy, np.ndarray | list | tuple):
            values = layout.values(features, floats("the policy's weights", self._policy))
            choice = best_columns(values, data.next_action_masks)
        else:
            choice = next_choice(self._policy, data, data.action_space, self._rng)
        after = (
            _dense(layout.expanded(features, choice)) * data.discounts(self._task.gamma)[:, None]
        )
        actions = layout.action_indices(data.actions)
        before = _dense(layout.expanded(layout.features(data.observations), actions))
        weighted = before if data.weights is None else before * data.weights[:, None]
        self._gram += weighted.T @ before
        self._products += weighted.T @ after
        self._target += data.rewards @ weighted
        if len(data) > layout.size:
            self._inverse = None  # Inverting afresh is now the cheaper way.
        elif self._inverse is not None:
            _sherman_morrison(self._inverse, weighted, before - after)

    def _residual(self, weights: FloatArray) -> FloatArray:
        return self._target - self._gram @ weights + self._products @ weights

    @property
    def weights_(self) -> FloatArray:
        if self._layout is None:
            raise NotFittedError("RecursiveLSTDQ has seen no samples: call update(dataset)")
        if self._inverse is not None and np.isfinite(self._inverse).all():
            weights = self._inverse @ self._target
            weights += self._inverse @ self._residual(weights)  # Undoes the updates' rounding.
            lengths = np.sqrt(self._gram.diagonal())
            rounding = 1e-13 * lengths * (lengths @ np.abs(weights))
            if np.all(np.abs(self._residual(weights)) <= rounding):
                return weights
        return self._restart()

    def _restart(self) -> FloatArray:
        solver = DenseSolver(self._gram[None])
        weights, finite = solver.solve(self._products, self._target)
        if not finite:
            raise ValueError("this policy's values are unbounded on the data so far")
        self._inverse = None
        if len(solver.kept):
            factors, pivots, singular = lapack.dgetrf(solver.scaled_matrix(self._products))
            if not singular:
                inverse = lapack.dgetri(factors, pivots)[0] * np.outer(solver.scales, solver.scales)
                self._inverse = np.zeros_like(self._gram)
                self._inverse[np.ix_(solver.kept, solver.kept)] = inverse
        return weights

"""One dataset's least-squares system, ready to be solved for any policy."""

import math
from collections.abc import Callable, Iterator
from operator import is_not
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, FloatArray, Matrix
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.shards import Shard
from lspi.agents.least_squares.stores import InMemory, Store
from lspi.data.summary import Summary
from lspi.solvers.linear import Solution, Solver
from lspi.solvers.nested import NestedSolver

Chooser: TypeAlias = Callable[[Shard], Array]
"""A policy: from a shard to its choice."""

_CHECKED_ROWS = 16_384


def _all_finite(matrix: Matrix) -> bool:
    if not isinstance(matrix, np.ndarray):  # Sparse, or known only by its products.
        matrix = matrix @ np.ones(matrix.shape[1])
    return math.isfinite(np.add.reduce(matrix, None))


class Problem:
    """`data` is all of the data, or a summary's sample if the store holds more."""

    _solver: Solver

    def __init__(
        self, layout: Layout, summary: Summary, store: Store, ridge: float, average_reward: bool
    ) -> None:
        self.layout, self.store = layout, store
        self.data, self.total_weight = summary.sample, summary.total_weight
        self._target: Any = 0.0

        def grams() -> Iterator[Matrix]:
            for gram, target in store.each(Shard.moments):
                self._target = self._target + target
                yield gram

        self._blocks = layout.total(grams(), store.run)
        if not (_all_finite(self._blocks) and _all_finite(self._target)):
            self._blame_features("observations")
        self.use_ridge(ridge)
        self.norm = self._solver.norm
        self._parts: list[Matrix] = []
        self.reference: FloatArray | None = None
        """φ(s̄, ā) in the average-reward form: its value is the gain."""
        if average_reward:
            self._anchor()

    def _anchor(self) -> None:
        """Subtract Q(s̄, ā) from every reward, for the first sample that has a feature."""
        layout, data = self.layout, self.data
        for row in range(len(data)):
            pair = data[row : row + 1]
            reference = sparse.csr_array(layout.taken(pair))
            if reference.count_nonzero() and (pair.weights is None or pair.weights[0]):
                break
        totals: Any = sum(self.store.each(lambda shard: shard.feature_sum(shard.weights)))
        shift = sparse.csr_array(totals[:, None]) @ reference
        self.reference = reference.toarray()[0]
        self._shift = layout.as_products(shift)

    def products(self, choose: Chooser) -> Matrix:
        """C, under the policy that `choose` describes: the same object if that is unchanged."""
        parts: Any = self.store.each(lambda shard: shard.products(choose(shard)))
        if isinstance(self.store, InMemory):
            before, self._parts = self._parts, (parts := list(parts))
            if before and not any(map(is_not, parts, before)):
                return self._products
        total = self.layout.total(parts, self.store.run)
        self._products: Matrix = total if self.reference is None else total - self._shift
        return self._products

    def solve(self, products: Matrix) -> Solution:
        if not _all_finite(products):
            self._blame_features("next_observations")
        return self._solver.solve(products, self._target)

    def projected_error(self, weights: FloatArray, products: Matrix) -> float:
        """‖Q − ΠTQ‖: how far one Bellman step, fitted back onto the features, moves Q."""
        return self.norm(self.stepped(weights, products) - weights)

    def stepped(self, weights: FloatArray, products: Matrix) -> FloatArray:
        """ΠTQ."""
        if not _all_finite(products):
            self._blame_features("next_observations")
        return self._solver.regress(self._target + products @ weights)

    def penalise(self, inner: float, outer: float) -> None:
        """From now on solve by REG-LSTD, with these penalties for each sample."""
        mass = self.total_weight
        self._solver = NestedSolver(self._blocks, inner * mass, outer * mass)

    def use_ridge(self, ridge: float) -> None:
        self._solver = self.layout.solver(self._blocks, ridge, self.store.each)

    @property
    def condition(self) -> float:
        return getattr(self._solver, "condition", 1.0)

    def _blame_features(self, field: str) -> None:
        observations = getattr(self.data, field)
        for start in range(0, len(observations), _CHECKED_ROWS):
            features = self.layout.features(observations[start : start + _CHECKED_ROWS])
            sizes = self.layout.magnitudes(features)
            if len(bad := np.flatnonzero(~(sizes < 1e150))):
                raise ValueError(
                    f"features of {field}, row {start + bad[0]}: not finite, or too large to square"
                )
        raise ValueError(
            "a feature is not finite, or the rewards, weights or features are too large"
        )

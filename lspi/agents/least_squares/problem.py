"""One dataset's least-squares system, ready to be solved for any policy."""

import math
from collections.abc import Callable
from operator import is_not
from typing import Any, TypeAlias

import numpy as np
from scipy import sparse

from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.shards import Shard
from lspi.arrays import Array, FloatArray, Matrix
from lspi.data.dataset import Dataset
from lspi.solvers.linear import Solution, Solver
from lspi.solvers.nested import NestedSolver
from lspi.threads import Mapper

Chooser: TypeAlias = Callable[[int, Shard], Array]
"""A policy: from a shard's number and the shard to its choice."""

_CHECKED_ROWS = 16_384
_MOST_SHARDS = 16


def shard_cuts(rows: int, layout: Layout) -> list[slice]:
    """A power of two of equal parts."""
    most = min(rows // layout.shard_rows, _MOST_SHARDS)
    parts = 1 << max(most.bit_length() - 1, 0)
    return [slice(rows * i // parts, rows * (i + 1) // parts) for i in range(parts)]


def _all_finite(matrix: Matrix) -> bool:
    if not isinstance(matrix, np.ndarray):  # Sparse, or known only by its products.
        matrix = matrix @ np.ones(matrix.shape[1])
    return math.isfinite(matrix.sum())


class Problem:
    _solver: Solver

    def __init__(
        self,
        layout: Layout,
        data: Dataset,
        gamma: float,
        ridge: float,
        average_reward: bool,
        run: Mapper,
    ) -> None:
        self.layout, self.data, self._run = layout, data, run
        self.cuts = cuts = shard_cuts(len(data), layout)

        def prepare(rows: slice) -> tuple[Shard, Matrix, FloatArray]:
            shard = layout.shard(data if len(cuts) == 1 else data[rows], gamma)
            return shard, *shard.moments()

        self.shards, grams, targets = zip(*run(prepare, cuts), strict=True)
        self._target: Any
        gram, self._target = layout.total(grams, run), sum(targets)
        if not (_all_finite(gram) and _all_finite(self._target)):
            self._blame_features("observations")
        self._blocks = gram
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
            features = layout.features(pair.observations)
            reference = sparse.csr_array(
                layout.expanded(features, layout.action_indices(pair.actions))
            )
            if reference.count_nonzero() and (pair.weights is None or pair.weights[0]):
                break
        totals: Any = sum(shard.feature_sum(shard.weights) for shard in self.shards)
        shift = sparse.csr_array(totals[:, None]) @ reference
        self.reference = reference.toarray()[0]
        self._shift = layout.as_products(shift)

    def products(self, choose: Chooser) -> Matrix:
        """C, under the policy that `choose` describes: the same object if that is unchanged."""

        def part(number: int) -> Matrix:
            return self.shards[number].products(choose(number, self.shards[number]))

        parts = list(self._run(part, range(len(self.shards))))
        if not self._parts or any(map(is_not, parts, self._parts)):
            total = self.layout.total(parts, self._run)
            self._parts = parts
            self._products = total if self.reference is None else total - self._shift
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
        mass = self.data.total_weight
        self._solver = NestedSolver(self._blocks, inner * mass, outer * mass)

    def use_ridge(self, ridge: float) -> None:
        self._solver = self.layout.solver(self._blocks, ridge, self.shards)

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
        raise ValueError("the sums overflowed: scale the rewards, weights or features down")

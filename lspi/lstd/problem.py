"""One dataset's least-squares system, ready to be solved for any policy."""

from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import add, is_not
from typing import Any, NoReturn, TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lspi._utils.arrays import Array, FloatArray, Matrix
from lspi._utils.threads import Mapper
from lspi.lstd.shards import FactoredShard, Shard
from lspi.lstd.stores import InMemory, Store
from lspi.lstd.summary import Summary
from lspi.policies.q_policy import LinearQPolicy
from lspi.solvers.iterative import IterativeSolver
from lspi.solvers.linear import DenseSolver, Solution, Solver, SparseSolver, has_finite_sum
from lspi.solvers.nested import NestedSolver
from lspi.values.support import Support, inspected, touched_by

Chooser: TypeAlias = Callable[[Shard], Array]
"""A policy: from a shard to its choice."""

_CHECKED_ROWS = 16_384


def _all_finite(matrix: Matrix) -> bool:
    if not isinstance(matrix, np.ndarray):  # Sparse, or known only by its products.
        matrix = matrix @ np.ones(matrix.shape[1])
    return has_finite_sum(matrix.ravel())


def _total(parts: Iterator[Matrix], run: Mapper) -> Matrix:
    """The sum of the shards' matrices, which stays an operator if they are."""
    if not isinstance(first := next(parts), LinearOperator):
        return reduce(add, parts, first)
    operators = [first, *parts]
    return LinearOperator(
        first.shape, lambda v: sum(run(lambda part: part @ v, operators)), dtype=np.float64
    )


class Problem:
    """G = ΦᵀΦ and b = Φᵀr, summed once. A policy adds C = γΦᵀΦ′, and then (G − C) w = b.

    `policy` has the layout and the selector. It is given the support that the sums show.
    """

    _solver: Solver
    prior: FloatArray | None = None
    """The weights that the solution keeps wherever the data leaves them open. None means zeros."""
    reference: FloatArray | None = None
    """φ(s̄, ā) in the average-reward form: its value is the gain."""
    is_centred = False

    def __init__(
        self, policy: LinearQPolicy, summary: Summary, store: Store, gamma: float, cautious: bool
    ) -> None:
        self.policy, self.layout, self.store, self.gamma = policy, policy.q.layout, store, gamma
        self.data, self.tally = summary
        self._rewards: Any = 0.0
        self._stranded: Any = 0.0

        def grams() -> Iterator[Matrix]:
            for gram, rewards, stranded in store.each(Shard.moments):
                self._rewards, self._stranded = self._rewards + rewards, self._stranded + stranded
                yield gram

        self._gram = gram = _total(grams(), store.run)
        if not (_all_finite(gram) and _all_finite(self._rewards)):
            self._blame_features("observations")
        if isinstance(gram, LinearOperator):
            self._diagonal: Any = sum(store.each(FactoredShard.diagonal))  # type: ignore[arg-type]
        else:
            self._diagonal = gram.diagonal(axis1=1, axis2=2) if gram.ndim == 3 else gram.diagonal()
        self.support = Support.of(self.tally, gamma, cautious, touched_by(self._diagonal))
        policy.q.support = self.support
        self._parts: list[Matrix] = []

    @property
    def n_weights(self) -> int:
        return self.layout.size

    def use_ridge(self, ridge: float) -> None:
        """Choose the solver that suits G's form, with `ridge` added to the diagonal."""
        gram = self._gram
        if isinstance(gram, LinearOperator):
            self._solver = IterativeSolver(gram, self._diagonal, ridge)
        else:
            self._solver = (DenseSolver if gram.ndim == 3 else SparseSolver)(gram, ridge)

    def use_penalties(self, inner: float, outer: float) -> None:
        """Solve by REG-LSTD, with these penalties for each sample."""
        self._solver = NestedSolver(
            self._gram, inner * self.tally.weight, outer * self.tally.weight
        )

    def use_prior(self, origin: float | None) -> None:
        """See `Support.prior`. With γ = 1 an endless loop must keep its value of 0."""
        origin = 0.0 if self.gamma == 1 and self.reference is None else origin
        self.prior = self.support.prior(self.layout, partial(inspected, self.data), origin)
        self.is_centred = bool(origin)
        self._target = self._rewards + self.support.unknown_value * self._stranded
        if self.prior is not None:
            gram = self._gram
            columns = self.prior.reshape(len(gram), -1, 1) if gram.ndim == 3 else self.prior
            self._target = self._target - (gram @ columns).ravel()

    def use_average_reward(self) -> None:
        """Subtract Q(s̄, ā) from every reward, for the first sample that has a feature."""
        layout, data = self.layout, self.data
        for row in range(len(data)):
            pair = data[row : row + 1]
            reference = sparse.csr_array(layout.taken(pair))
            if reference.count_nonzero() and (pair.weights is None or pair.weights[0]):
                break
        totals: Any = sum(self.store.each(lambda shard: shard.feature_sum(shard.weights)))
        self.reference = reference.toarray()[0]
        self._shift = sparse.csr_array(totals[:, None]) @ reference
        if not sparse.issparse(self._gram):
            is_dense = isinstance(self._gram, np.ndarray)
            self._shift = self._shift.toarray() if is_dense else aslinearoperator(self._shift)
        # Values are now on the scale of one step's reward, and so is the stand-in for the unknown.
        cautious = self.policy.selector.is_cautious
        self.support = Support.of(self.tally, 0.0, cautious, self.support.touched)
        self.policy.q.support = self.support

    def products(self, choose: Chooser) -> Matrix:
        """C, under the policy that `choose` describes: the same object if that is unchanged."""
        parts: Any = self.store.each(lambda shard: shard.products(choose(shard)))
        if isinstance(self.store, InMemory):
            before, self._parts = self._parts, (parts := list(parts))
            if before and not any(map(is_not, parts, before)):
                return self._products
        total = _total(iter(parts), self.store.run)
        self._products: Matrix = total if self.reference is None else total - self._shift
        return self._products

    def solve(self, products: Matrix) -> Solution:
        """The weights of the policy whose C is `products`."""
        if not _all_finite(products):
            self._blame_features("next_observations")
        if self.prior is None:
            return self._solver.solve(products, self._target)
        change, finite = self._solver.solve(products, self._target + products @ self.prior)
        return Solution(self.prior + change, finite)

    def solve_for(self, products: Matrix, target: FloatArray) -> FloatArray:
        """The weights for other rewards, given as Φᵀr, and with no prior."""
        return self._solver.solve(products, target).weights

    def stepped(self, weights: FloatArray, products: Matrix) -> FloatArray:
        """The weights after one Bellman step, fitted back onto the features: ΠTQ."""
        if not _all_finite(products):
            self._blame_features("next_observations")
        change = self._solver.regress(self._target + products @ weights)
        return change if self.prior is None else self.prior + change

    def projected_error(self, weights: FloatArray, products: Matrix) -> float:
        """‖Q − ΠTQ‖: how far one Bellman step, fitted back onto the features, moves Q."""
        return self.norm(self.stepped(weights, products) - weights)

    def norm(self, weights: FloatArray) -> float:
        """‖Φw‖."""
        return self._solver.norm(weights)

    def size(self, weights: FloatArray) -> float:
        """What a change is measured against: Q's distance from the origin, kept above rounding."""
        whole = self._solver.norm(weights)
        if self.prior is None or not self.is_centred:
            return whole
        return max(self._solver.norm(weights - self.prior), 1e-4 * whole)

    @property
    def uses_stand_ins(self) -> bool:
        """Whether some values start from a whole return, rather than from 0."""
        return self.prior is not None or bool(np.any(self._stranded))

    @property
    def origin(self) -> float:
        return self.tally.origin(self.gamma if self.reference is None else 0.0)

    @property
    def condition(self) -> float:
        return self._solver.condition

    def _blame_features(self, field: str) -> NoReturn:
        """Raise for sums that are not finite, naming the row if one is at fault."""
        observations = getattr(self.data, field)
        for start in range(0, len(observations), _CHECKED_ROWS):
            features = self.layout.features(observations[start : start + _CHECKED_ROWS])
            sizes = self.layout.values(
                self.layout.absolute(features), np.ones(self.layout.size)
            ).max(axis=1)
            if len(bad := np.flatnonzero(~(sizes < 1e150))):
                raise ValueError(
                    f"features of {field}, row {start + bad[0]}: not finite, or too large to square"
                )
        raise ValueError(
            "a feature is not finite, or the rewards, weights or features are too large"
        )

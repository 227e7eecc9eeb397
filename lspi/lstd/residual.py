"""Bellman-residual minimisation (thesis §6.2), in place of the fixed point.

With two independent next states for each sample, A = Σ(φ − γφ″)(φ − γφ′)ᵀ and b = Σ(φ − γφ″) r.
With one, the product also holds the variance of the next value, unless there is none.
"""

import numpy as np
from scipy import sparse

from lspi._utils.arrays import FloatArray, Matrix
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike, require_simulator
from lspi.lstd.problem import Chooser, Problem
from lspi.lstd.shards import Shard
from lspi.lstd.stores import InMemory
from lspi.solvers.linear import DenseSolver, Solution, require_dense_fit


def doubled(data: Dataset, model: EnvLike | None, rng: np.random.Generator) -> Dataset:
    """The rows, then the same states and actions with outcomes drawn afresh."""
    simulator = require_simulator(model)[0]
    states = simulator.as_states(data.observations if data.states is None else data.states)
    step = simulator.step(states, data.actions, rng.random((len(data), simulator.noise_size)))
    return data + data.replace(
        next_observations=simulator.observe(step.states),
        rewards=step.rewards,
        terminated=step.terminated,
        next_action_masks=simulator.action_masks(step.states),
    )


class ResidualProblem(Problem):
    """Each row of `doubled` data is paired with its twin, and any other with itself."""

    def pair(self, doubled: bool, ridge: float) -> None:
        layout, data, gamma = self.layout, self.data, self.gamma
        if not isinstance(self.store, InMemory):
            raise ValueError("the residual methods need the data in memory, on one machine")
        partners = np.roll(np.arange(len(data)), len(data) // 2 * doubled)
        require_dense_fit(layout.size)
        self._taken = sparse.csr_array(layout.taken(data))
        self._weights = sparse.diags_array(data.row_weights)
        self._full_gram = (self._taken.T @ self._weights @ self._taken).toarray(order="C")
        self._dense, self._partners = DenseSolver(self._full_gram[None], ridge), partners
        self._discounts = sparse.diags_array(data.discounts(gamma))

    def products(self, choose: Chooser) -> Matrix:
        """The rows φ − γφ′."""

        def next_rows(shard: Shard) -> Matrix:
            rows = sparse.csr_array(self.layout.expanded(shard.next_features, choose(shard)))
            return rows if shard.successors is None else rows[shard.successors]

        parts = list(self.store.each(next_rows))
        return self._taken - self._discounts @ sparse.vstack(parts, format="csr")

    def solve(self, products: Matrix) -> Solution:
        left = products[self._partners].T @ self._weights
        prior = np.zeros(self.layout.size) if self.prior is None else self.prior
        change, finite = self._dense.solve(
            self._full_gram - (left @ products).toarray(order="C"),
            left @ (self.data.rewards - products @ prior),
        )
        return Solution(prior + change, finite)

    def projected_error(self, weights: FloatArray, products: Matrix) -> float:
        """Here, the estimate of the squared Bellman residual itself."""
        residuals = products @ weights - self.data.rewards
        return float(residuals[self._partners] @ (self._weights @ residuals))

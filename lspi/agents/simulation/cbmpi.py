"""Classification-based modified policy iteration (Scherrer and others, 2015).

Short rollouts are closed by a fitted value. The next value is a least-squares fit to them, and the
next policy is the linear argmax with the least mean regret under them.
"""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, floats
from lspi._utils.docstrings import documented_like
from lspi.agents.base import estimator
from lspi.agents.simulation.base import RolloutAgent
from lspi.agents.simulation.rcpi import RCPI
from lspi.data.dataset import Dataset
from lspi.episodes.rollouts import Rollouts
from lspi.features.basis import Basis
from lspi.features.custom import Features, as_basis
from lspi.learning.kinds import require_one_agent
from lspi.learning.report import Round
from lspi.learning.rounds import Attempt, keep_best
from lspi.learning.simulation import Simulation, merit
from lspi.policies.base import draw
from lspi.policies.q_policy import LinearQPolicy, linear_policy
from lspi.policies.uniform import Uniform
from lspi.solvers.linear import DenseSolver
from lspi.solvers.regret import least_regret
from lspi.storage.registry import saved_type

_NEIGHBOURS = 3


def _fitted_value(basis: Basis, observations: Array, targets: FloatArray) -> Callable[[Array], Any]:
    features = basis.transform(observations)
    gram = features.T @ features
    gram = floats("value_features", gram.toarray() if sparse.issparse(gram) else gram)
    weights = DenseSolver(gram[None]).solve(0 * gram, features.T @ targets).weights
    low, high = targets.min(), targets.max()
    return lambda reached: np.clip(basis.transform(reached) @ weights, low, high)


def _with_neighbours(
    rollouts: Rollouts, states: Array, open_to: BoolArray, rng: Generator
) -> Array:
    """The states, and where random actions take them.

    Rollouts try every action, so the value must hold there too, or the policy exploits its errors.
    """
    simulator = rollouts.simulator
    picks = rollouts.actions[draw(open_to.repeat(_NEIGHBOURS, axis=0), rng)]
    noise = rng.random((len(picks), simulator.noise_size))
    step = simulator.step(states.repeat(_NEIGHBOURS, axis=0), picks, noise)
    return np.concatenate([states, step.states[~step.terminated]])


@saved_type
@estimator
class CBMPI(RolloutAgent):
    """Learns a linear policy from random weights, by short rollouts that a fitted value closes.

    Parameters
    ----------
    features
        Those that score the actions.
    value_features
        Those of the value that closes the rollouts. Without them nothing does.
    """

    features: Features
    value_features: Features | None = None
    _: KW_ONLY
    states: int = 2000
    rollouts: int = 1
    horizon: int = 6

    def _attempts(self, simulation: Simulation) -> Iterator[Attempt[LinearQPolicy]]:
        schema, rollouts, rng = simulation.schema, simulation.rollouts, simulation.rng
        observe, closing_value = rollouts.simulator.observe, None
        seen = observe(simulation.states(Uniform(schema.action_space)))
        zeros = np.zeros(len(seen))
        sample = Dataset(
            seen, zeros, zeros, seen, zeros, observation_space=schema.observation_space
        )
        closes = self.value_features is not None
        value_basis = as_basis(self.value_features, self.seed).fit(sample) if closes else None
        policy = linear_policy(as_basis(self.features, self.seed).fit(sample), schema, seen[:1])
        policy = policy.with_weights(rng.normal(size=policy.q.weights.size))
        for number in range(1, self.max_iterations + 1):
            states = simulation.states(policy)
            features, open_to = policy.q.action_features(observe(states), rollouts.legal(states))
            returns = rollouts.returns(states, policy, self.rollouts, rng, open_to, closing_value)
            values, starts = returns.mean(axis=2)[open_to], np.cumsum([0, *open_to.sum(axis=1)])
            policy = policy.with_weights(
                least_regret(features, values, starts, policy.q.weights, rng)
            )
            if value_basis:
                around = _with_neighbours(rollouts, states, open_to, rng)
                targets = rollouts.values(around, policy, rng, closing_value)
                closing_value = _fitted_value(value_basis, observe(around), targets)
            yield Attempt(
                policy, Round(number, rollouts.steps, *merit(simulation.validate(policy)))
            )

    @documented_like(RCPI.fit)
    def fit(
        self,
        dataset: Dataset | None = None,
        *,
        callback: Callable[[Round, Self], object] | None = None,
        progress: bool = False,
    ) -> Self:
        """Run every iteration, and keep the one that does best on the validation episodes."""
        simulation = self._prepare(dataset)
        require_one_agent(self, simulation.schema)
        gamma = simulation.rollouts.gamma
        self.policy_, self.report_ = keep_best(
            self._attempts(simulation),
            self.max_iterations,
            lambda record, policy: callback and callback(record, self._holding(policy, gamma)),
            progress,
        )
        self.gamma_ = gamma
        return self

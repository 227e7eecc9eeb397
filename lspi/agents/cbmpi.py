"""Classification-based modified policy iteration (Scherrer and others, 2015).

Short rollouts are closed by a fitted value. The next value is a least-squares fit to them, and the
next policy is the linear argmax with the least mean regret under them.
"""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.agents.classification.agent import SimulatingAgent, merit
from lspi.agents.kinds import require_one_agent
from lspi.agents.linear_policy import LinearPolicy
from lspi.agents.report import Report, Round
from lspi.data.dataset import Dataset
from lspi.episodes.rollouts import Rollouts
from lspi.features.basis import Basis
from lspi.features.custom import as_basis
from lspi.policies.base import Uniform, draw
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
@dataclass(eq=False)
class CBMPI(SimulatingAgent, LinearPolicy):
    """`features` score the actions. `value_features` close the rollouts; without them nothing does.

    `horizon` counts the first action too. The other settings are as for `RCPI`. It starts from
    random weights, and keeps the iteration that does best on validation episodes.
    """

    features: Any
    value_features: Any = None
    _: KW_ONLY
    states: int = 2000
    rollouts: int = 1
    horizon: int = 6

    def fit(
        self,
        dataset: Dataset | None = None,
        *,
        callback: Callable[[Round, LinearPolicy], Any] | None = None,
        progress: bool = False,
    ) -> Self:
        """Only the states of `dataset` are used."""
        task, shop = self._prepare(dataset)
        require_one_agent(self, task)
        rollouts, rng = shop.rollouts, shop.rng
        seen = rollouts.simulator.observe(shop.states(Uniform(task.action_space)))
        zeros = np.zeros(len(seen))
        sample = Dataset(seen, zeros, zeros, seen, zeros, observation_space=task.observation_space)
        basis = as_basis(self.features, self.seed).fit(sample)
        value_basis = self.value_features and as_basis(self.value_features, self.seed).fit(sample)
        policy = LinearPolicy(rollouts.simulator, basis)
        policy.weights_ = rng.normal(size=policy.weights_.size)
        history: list[Round] = []
        tried, closing_value = [], None
        with (
            serial_blas,
            progress_bar(progress, "fit", "iterations", self.max_iterations) as advance,
        ):
            for number in range(1, self.max_iterations + 1):
                states = shop.states(policy)
                seen = rollouts.simulator.observe(states)
                features, open_to = policy.options(seen, rollouts.legal(states))
                returns = rollouts.returns(
                    states, policy, self.rollouts, rng, open_to, closing_value
                )
                values = returns.mean(axis=2)[open_to]
                starts: IntArray = np.cumsum([0, *open_to.sum(axis=1)])
                weights = least_regret(features, values, starts, policy.weights_, rng)
                tried.append(policy := LinearPolicy(rollouts.simulator, basis, weights))
                if value_basis:
                    around = _with_neighbours(rollouts, states, open_to, rng)
                    targets = rollouts.values(around, policy, rng, closing_value)
                    closing_value = _fitted_value(
                        value_basis, rollouts.simulator.observe(around), targets
                    )
                history.append(Round(number, rollouts.steps, *merit(shop.validate(policy))))
                advance(1)
                if callback is not None:
                    callback(history[-1], policy)
        best = max(history, key=lambda each: (each.success_rate, each.score, each.number)).number
        self._adopt(task, basis, tried[best - 1].weights_, seen[:1])
        reason = f"it always runs them all; iteration {best} did best"
        self.report_ = Report("max_iterations", reason, best, history, len(history))
        return self

    def to_saved(self) -> dict[str, Any]:
        return {"settings": self._settings(), "report": self.report_, **super().to_saved()}

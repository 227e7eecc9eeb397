"""Classification-based modified policy iteration (Scherrer and others, 2015).

Short rollouts are closed by a fitted value. The next value is a least-squares fit to them, and the
next policy is the linear argmax with the least mean regret under them.
"""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from scipy import sparse

from lspi.agents.classification.agent import SimulatingAgent, merit
from lspi.agents.least_squares.layouts import layout_for
from lspi.agents.linear_policy import LinearPolicy
from lspi.agents.report import Report, Round
from lspi.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis
from lspi.features.custom import as_basis
from lspi.policies import Uniform
from lspi.progress import progress_bar
from lspi.solvers.linear import DenseSolver
from lspi.solvers.regret import least_regret
from lspi.threads import serial_blas

_CHUNK_STATES = 4096


def _fitted_value(basis: Basis, observations: Array, targets: FloatArray) -> Callable[[Array], Any]:
    features = basis.transform(observations)
    gram = features.T @ features
    gram = floats("value_features", gram.toarray() if sparse.issparse(gram) else gram)
    weights = DenseSolver(gram[None]).solve(0 * gram, features.T @ targets).weights
    return lambda reached: basis.transform(reached) @ weights


def _options(layout: Any, observations: Array, masks: BoolArray) -> tuple[FloatArray, BoolArray]:
    """The features of each action that the policy might take, and which those are."""
    rows, open_to = [], []
    for first in range(0, len(observations), _CHUNK_STATES):
        features = layout.features(observations[first : first + _CHUNK_STATES])
        open_to.append(layout.allowed(features, masks[first : first + _CHUNK_STATES]))
        if features.ndim == 3:
            rows.append(features[open_to[-1]])
        else:
            state, action = np.nonzero(open_to[-1])
            rows.append(layout.expanded(features[state], action).toarray())
    return floats("features", np.concatenate(rows)), np.concatenate(open_to)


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
        if not isinstance(task.action_space, spaces.Discrete):
            raise ValueError(f"CBMPI takes one action column, not {task.action_space}: use RCPI")
        rollouts, rng = shop.rollouts, shop.rng
        seen = rollouts.simulator.observe(shop.states(Uniform(task.action_space)))
        zeros = np.zeros(len(seen))
        sample = Dataset(seen, zeros, zeros, seen, zeros, observation_space=task.observation_space)
        basis = as_basis(self.features, self.seed).fit(sample)
        value_basis = self.value_features and as_basis(self.value_features, self.seed).fit(sample)
        layout = layout_for(basis, task, seen)
        policy = LinearPolicy(rollouts.simulator, basis, rng.normal(size=layout.size))
        history: list[Round] = []
        tried, closing_value = [], None
        with (
            serial_blas,
            progress_bar(progress, "fit", "iterations", self.max_iterations) as advance,
        ):
            for number in range(1, self.max_iterations + 1):
                states = shop.states(policy)
                seen = rollouts.simulator.observe(states)
                features, open_to = _options(layout, seen, rollouts.legal(states))
                returns = rollouts.returns(
                    states, policy, self.rollouts, rng, open_to, closing_value
                )
                values = returns.mean(axis=2)[open_to]
                starts: IntArray = np.cumsum([0, *open_to.sum(axis=1)])
                weights = least_regret(features, values, starts, policy.weights_, rng)
                if value_basis:
                    # The new policy's own action: its rollout is already there.
                    scores = np.full(open_to.shape, -np.inf)
                    scores[open_to] = features @ weights
                    taken = returns[np.arange(len(states)), scores.argmax(axis=1)].mean(axis=1)
                    closing_value = _fitted_value(value_basis, seen, taken)
                tried.append(policy := LinearPolicy(rollouts.simulator, basis, weights))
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
        return {"settings": self._saved_settings(), "report": self.report_, **super().to_saved()}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        agent = super().from_saved(saved)
        vars(agent).update(vars(cls(**saved["settings"])), report_=saved["report"])
        return agent

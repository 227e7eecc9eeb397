"""Q-learning and SARSA (thesis §5.3, §5.4)."""

from dataclasses import KW_ONLY

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.checks import check_number
from lspi.agents.base import estimator
from lspi.agents.incremental import IncrementalAgent
from lspi.data.dataset import Dataset
from lspi.learning.incremental import UpdateRule
from lspi.policies.q_policy import LinearQPolicy
from lspi.solvers.sweeps import greedy_sweep
from lspi.storage.registry import saved_type


@saved_type
@estimator
class QLearning(IncrementalAgent):
    """Moves Q(s, a) a step toward r + γ max Q(s′, ·), one sample at a time."""


@saved_type
@estimator
class SARSA(IncrementalAgent):
    """`QLearning` whose next action is drawn from an ε-greedy policy, as in the thesis.

    Parameters
    ----------
    epsilon
        The first share of random next actions.
    final_epsilon
        The share falls to this in a straight line, over the first tenth of the steps.
    """

    _: KW_ONLY
    epsilon: float = 1.0
    final_epsilon: float = 0.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_number("epsilon", self.epsilon, 0, 1)
        check_number("final_epsilon", self.final_epsilon, 0, 1)

    def _exploration(self, steps: IntArray, total: int, rng: Generator) -> FloatArray:
        epsilons = np.interp(steps, [0, total / 10], [self.epsilon, self.final_epsilon])
        return rng.random(len(steps)) / np.maximum(epsilons, 1e-300)

    def _rule(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> UpdateRule:
        return UpdateRule(greedy_sweep, exploration=self._exploration)

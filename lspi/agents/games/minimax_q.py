"""Littman's Q-learning for a zero-sum game (thesis §10.2)."""

import numpy as np

from lspi.agents import methods
from lspi.agents.base import estimator
from lspi.agents.incremental import IncrementalAgent
from lspi.data.dataset import Dataset
from lspi.learning.incremental import UpdateRule
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.selectors import Minimax
from lspi.solvers.sweeps import minimax_sweep
from lspi.storage.registry import saved_type


@saved_type
@estimator
class MinimaxQ(IncrementalAgent):
    """`QLearning` for two opposed players: each next state's matrix game is solved."""

    _selector = Minimax
    strategy = methods.strategy
    player = methods.player

    def _rule(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> UpdateRule:
        rows, columns = (np.empty(size, np.int64) for size in policy.schema.action_counts)
        sign = 1.0 if policy.schema.roles.first_side == "max" else -1.0
        return UpdateRule(minimax_sweep, (sign, rows, columns))

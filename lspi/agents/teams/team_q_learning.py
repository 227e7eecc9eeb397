"""Q-learning for a team (thesis §9.5)."""

from typing import cast

import numpy as np

from lspi.agents import methods
from lspi.agents.base import estimator
from lspi.agents.incremental import IncrementalAgent
from lspi.data.dataset import Dataset
from lspi.learning.incremental import UpdateRule
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.team_selectors import TeamGreedy
from lspi.solvers.sweeps import team_sweep
from lspi.storage.registry import saved_type


@saved_type
@estimator
class TeamQLearning(IncrementalAgent):
    """`QLearning` on a list of `Factor`, with the best joint action found by elimination."""

    _selector = TeamGreedy
    q_values = methods.team_q_values
    player = methods.player
    communication = methods.communication

    def _rule(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> UpdateRule:
        steps = cast(TeamGreedy, policy.selector).plans[0].steps
        room = steps.message_starts[-1]
        return UpdateRule(team_sweep, (steps, np.empty(room), np.empty(room, np.int64)))

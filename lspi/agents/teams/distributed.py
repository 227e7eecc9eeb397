"""Teams whose nodes each Q-learn alone, and share only numbers (thesis §9.6)."""

from dataclasses import KW_ONLY

from numpy.typing import ArrayLike

from lspi._utils.docstrings import documented_like
from lspi.agents import methods
from lspi.agents.base import estimator
from lspi.agents.incremental import IncrementalAgent
from lspi.data.dataset import Dataset
from lspi.learning.distributed import distributed_rule
from lspi.learning.incremental import UpdateRule
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.team_selectors import TeamGreedy
from lspi.storage.registry import saved_type


@saved_type
@estimator
class DistributedReward(IncrementalAgent):
    """Each `Factor` is a node, which Q-learns on the mean reward of itself and its neighbours.

    A node's reward is the sum of its agents' `local_rewards`, or the team's if the data has none.

    Parameters
    ----------
    neighbours
        Pairs of factors, by number. By default those that see a common column.
    """

    _selector = TeamGreedy
    q_values = methods.team_q_values
    player = methods.player
    communication = methods.communication

    _: KW_ONLY
    neighbours: ArrayLike | None = None

    def _rule(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> UpdateRule:
        return distributed_rule(policy.q.layout, data, self.neighbours, shares_values=False)


@saved_type
@documented_like(DistributedReward)
@estimator
class DistributedValue(IncrementalAgent):
    """Like `DistributedReward`, with a node's own reward and its neighbourhood's mean value."""

    _selector = TeamGreedy
    q_values = methods.team_q_values
    player = methods.player
    communication = methods.communication

    _: KW_ONLY
    neighbours: ArrayLike | None = None

    def _rule(self, policy: LinearQPolicy, data: Dataset, gamma: float) -> UpdateRule:
        return distributed_rule(policy.q.layout, data, self.neighbours, shares_values=True)

"""LSTDQ and LSPI for a team with one reward (thesis §6.4)."""

from dataclasses import dataclass
from typing import Any

from lspi._utils.arrays import FloatArray
from lspi.agents.base import Task
from lspi.agents.least_squares.problem import Chooser
from lspi.agents.least_squares.teams import FactoredLSPI
from lspi.agents.linear.teams import TeamAgent, best_joint
from lspi.data.dataset import Dataset
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False)
class TeamLSPI(TeamAgent, FactoredLSPI):
    """LSPI for a team. `features` is a list of `Factor`; other settings are as for `LSPI`.

    Agents coordinate only as far as factors join them. A team of few joint actions may instead
    use one ordinary basis, which joins them all.
    """

    def _chances(self, layout: Any, features: Any, weights: FloatArray, masks: Any) -> FloatArray:
        return layout.certain(best_joint(layout, features, weights, masks))

    def _greedy(self, weights: FloatArray, task: Task) -> Chooser:
        return lambda s: self._chances(s.layout, s.next_features, weights, s.next_masks)


def lstdq_tmdp(
    dataset: Dataset, features: Any, policy: Any, *, model: Any = None, **settings: Any
) -> FloatArray:
    """The weights of one team policy's Q-function (thesis Fig. 6.7). `policy` is as for `lstdq`."""
    return TeamLSPI(features, **settings).evaluate_policy(dataset, policy, model=model)

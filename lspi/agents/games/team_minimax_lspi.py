"""LSTDQ and LSPI for a zero-sum game between teams (thesis §6.6).

As in `MinimaxLSPI`, the next features are averaged over both sides' equilibrium strategies.
"""

from typing import Any, cast

from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray
from lspi._utils.docstrings import documented_like
from lspi.agents import methods, several
from lspi.agents.base import estimator
from lspi.agents.least_squares import LeastSquaresAgent, evaluated
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike
from lspi.features.custom import Features
from lspi.policies.adapters import PolicyLike
from lspi.policies.team_selectors import TeamMinimax
from lspi.storage.registry import saved_type


@saved_type
@estimator
class TeamMinimaxLSPI(LeastSquaresAgent):
    """LSPI for two opposed teams, on a list of `Factor`.

    A side's players draw one joint action together, so they can mix in a correlated way.
    """

    _selector = TeamMinimax
    fit = several.fit
    evaluate_policy = several.evaluate_policy
    q_values = methods.team_q_values
    player = methods.player
    communication = methods.communication
    coordination_graph = methods.coordination_graph

    @documented_like(methods.strategy)
    def strategy(
        self, observations: Any, side: str = "max", action_masks: ArrayLike | None = None
    ) -> dict[tuple[Any, ...], FloatArray]:
        """That side's local distributions: by group of agents, an array with an axis for each."""
        if self.policy_.schema.takes_turns:
            movers = tuple(self.policy_.schema.roles.names(side))
            return {movers: methods.strategy(self, observations, side, action_masks)}
        policy, names = self._linear, self.policy_.schema.roles.names(side)
        selector = cast(TeamMinimax, policy.selector)
        found = policy.player(side).by_blocks(
            lambda batch, masks: selector.distributions(*policy.q.ranked(batch), masks, side),
            observations,
            action_masks,
        )
        local = selector.by_clique(found, side)
        return {tuple(names[i] for i in clique): each for clique, each in local.items()}


@documented_like(TeamMinimaxLSPI.evaluate_policy, TeamMinimaxLSPI)
def lstdq_tmg(
    dataset: Dataset,
    features: Features | None,
    policy: PolicyLike | ArrayLike,
    *,
    model: EnvLike | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    max_iterations: int = 100,
    tol: float = 1e-8,
    ridge: float = 0.0,
    average_reward: bool = False,
    use_model: bool = False,
    threads: int | None = None,
) -> FloatArray:
    """The weights of one pair of team strategies' Q-function (thesis Fig. 6.11).

    Weights, "uniform" and an agent with the same factors are averaged over exactly. From any other
    policy one joint action is drawn for each sample.
    """
    return evaluated(TeamMinimaxLSPI, dict(locals()))

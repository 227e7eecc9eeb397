"""LSTDQ and LSPI for a team with one reward (thesis §6.4)."""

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
from lspi.policies.team_selectors import TeamGreedy
from lspi.storage.registry import saved_type


@saved_type
@estimator
class TeamLSPI(LeastSquaresAgent):
    """LSPI for a team, on a list of `Factor`.

    Agents coordinate only as far as factors join them. A team of few joint actions may instead
    use one ordinary basis, which joins them all.
    """

    _selector = TeamGreedy
    fit = several.fit
    evaluate_policy = several.evaluate_policy
    q_values = methods.team_q_values
    player = methods.player
    communication = methods.communication
    coordination_graph = methods.coordination_graph


@documented_like(TeamLSPI.evaluate_policy, TeamLSPI)
def lstdq_tmdp(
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
    """The weights of one team policy's Q-function (thesis Fig. 6.7)."""
    return evaluated(TeamLSPI, dict(locals()))

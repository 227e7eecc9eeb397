"""LSTDQ and LSPI for two-player zero-sum games (thesis §6.5).

The next features are averaged over both sides' equilibrium strategies. The thesis takes the
opponent's single best reply, which has the same fixed points; but at a mixed equilibrium several
replies tie, and the choice among them then flips on rounding.
"""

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
from lspi.policies.selectors import Minimax
from lspi.storage.registry import saved_type


@saved_type
@estimator
class MinimaxLSPI(LeastSquaresAgent):
    """LSPI for a two-player zero-sum game.

    Each pair of actions has its own block of weights. `q_values` has an axis for each player and
    is the maximiser's.
    """

    _selector = Minimax
    fit = several.fit
    evaluate_policy = several.evaluate_policy
    strategy = methods.strategy
    player = methods.player


@documented_like(MinimaxLSPI.evaluate_policy, MinimaxLSPI)
def lstdq_mg(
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
    """The weights of one pair of strategies' Q-function (thesis Fig. 6.9)."""
    return evaluated(MinimaxLSPI, dict(locals()))

"""Agents: each has `fit`, `predict`, `save` and, once fitted, `report_`."""

from lspi.agents.base import Agent, NotFittedError
from lspi.agents.cloning import BehaviourCloning
from lspi.agents.explanation import Explanation as Explanation
from lspi.agents.fqi import FQI
from lspi.agents.games.minimax_lspi import MinimaxLSPI, lstdq_mg
from lspi.agents.games.minimax_q import MinimaxQ
from lspi.agents.games.team_minimax_lspi import TeamMinimaxLSPI, lstdq_tmg
from lspi.agents.lspi import LSPI, lstdq, reg_lstd
from lspi.agents.portfolio import Portfolio
from lspi.agents.prediction import LSTD, TD, RecursiveLSTD
from lspi.agents.q_learning import SARSA, QLearning
from lspi.agents.recursive import RecursiveLSTDQ
from lspi.agents.simulation.cbmpi import CBMPI
from lspi.agents.simulation.lambda_pi import LambdaPI
from lspi.agents.simulation.linear_policy import LinearPolicy
from lspi.agents.simulation.policy_gradient import PolicyGradient
from lspi.agents.simulation.policy_search import PolicySearch
from lspi.agents.simulation.rcpi import RCPI
from lspi.agents.teams.approximate_lp import ApproximateLP
from lspi.agents.teams.distributed import DistributedReward, DistributedValue
from lspi.agents.teams.team_lspi import TeamLSPI, lstdq_tmdp
from lspi.agents.teams.team_q_learning import TeamQLearning
from lspi.learning.report import ConvergenceWarning, Iteration, Report, Round

__all__ = [
    "CBMPI",
    "FQI",
    "LSPI",
    "LSTD",
    "RCPI",
    "SARSA",
    "TD",
    "Agent",
    "ApproximateLP",
    "BehaviourCloning",
    "ConvergenceWarning",
    "DistributedReward",
    "DistributedValue",
    "Iteration",
    "LambdaPI",
    "LinearPolicy",
    "MinimaxLSPI",
    "MinimaxQ",
    "NotFittedError",
    "PolicyGradient",
    "PolicySearch",
    "Portfolio",
    "QLearning",
    "RecursiveLSTD",
    "RecursiveLSTDQ",
    "Report",
    "Round",
    "TeamLSPI",
    "TeamMinimaxLSPI",
    "TeamQLearning",
    "lstdq",
    "lstdq_mg",
    "lstdq_tmdp",
    "lstdq_tmg",
    "reg_lstd",
]

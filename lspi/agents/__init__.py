"""Agents: each has `fit`, `predict`, `save` and, once fitted, `report_`."""

from lspi.agents.base import Agent, NotFittedError
from lspi.agents.cbmpi import CBMPI
from lspi.agents.fqi import FQI
from lspi.agents.linear_policy import LinearPolicy
from lspi.agents.lspi import LSPI, lstdq, reg_lstd
from lspi.agents.minimax_lspi import MinimaxLSPI, lstdq_mg
from lspi.agents.policy_search import PolicySearch
from lspi.agents.rcpi import RCPI
from lspi.agents.recursive import RecursiveLSTDQ
from lspi.agents.report import ConvergenceWarning, Iteration, Report, Round
from lspi.agents.team_lspi import TeamLSPI, lstdq_tmdp
from lspi.agents.team_minimax_lspi import TeamMinimaxLSPI, lstdq_tmg

__all__ = [
    "CBMPI",
    "FQI",
    "LSPI",
    "RCPI",
    "Agent",
    "ConvergenceWarning",
    "Iteration",
    "LinearPolicy",
    "MinimaxLSPI",
    "NotFittedError",
    "PolicySearch",
    "RecursiveLSTDQ",
    "Report",
    "Round",
    "TeamLSPI",
    "TeamMinimaxLSPI",
    "lstdq",
    "lstdq_mg",
    "lstdq_tmdp",
    "lstdq_tmg",
    "reg_lstd",
]

"""Agents: each has `fit`, `predict`, `save` and, once fitted, `report_`."""

from lspi.agents.base import Agent, NotFittedError
from lspi.agents.lspi import LSPI, lstdq
from lspi.agents.minimax_lspi import MinimaxLSPI, lstdq_mg
from lspi.agents.recursive import RecursiveLSTDQ
from lspi.agents.report import ConvergenceWarning, Iteration, Report
from lspi.agents.team_lspi import TeamLSPI, lstdq_tmdp
from lspi.agents.team_minimax_lspi import TeamMinimaxLSPI, lstdq_tmg

__all__ = [
    "LSPI",
    "Agent",
    "ConvergenceWarning",
    "Iteration",
    "MinimaxLSPI",
    "NotFittedError",
    "RecursiveLSTDQ",
    "Report",
    "TeamLSPI",
    "TeamMinimaxLSPI",
    "lstdq",
    "lstdq_mg",
    "lstdq_tmdp",
    "lstdq_tmg",
]

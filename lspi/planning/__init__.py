"""Exact answers for finite MDPs and zero-sum games."""

from lspi.planning.judging import exploitability, policy_values, project
from lspi.planning.model import Model
from lspi.planning.plan import GamePlan, Plan, TeamPlan, solve

__all__ = [
    "GamePlan",
    "Model",
    "Plan",
    "TeamPlan",
    "exploitability",
    "policy_values",
    "project",
    "solve",
]

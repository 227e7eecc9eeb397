"""Refusing data that another agent is for, and naming that agent."""

from typing import Any

import numpy as np
from gymnasium import spaces

from lspi.agents.base import Task
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES, suitable_agent


def _refusal(user: Any, wanted: str, task: Task) -> ValueError:
    name = user if isinstance(user, str) else type(user).__name__
    advice = suitable_agent(task.action_space, task.metadata)
    if advice == "TeamLSPI" and not task.metadata.get("maximisers"):
        advice += " if they are a team, or MinimaxLSPI or TeamMinimaxLSPI if they are opposed"
    agents = len(task.action_counts)
    found = f"{agents} agents" if task.action_space.shape else "one agent"
    return ValueError(f"{name} is for {wanted}, and this data is of {found}: use {advice}")


def require_one_agent(user: Any, task: Task) -> None:
    if not isinstance(task.action_space, spaces.Discrete):
        raise _refusal(user, "one action column", task)


def require_team(user: Any, task: Task) -> None:
    if not isinstance(task.action_space, spaces.MultiDiscrete):
        raise _refusal(user, "a team", task)
    if task.roles(opposed=False).is_game:
        raise _refusal(user, "a team without opposed sides", task)


def require_game(user: Any, task: Task, dataset: Dataset, teams: bool) -> None:
    players = len(task.action_counts)
    if players < 2 or (players > 2 and not teams):
        raise _refusal(
            user, "two opposed teams" if teams else "two action columns of opposed players", task
        )
    roles = task.roles(opposed=True)
    if (paid := dataset.agent_rewards) is not None:
        first, second = (
            (paid[:, roles.columns(side)] for side in SIDES)
            if roles.is_game
            else (paid[:, :1], paid[:, 1:])
        )
        # Teams of unequal size may balance in total, or member for member.
        balances = [
            np.isclose(total(first, axis=1), -total(second, axis=1), 1e-5, 1e-7 * abs(paid).max())
            for total in (np.mean, np.sum)
        ]
        if not any(balance.all() for balance in balances):
            row = balances[0].argmin()
            raise ValueError(
                f"agent_rewards, row {row}: {paid[row]} is not zero-sum. For a team use TeamLSPI. "
                "To treat the other side as hostile anyway, record with maximisers=... and "
                "replace(agent_rewards=None)"
            )
    if not roles.is_game:
        raise ValueError(
            "every agent in this data maximises: record it with maximisers=..., or use TeamLSPI"
        )

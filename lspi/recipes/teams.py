"""SysAdmin, the power grid and team flow control (thesis §9.5, §9.6, §9.9)."""

from typing import Any

from lspi.agents import TeamLSPI, TeamMinimaxLSPI
from lspi.envs.inspection import make
from lspi.features import power_grid_basis, sysadmin_basis, team_flow_basis
from lspi.recipes.experiment import Recipe
from lspi.recipes.games import film


def sysadmin(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    env = make(env_id, **env_kwargs)
    return Recipe(
        env_id,
        env_kwargs,
        sysadmin_basis(env),
        40 * len(env.possible_agents),
        "close to a planner that has the model, from 600 samples a machine",
        training_kwargs={"max_episode_steps": 15},
        agent_class=TeamLSPI,
        picture=film,
        picture_name="episode.gif",
    )


def power_grid(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return Recipe(
        env_id,
        env_kwargs,
        power_grid_basis(make(env_id, **env_kwargs)),
        100,
        "near-optimal from 10,000 samples, on grids other than these",
        agent_class=TeamLSPI,
        picture=film,
        picture_name="episode.gif",
    )


def team_flow_control(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return Recipe(
        env_id,
        env_kwargs,
        team_flow_basis(make(env_id, **env_kwargs)),
        1000,
        "no clear winner among the learned and the random teams",
        agent_class=TeamMinimaxLSPI,
        settings={"max_iterations": 25},
        evaluation_episodes=200,
        opponent="uniform",
        picture=film,
        picture_name="match.gif",
    )

"""SysAdmin, the power grid and team flow control (thesis §9.5, §9.6, §9.9)."""

from dataclasses import replace
from typing import Any

from lspi._utils.checks import check_int
from lspi._utils.seeds import stream
from lspi.agents import TeamLSPI, TeamMinimaxLSPI
from lspi.data.dataset import Dataset
from lspi.envs.inspection import make
from lspi.episodes.collection import collect
from lspi.features import power_grid_basis, sysadmin_basis, team_flow_basis
from lspi.recipes.experiment import Recipe
from lspi.recipes.games import film

_STARTS = ("random", "empty", "half", "full")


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


def _from_every_start(
    recipe: Recipe, episodes: int | None, seed: int | None, steps: int | None = None, **options: Any
) -> Dataset:
    """Random buffers are hardly ever level, so short episodes also start from level ones."""
    if episodes is None and steps is None:
        episodes = recipe.episodes
    seeds, parts = stream(seed, "episodes").integers(2**31, size=len(_STARTS)).tolist(), []
    for place, start in enumerate(_STARTS):
        shares = {
            name: len(range(place, check_int(name, total), len(_STARTS)))
            for name, total in (("episodes", episodes), ("steps", steps))
            if total is not None
        }
        if all(shares.values()):
            settings: Any = {"max_episode_steps": 10} | options | shares
            parts.append(collect(recipe.make_env(start=start), seed=seeds[place], **settings))
    return Dataset.concatenate(parts)


def shared_flow_control(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return replace(
        team_flow_control(env_id, env_kwargs),
        features=team_flow_basis(make(env_id, **env_kwargs), "shared"),
        episodes=10_000,
        thesis="nothing on these features, which are ours; its own routers play like random ones",
        collector=_from_every_start,
        # Later iterations only trade near ties between equilibria.
        settings={"max_iterations": 25, "tol": 0.05},
    )

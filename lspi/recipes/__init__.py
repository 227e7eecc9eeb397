"""The thesis's experiments. Only here is a domain joined to an agent."""

from functools import partial
from typing import Any

from lspi._utils.checks import check_choice
from lspi.recipes import baselines, bicycle, chain, games, pendulum, rcpi, teams, tetris
from lspi.recipes.experiment import Maker, Recipe

__all__ = ["RECIPES", "Recipe", "recipe"]

# By id, then by method, the default first.
RECIPES: dict[str, dict[str, Maker]] = {
    "LSPI/ChainWalk-v0": {"lspi": chain.four_states, "rcpi": rcpi.chain},
    "LSPI/ChainWalk20-v0": {"lspi": chain.twenty_states, "rcpi": rcpi.chain},
    "LSPI/ChainWalk50-v0": {"lspi": chain.fifty_states, "rcpi": rcpi.chain},
    "LSPI/InvertedPendulum-v0": {"lspi": pendulum.with_lspi, "rcpi": rcpi.pendulum}
    | baselines.PENDULUM,
    "LSPI/Bicycle-v0": {"lspi": bicycle.with_lspi, "rcpi": rcpi.bicycle} | baselines.BICYCLE,
    "LSPI/InvertedPendulumContinuous-v0": {"lspi": pendulum.with_any_force},
    "LSPI/BicycleContinuous-v0": {"lspi": bicycle.with_any_controls},
    "LSPI/Tetris-v0": {
        "lspi": tetris.with_lspi,
        "lambda-pi": tetris.with_lambda_pi,
        "rcpi": partial(tetris.with_rollouts, closed=False),
        "cbmpi": partial(tetris.with_rollouts, closed=True),
        "search": partial(tetris.with_search, kind="nine"),
        "search-rich": partial(tetris.with_search, kind="rich"),
    },
    "LSPI/Soccer-v0": {"lspi": games.soccer} | baselines.SOCCER,
    "LSPI/FlowControl-v0": {"lspi": games.flow_control} | baselines.FLOW_CONTROL,
    "LSPI/SysAdmin-v0": {"lspi": teams.sysadmin} | baselines.SYSADMIN,
    "LSPI/PowerGrid-v0": {"lspi": teams.power_grid} | baselines.POWER_GRID,
    "LSPI/TeamFlowControl-v0": {
        "lspi": teams.team_flow_control,
        "shared": teams.shared_flow_control,
    },
}


def recipe(id: str, agent: str | None = None, **env_kwargs: Any) -> Recipe:
    """The experiment for one of our envs, with the thesis's settings.

    Parameters
    ----------
    id
        The env's id.
    agent
        The method's name, as `lspi list` shows. By default LSPI.
    **env_kwargs
        Arguments of the env.
    """
    methods = RECIPES[check_choice("id", id.removeprefix("lspi:"), RECIPES)]
    method = next(iter(methods)) if agent is None else check_choice("agent", agent, methods)
    found = methods[method](id.removeprefix("lspi:"), env_kwargs)
    found.make_env()  # Refuses wrong arguments now.
    return found

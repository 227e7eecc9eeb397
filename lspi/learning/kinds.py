"""Refusing data that another agent is for, and naming that agent."""

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import BoolArray, FloatArray
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES, Roles, fixed_sum_faults
from lspi.data.schema import Schema
from lspi.data.spaces import is_discrete
from lspi.policies.selectors import Greedy, Minimax, Selector
from lspi.policies.team_selectors import TeamGreedy, TeamMinimax

USUAL_GAMMA = 0.99
"""For a game, or the exact plan of a team, whose env states none."""
TEAM_GAMMA = 0.9
"""For learning a team. Its errors all push the values up, and add up over the horizon."""


def usual_discount(schema: Schema, gamma: float | None) -> float:
    is_open = gamma is None and schema.metadata.get("gamma") is None
    usual = USUAL_GAMMA if schema.is_game else TEAM_GAMMA
    return usual if is_open else schema.discount(gamma)


def suitable_agent(schema: Schema) -> str:
    """The name of the LSPI for such data. Agents whose sides are not stated are a team."""
    if not (isinstance(schema.action_space, spaces.MultiDiscrete) or schema.takes_turns):
        return "LSPI"
    if not schema.is_game:
        return "TeamLSPI"
    return "MinimaxLSPI" if len(schema.roles.agents) == 2 else "TeamMinimaxLSPI"


def discrete_schema(dataset: Dataset) -> Schema:
    if not isinstance(dataset, Dataset):
        advice = ": use LSPI, or chunks.load()" * isinstance(dataset, Chunks)
        raise TypeError(f"expected an lspi.Dataset, not {type(dataset).__name__}{advice}")
    if not is_discrete(dataset.action_space):
        raise ValueError(
            f"actions must be discrete here, not {dataset.action_space}. For those of one agent "
            "that lie in a Box, use LSPI, FQI or lspi.fit"
        )
    return dataset.schema


def _refusal(user: object, wanted: str, schema: Schema) -> ValueError:
    name, advice = user if isinstance(user, str) else type(user).__name__, suitable_agent(schema)
    if advice == "TeamLSPI" and not schema.stated_maximisers:
        advice += " if they are a team, or MinimaxLSPI or TeamMinimaxLSPI if they are opposed"
    found = f"{len(schema.action_counts)} agents" if schema.action_space.shape else "one agent"
    found = "agents that take turns" if schema.takes_turns else found
    return ValueError(f"{name} is for {wanted}, and this data is of {found}: use {advice}")


def require_one_agent(user: object, schema: Schema) -> Schema:
    if schema.takes_turns:
        raise _refusal(user, "one agent", schema)
    if not isinstance(schema.action_space, spaces.Discrete):
        raise _refusal(user, "one action column", schema)
    return schema


def schema_for(user: object, dataset: Dataset, selector: type[Selector] = Greedy) -> Schema:
    """The data's schema, if it is of the agents that `selector` chooses for."""
    schema = discrete_schema(dataset)
    if schema.takes_turns and selector is not Greedy:
        raise _refusal(user, "agents that act at once", schema)
    return sided_schema(user, dataset, selector)


def sided_schema(user: object, dataset: Dataset, selector: type[Selector]) -> Schema:
    """The same, whether the agents act at once or in turn."""
    schema = discrete_schema(dataset)
    if selector in (Minimax, TeamMinimax):
        players, teams = len(schema.roles.agents), selector is TeamMinimax
        if players < 2 or (players > 2 and not teams):
            wanted = "two opposed teams" if teams else "two action columns of opposed players"
            raise _refusal(user, wanted, schema)
        _require_zero_sum(
            (schema := schema.opposed()).roles, dataset.agent_rewards, dataset.terminated
        )
    elif selector is not TeamGreedy:
        require_one_agent(user, schema)
    elif suitable_agent(schema) == "LSPI":
        raise _refusal(user, "a team", schema)
    elif schema.is_game:
        raise _refusal(user, "a team without opposed sides", schema)
    return schema


def require_same_env(user: object, dataset: Dataset, schema: Schema) -> Dataset:
    """`dataset`, if it could have come from the env that `schema` describes."""
    given = discrete_schema(dataset)
    same_actions = given.action_space.shape == schema.action_space.shape
    if given.observation_shape != schema.observation_shape or not same_actions:
        raise ValueError(
            f"{type(user).__name__} learns from its env, and this data is from another: to learn "
            f"from the data, use {suitable_agent(given)}"
        )
    return dataset


def has_no_stakes(data: Dataset) -> bool:
    """Whether every reward is the same, and so is what an ending is worth."""
    return not (np.ptp(data.rewards) or (data.rewards[0] and data.terminated.any()))


def require_common_gain(team: Dataset) -> None:
    if has_no_stakes(team) and (paid := team.agent_rewards) is not None and np.ptp(paid, 0).any():
        raise ValueError(
            "the agents' rewards cancel, so as one team they have nothing to gain. If they are "
            "opposed, record them with maximisers=... to name one side"
        )


def _require_zero_sum(roles: Roles, paid: FloatArray | None, terminated: BoolArray) -> None:
    if paid is not None:
        first, second = (
            (paid[:, roles.columns(side)] for side in SIDES)
            if roles.is_game
            else (paid[:, :1], paid[:, 1:])
        )
        # Teams of unequal size may balance in total, or member for member.
        faults = [
            fixed_sum_faults(total(first, axis=1), total(second, axis=1), terminated)
            for total in (np.mean, np.sum)
        ]
        if all(rows.any() for rows in faults):
            row = faults[0].argmax()
            raise ValueError(
                f"agent_rewards, row {row}: {paid[row]} is not zero-sum, nor is the sum fixed. "
                "For a team use TeamLSPI. "
                "To treat the other side as hostile anyway, record with maximisers=... and "
                "replace(agent_rewards=None)"
            )
    if not roles.is_game:
        raise ValueError(
            "every agent in this data maximises: record it with maximisers=..., or use TeamLSPI"
        )

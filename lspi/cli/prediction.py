"""`lspi predict`."""

import math
import warnings
from argparse import Namespace
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, BoolArray
from lspi._utils.seeds import stream
from lspi.agents import Agent
from lspi.data.exchange.to_table import action_columns
from lspi.data.schema import agent_names
from lspi.data.tables.files import Dialect, Wanted
from lspi.data.tables.headings import usual_columns
from lspi.data.tables.observed import read_observations
from lspi.data.tables.sheets import Sheet
from lspi.policies.layers import falls_back
from lspi.values.region import KnownCategories


def _masks(arguments: Namespace, dialect: Dialect) -> BoolArray:
    def named(names: list[str]) -> list[str]:
        return usual_columns("action_masks", names)

    sheet = Sheet(arguments.states, dialect, Wanted(lambda names: bool(named(names)), lambda _: []))
    if not (names := named(sheet.names)):
        raise ValueError(
            f"{arguments.states} has no columns mask_0, mask_1, ... to say which actions are "
            "legal. Add them, or pass --no-masks if every action is"
        )
    return np.column_stack([sheet.flags(part) for name in names for part in sheet.parts(name)])


def _marks(agent: Agent, rows: Array, wanted: bool | None) -> dict[str, list[bool]]:
    if wanted is False or (wanted is None and "region_" not in vars(agent)):
        return {}
    supported = agent.supported(rows)
    if outside := np.count_nonzero(~supported):
        there = "imitates the logger" if falls_back(agent.policy_) else "is only guessing"
        if falls_back(agent.policy_) and isinstance(agent.region_, KnownCategories):
            there += " or, if only a category is new, takes it for a mix of the known ones"
        warnings.warn(
            f"the log had nothing like {outside:,} of these {len(rows):,} rows, so there the agent "
            f"{there}. The column 'supported' marks them",
            stacklevel=1,
        )
    return {"supported": supported.tolist()} if wanted or outside else {}


def predictions(agent: Agent, arguments: Namespace, dialect: Dialect) -> dict[str, list[Any]]:
    schema = agent.policy_.schema
    rows = read_observations(arguments.states, schema.columns, dialect)
    if rows[0:1].size == math.prod(shape := schema.observation_shape or ()):
        rows = rows.reshape(-1, *shape)
    is_masked = schema.has_masks if arguments.masks is None else arguments.masks
    if is_masked and schema.is_continuous:
        raise ValueError("masks are for discrete actions, and these are continuous")
    masks = _masks(arguments, dialect) if is_masked else None
    rng = None if arguments.seed is None else stream(arguments.seed, "player")
    if schema.is_continuous:
        amounts = agent.policy_.choose(rows, None, rng).reshape(len(rows), -1)
        names = agent_names(schema.action_columns or ())
        actions = action_columns(amounts if schema.action_size > 1 else amounts[:, 0], names)
    else:
        player, agents = agent.policy_.player("max", rng), schema.roles.names("max")
        actions = action_columns(player.predict(rows, action_masks=masks)[0], agents)
    columns = {name: cells.to_pylist() for name, cells in actions.items()}
    return columns | _marks(agent, rows, arguments.supported)

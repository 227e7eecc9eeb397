"""Methods that only some agents have. A class takes one by assigning it."""

from itertools import combinations
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, FloatArray, floats
from lspi._utils.blocks import in_blocks
from lspi._utils.docstrings import documented_like
from lspi._utils.seeds import stream
from lspi.agents.base import Agent
from lspi.data.spaces import joint_actions, members
from lspi.policies.fitted import Player
from lspi.policies.q_policy import QPolicy
from lspi.policies.team_selectors import TeamSelector
from lspi.policies.turns import TurnPolicy
from lspi.values.factored import require_listable


def q_values(self: Agent, observations: Any) -> FloatArray:
    """Q, with an axis for each agent's actions, after one for the batch if it is a batch.

    Parameters
    ----------
    observations
        One observation, or a batch of them.
    """
    policy = cast(QPolicy[Any], self.policy_)

    def of_block(batch: Array, _: None) -> FloatArray:
        values = policy.q(batch)
        values = policy.own(values, batch) if isinstance(policy, TurnPolicy) else values
        return values.reshape(len(batch), *policy.schema.action_counts)

    return policy.by_blocks(of_block, observations)


@documented_like(q_values)
def team_q_values(self: Agent, observations: Any, actions: ArrayLike | None = None) -> FloatArray:
    """Q of the given joint actions or, for a small team, of all, with an axis for each agent.

    Parameters
    ----------
    actions
        One joint action for all observations, or one for each.
    """
    q, schema = self._linear.q, self.policy_.schema
    batch, single = schema.observations(observations)
    rows = self.policy_.block_rows
    if schema.takes_turns:
        values = q_values(self, batch)
        if actions is not None:
            moves = np.broadcast_to(floats("actions", actions), len(batch))
            places = schema.action_indices(members("actions", moves, schema.action_space))
            values = values[np.arange(len(batch)), places]
    elif actions is None:
        require_listable(schema.action_space, ": pass the actions to value")
        everything = q.layout.choice_of(joint_actions(schema.action_space))
        values = in_blocks(lambda block: q(block) @ everything.T, batch, rows=rows)
        values = values.reshape(len(batch), *schema.action_counts)
    else:
        joint = np.broadcast_to(floats("actions", actions), (len(batch), len(schema.action_counts)))
        values = in_blocks(
            lambda block, own: np.einsum("nc,nc->n", q(block), q.layout.choice_of(own)),
            batch, members("actions", joint, schema.action_space), rows=rows,
        )  # fmt: skip
    return values[0] if single else values


def player(self: Agent, side: str = "max", *, seed: int | None = None) -> Player:
    """That side's player, whose `act` takes and gives PettingZoo's dicts.

    Parameters
    ----------
    side
        "max" or, in a game, "min".
    seed
        Gives it a generator of its own to draw from.
    """
    return self.policy_.player(side, None if seed is None else stream(seed, "player"))


@documented_like(q_values, player)
def strategy(
    self: Agent, observations: Any, side: str = "max", action_masks: ArrayLike | None = None
) -> FloatArray:
    """The probability of each of that side's actions.

    Parameters
    ----------
    action_masks
        True where an action is legal: that side's, or all agents' side by side.
    """
    return self.policy_.player(side).probabilities(observations, action_masks)


def coordination_graph(self: Agent) -> list[tuple[Any, Any]]:
    """The pairs of agents whose actions share a factor, whether it was given or learned."""
    schema = self.policy_.schema
    scopes = [] if schema.takes_turns else self._linear.selector.layout.scopes
    pairs = sorted({pair for scope in scopes for pair in combinations(sorted(scope), 2)})
    return [(schema.roles.agents[a], schema.roles.agents[b]) for a, b in pairs]


@documented_like(player)
def communication(self: Agent, side: str = "max") -> dict[Any, list[Any]]:
    """Whom each of that side's agents must talk to in order to choose its action."""
    if (schema := self.policy_.schema).takes_turns:
        return {name: [] for name in schema.roles.names(side)}
    return cast(TeamSelector, self._linear.selector).partners(side)

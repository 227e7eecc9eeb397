"""Any policy as one side of a game, and two sides joined into one policy."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.data.positions import Positions
from lspi.data.roles import SIDES, Roles
from lspi.data.schema import Schema
from lspi.policies.adapters import Adapter, PolicyLike, Predicting, adapted, as_policy
from lspi.policies.base import Policy
from lspi.policies.fitted import FittedPolicy, Player, SidePolicy


class _OwnMasks(SidePolicy):
    """A policy that knows no sides, shown only its own side's masks."""

    def __init__(self, policy: Policy, roles: Roles, side: str) -> None:
        self._policy, self._own, self.side = policy, roles.mask_columns(side), side
        self.action_space, self.has_memory = roles.space(side), policy.has_memory

    def begin(self, starting: BoolArray) -> None:
        self._policy.begin(starting)

    def _masks(self, masks: BoolArray | None) -> BoolArray | None:
        return None if masks is None else masks[..., self._own]

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        return self._policy.choose(observations, self._masks(masks), rng)

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        return self._policy.choose_one(observation, self._masks(mask), rng)

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        return self._policy.probabilities(observations, self._masks(masks), rng)


class _OwnObservation(Adapter):
    """Someone else's code in a turn-based game, shown observations as the env gave them."""

    def __init__(self, adapter: Adapter, positions: Positions, agent: int) -> None:
        super().__init__(adapter, replace(adapter.schema, observation_space=None))
        self._positions, self._agent, self.has_memory = positions, agent, adapter.has_memory

    def begin(self, starting: BoolArray) -> None:
        self.policy.begin(starting)

    def ask(self, observations: Any, masks: BoolArray | None) -> Any:
        return self.policy.ask(self._positions.observed(self._agent, observations), masks)


def _mover(player: PolicyLike, schema: Schema, agent: int) -> Policy:
    """What chooses that agent's moves, from rows as a dataset has them."""
    positions = Positions.of(schema.metadata)
    own = Schema(None, None if positions is None else positions.spaces[agent], schema.action_space)
    if isinstance(policy := adapted(player, own), Player):
        if policy.side != (side := SIDES[int(schema.roles.signs[agent] < 0)]):
            raise ValueError(f"this player plays {policy.side!r}, but is needed for {side!r}")
        policy = policy.policy
    if isinstance(policy, FittedPolicy) and not policy.schema.takes_turns:
        policy = Predicting(policy, own)
    if isinstance(policy, Adapter) and positions is not None:
        return _OwnObservation(policy, positions, agent)
    return policy


class TurnMatch(Policy):
    """Asks each side's policy only where it is that side's move."""

    def __init__(self, players: Mapping[str, PolicyLike], schema: Schema) -> None:
        self._roles, self.action_space = schema.roles, schema.action_space
        self._movers = {
            int(agent): _mover(player, schema, agent)
            for side, player in players.items()
            for agent in schema.roles.columns(side)
        }
        self.has_memory = any(policy.has_memory for policy in self._movers.values())

    def begin(self, starting: BoolArray) -> None:
        for policy in self._movers.values():
            policy.begin(starting)

    def _gathered(self, method: str, rows: Array, masks: BoolArray | None, rng: Generator) -> Array:
        movers = self._roles.movers(rows)
        places = [np.flatnonzero(movers == agent) for agent in np.unique(movers)]
        answers = [
            getattr(self._movers[movers[own[0]]], method)(
                rows[own], None if masks is None else masks[own], rng
            )
            for own in places
        ]
        return np.concatenate(answers)[np.argsort(np.concatenate(places))]

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        return self._gathered("choose", observations, masks, rng)

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        policy = self._movers[int(observation[0])]
        return policy.choose(observation[None], None if mask is None else mask[None], rng)[0]

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        return self._gathered("probabilities", observations, masks, rng)


def side_policy(player: PolicyLike, schema: Schema, side: str) -> SidePolicy:
    """From a game agent, one of its players, or any policy over that side's actions."""
    policy = adapted(player, own := schema.side(side))
    if isinstance(policy, FittedPolicy) and policy.schema.is_game:
        policy = policy.player(side)
    if not isinstance(policy, Player):
        return _OwnMasks(policy.suited_to(own), schema.roles, side)
    if policy.side != side:
        raise ValueError(f"this player plays {policy.side!r}, but is needed for {side!r}")
    return policy.suited_to(schema)


def match(players: Mapping[str, PolicyLike], schema: Schema) -> Policy:
    """The policy of all agents, from one for each side."""
    return (TurnMatch if schema.takes_turns else Match)(players, schema)


def whole_policy(policy: PolicyLike, schema: Schema) -> Policy:
    """What acts for every agent, or for the only one."""
    if not schema.takes_turns or isinstance(policy, TurnMatch):
        return as_policy(policy, schema)
    return TurnMatch(dict.fromkeys(SIDES[: 1 + schema.is_game], policy), schema)


class Match(Policy):
    """The joint action of independent sides."""

    def __init__(self, players: Mapping[str, PolicyLike], schema: Schema) -> None:
        self._schema, self.action_space = schema, schema.action_space
        self.sides = {side: side_policy(players[side], schema, side) for side in sorted(players)}
        self.has_memory = any(policy.has_memory for policy in self.sides.values())

    def begin(self, starting: BoolArray) -> None:
        for policy in self.sides.values():
            policy.begin(starting)

    def _joined(self, parts: list[Any], rows: int) -> Array:
        joint = np.empty((rows, len(self._schema.action_counts)), np.result_type(*parts))
        for side, part in zip(self.sides, parts, strict=True):
            joint[:, self._schema.roles.columns(side)] = np.reshape(part, (rows, -1))
        return joint

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        parts = [policy.choose(observations, masks, rng) for policy in self.sides.values()]
        return self._joined(parts, len(parts[0]))

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Array:
        parts = [policy.choose_one(observation, mask, rng) for policy in self.sides.values()]
        return self._joined(parts, 1)[0]

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        first, second = (self.sides[side].probabilities(observations, masks, rng) for side in SIDES)
        return self._schema.roles.by_agent(first[:, :, None] * second[:, None])

"""Any policy as one side of a game, and two sides joined into one policy."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.data.roles import SIDES, Roles
from lspi.data.schema import Schema
from lspi.policies.adapters import PolicyLike, adapted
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
        order = np.concatenate([self._schema.roles.columns(side) for side in SIDES])
        joint = (first[:, :, None] * second[:, None]).reshape(
            -1, *self._schema.action_counts[order]
        )
        return joint.transpose(0, *np.argsort(order) + 1).reshape(len(first), -1)

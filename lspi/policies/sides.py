"""Policies for one side of a multi-agent task, and two of them joined into one."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import Space
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray
from lspi.data.roles import Roles
from lspi.policies.base import Policy, as_policy


class SidePolicy(Policy):
    """Gives one side's actions. It sees every agent's masks, since they shape its strategy."""

    side: str

    @abstractmethod
    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any: ...

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        return self.choose(observation, mask, rng)


class _Plain(SidePolicy):
    """A single-agent policy, shown only its own side's masks."""

    def __init__(self, policy: Policy, roles: Roles, side: str) -> None:
        self._policy, self._own, self.side = policy, roles.mask_columns(side), side

    def _masks(self, masks: BoolArray | None) -> BoolArray | None:
        return None if masks is None else masks[..., self._own]

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        return self._policy.choose(observations, self._masks(masks), rng)

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        return self._policy.choose_one(observation, self._masks(mask), rng)

    def decide(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        return self._policy.decide(observations, self._masks(masks), rng)


def side_policy(
    player: Any, roles: Roles, side: str, observation_space: Space[Any] | None
) -> SidePolicy:
    """From a game agent, one of its players, or any policy over that side's actions."""
    if isinstance(player, Policy) and hasattr(type(player), "player"):
        player = player.player(side)  # type: ignore[attr-defined]
    if not isinstance(player, SidePolicy):
        return _Plain(as_policy(player, observation_space, roles.space(side)), roles, side)
    if player.side != side:
        raise ValueError(f"this player plays {player.side!r}, but is needed for {side!r}")
    return player.suited_to(observation_space)


class Match(Policy):
    """The joint action of independent sides."""

    def __init__(
        self, players: Mapping[str, Any], roles: Roles, observation_space: Space[Any] | None
    ) -> None:
        self._size = len(roles.agents)
        self._sides = [
            (roles.columns(side), side_policy(players[side], roles, side, observation_space))
            for side in sorted(players)
        ]

    def _joined(self, parts: list[Any], rows: int) -> Array:
        joint = np.empty((rows, self._size), np.result_type(*parts))
        for (columns, _), part in zip(self._sides, parts, strict=True):
            joint[:, columns] = np.reshape(part, (rows, len(columns)))
        return joint

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        parts = [policy.choose(observations, masks, rng) for _, policy in self._sides]
        return self._joined(parts, len(parts[0]))

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Array:
        return self._joined([p.choose_one(observation, mask, rng) for _, p in self._sides], 1)[0]

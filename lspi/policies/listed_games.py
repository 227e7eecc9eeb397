"""Games of simultaneous moves whose joint actions, and perhaps states, are few enough to list."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.data.positions import own_columns
from lspi.data.spaces import choices, observation_batch, row_shape
from lspi.features.indicators import Tabular
from lspi.policies.base import draw
from lspi.policies.batches import Checked
from lspi.policies.fitted import Player
from lspi.policies.q_policy import QPolicy
from lspi.policies.selectors import Minimax
from lspi.storage.registry import saved_type


class ListedMinimax(Minimax):
    """`Minimax` between two teams, each of whose joint actions counts as one."""

    def _games(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None
    ) -> tuple[FloatArray, BoolArray | None]:
        roles, known = self.schema.roles, self.allowed(ranks, masks)
        games, known = roles.by_side(values), None if known is None else roles.by_side(known)
        if roles.first_side == "min":
            games, known = -games.swapaxes(1, 2), None if known is None else known.swapaxes(1, 2)
        return np.ascontiguousarray(games), None if known is None or known.all() else known

    def actions(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str, rng: Any
    ) -> IntArray:
        first, sizes = choices(self.schema.roles.space(side))
        picks = draw(self.probabilities(values, ranks, masks, side), rng)
        return np.column_stack(np.unravel_index(picks, sizes)) + first


class _OwnEyes(Player):
    """Also takes what one player observed alone, as an AEC env hands it over."""

    policy: "GamePolicy"

    def checked(self, observations: Any, masks: ArrayLike | None) -> Checked:
        space: Any = self.policy.schema.observation_space
        own = space[int(self._columns[0])]
        is_joined = isinstance(observations, tuple) and not isinstance(own, spaces.Tuple)
        is_rows = np.shape(observations if isinstance(observations, np.ndarray) else ())[-1:] == (
            self.policy.schema.observation_shape
        )
        if not (is_joined or is_rows):
            try:
                seen, single = observation_batch(observations, row_shape(own), own)
            except (ValueError, KeyError, TypeError, IndexError):
                return super().checked(observations, masks)
            if isinstance(own, spaces.Discrete | spaces.MultiDiscrete):
                seen = np.array([spaces.flatten(own, each) for each in seen])
            rows = self.policy.completed(seen.reshape(len(seen), -1), int(self._columns[0]))
            observations = rows[0] if single else rows
        return super().checked(observations, masks)


@saved_type
class GamePolicy(QPolicy[Any]):
    """For a game whose state is all players' observations, joined.

    A player's own observation will do in its place, if that tells which of `states` it is. With no
    `states`, all players must have been seen to observe the same.
    """

    states: Array | None = None

    @classmethod
    def of(cls, policy: QPolicy[Any], states: Array, are_all: bool) -> QPolicy[Any]:
        """`policy` itself where that cannot be done. `are_all` says that `states` lacks none."""
        if policy.schema.observed != "joined" or (columns := own_columns(policy.schema)) is None:
            return policy
        are_same = all(np.array_equal(states[:, own], states[:, columns[0]]) for own in columns)
        tell = are_all and all(len(np.unique(states[:, c], axis=0)) == len(states) for c in columns)
        if not (are_same or tell):
            return policy
        seated = cls(policy.q, policy.selector, policy.seed)
        seated.states = None if are_same else states
        return seated

    @cached_property
    def _finders(self) -> list[Tabular]:
        assert self.states is not None
        return [
            Tabular(self.states[:, own], nearest=True) for own in own_columns(self.schema) or ()
        ]

    def completed(self, seen: Array, agent: int) -> Array:
        if self.states is None:
            return np.tile(seen, len(self.schema.roles.agents))
        return self.states[self._finders[agent].active(seen).columns[:, 0]]

    def player(self, side: str = "max", rng: Generator | None = None) -> Player:
        return _OwnEyes(self, side, rng)

    def to_saved(self) -> dict[str, Any]:
        return super().to_saved() | {"states": self.states}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        policy = super().from_saved(saved)
        if (states := saved["states"]) is not None:
            policy.states = observation_batch(states, policy.schema.observation_shape or (), None)[
                0
            ]
        return policy

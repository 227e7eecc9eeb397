"""Agents' own observations, and the rows in which a dataset of several agents holds them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi.data.schema import Schema
from lspi.data.spaces import as_batch, is_structured, row_shape


def blank(space: Any) -> Any:
    """What an absent agent observes, or does."""
    if isinstance(space, spaces.Dict):
        return {key: blank(part) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(blank, space))
    return getattr(space, "start", np.zeros(space.shape, space.dtype))


def own_columns(schema: Schema) -> list[IntArray] | None:
    """For each agent that acts at once with others, the part of a row that it observed itself."""
    space = schema.observation_space
    if schema.observed == "joined" and isinstance(space, spaces.Tuple):
        ends = np.cumsum([spaces.flatdim(part) for part in space])
        return np.split(np.arange(ends[-1]), ends[:-1])
    stated = schema.metadata.get("own_columns")
    return None if stated is None else [np.array(each, np.int64) for each in stated]


def pieced_together(schema: Schema, observations: Mapping[Any, Any]) -> Array | None:
    """The state, if the agents between them observe all of it."""
    columns, shape = own_columns(schema), schema.observation_shape or ()
    if columns is None or len(set(places := np.concatenate(columns))) < math.prod(shape):
        return None
    if any(isinstance(each, dict | tuple) for each in observations.values()):
        return None
    state = np.empty(math.prod(shape))
    state[places] = np.concatenate([np.ravel(observations[a]) for a in schema.roles.agents])
    return state.reshape(shape)


@dataclass(eq=False)
class Positions:
    """A row of a turn-based game is the mover's number, then its own observation, flattened.

    Zeros fill the rows of an agent whose observation is shorter than another's.
    """

    spaces: list[Space[Any]]

    @classmethod
    def of(cls, metadata: Mapping[str, Any]) -> Self | None:
        """None if the data was not recorded from an env."""
        stated = metadata.get("agent_spaces")
        return None if stated is None else cls(stated)

    @cached_property
    def widths(self) -> list[int]:
        return [math.prod(row_shape(space)) for space in self.spaces]

    @cached_property
    def _dtype(self) -> Any:
        flat = (spaces.flatten_space(s) if is_structured(s) else s for s in self.spaces)
        numbers = np.min_scalar_type(-len(self.spaces))
        return np.result_type(numbers, *(space.dtype for space in flat))

    def row(self, agent: int, observation: Any) -> Array:
        space, row = self.spaces[agent], np.zeros(1 + max(self.widths), self._dtype)
        own: Any = spaces.flatten(space, observation) if is_structured(space) else observation
        if np.size(own) != self.widths[agent]:
            raise ValueError(
                f"an observation has {np.size(own)} numbers, but the env's space for it is {space}"
            )
        row[0], row[1 : 1 + self.widths[agent]] = agent, np.ravel(own)
        return row

    def observed(self, agent: int, rows: Array) -> Any:
        """That agent's rows as a batch of its own observations."""
        space, own = self.spaces[agent], rows[:, 1 : 1 + self.widths[agent]]
        if is_structured(space):
            return as_batch(space, own)
        return own.reshape(len(rows), *row_shape(space)).astype(space.dtype)

    @cached_property
    def _mask_places(self) -> list[slice | None]:
        places: list[slice | None] = []
        for space in self.spaces:
            parts = dict(space.items()) if isinstance(space, spaces.Dict) else {}
            ends = 1 + np.cumsum([spaces.flatdim(part) for part in parts.values()])
            found = dict(zip(parts, map(slice, [1, *ends], ends), strict=False))
            is_flags = isinstance(parts.get("action_mask"), spaces.Box | spaces.MultiBinary)
            places.append(found["action_mask"] if is_flags else None)
        return places

    def masks(self, rows: Array, actions: int) -> BoolArray | None:
        """The masks that lie inside the observations, if any do. A finished game's allow all."""
        if not any(self._mask_places):
            return None
        masks = np.zeros((len(rows), actions), np.bool_)
        for agent, place in enumerate(self._mask_places):
            if place is not None:
                own = rows[:, 0] == agent
                masks[own, : place.stop - place.start] = rows[own, place]
        return masks | ~masks.any(axis=1, keepdims=True)

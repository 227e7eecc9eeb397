"""Who acts in a multi-agent task, and for which side."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, refuse_rows
from lspi._utils.checks import check_choice
from lspi.data.spaces import choices, joint_masks

SIDES = ("max", "min")


def other_side(side: str) -> str:
    return SIDES[check_choice("side", side, SIDES) == "max"]


def fixed_sum_faults(first: Array, second: Array, terminated: BoolArray) -> BoolArray:
    """The rows in which two sides share out no fixed sum, at each step or as a last prize."""
    totals, size = first + second, max(abs(first).max(), abs(second).max())
    usual = np.full(len(totals), totals[0])
    if terminated.any() and not (first[~terminated].any() or second[~terminated].any()):
        usual = np.where(terminated, totals[terminated][0], 0.0)
    return abs(totals - usual) > 1e-5 * size


def checked_maximisers(maximisers: str | Sequence[Any], agents: Sequence[Any]) -> list[Any]:
    chosen = [maximisers] if isinstance(maximisers, str) else list(maximisers)
    if not chosen or any(name not in agents for name in chosen):
        raise ValueError(f"maximisers must be one or more of {list(agents)}, not {maximisers!r}")
    return [name for name in agents if name in chosen]


@dataclass(frozen=True, eq=False)
class Roles:
    """Joint actions have a column for each agent. Their masks lie side by side in that order.

    Agents that take `turns` share one action column and one mask instead, and an observation's
    first number says whose move it is.
    """

    agents: list[Any]
    maximisers: list[Any]
    action_space: Space[Any]
    turns: bool = False

    @classmethod
    def of(cls, metadata: Mapping[str, Any], action_space: Space[Any], opposed: bool) -> Self:
        """Unnamed agents are numbered. Unless told, all maximise, or if `opposed` the first."""
        columns = len(choices(action_space)[1])
        if turns := bool(metadata.get("turns")):
            if action_space.shape:
                raise ValueError("agents that take turns share one column of actions")
            columns = len(metadata.get("agents") or range(2))
        agents = list(metadata.get("agents") or range(columns))
        if len(agents) != columns:
            raise ValueError(f"metadata names {len(agents)} agents, for {columns} action columns")
        if not all(isinstance(name, Hashable) for name in agents) or len(set(agents)) < columns:
            raise ValueError(f"metadata must give each agent a name of its own, not {agents}")
        if opposed and columns > 2 and not metadata.get("maximisers"):
            raise ValueError(
                "say which agents maximise: pass maximisers, or set it in the metadata"
            )
        maximisers = metadata.get("maximisers") or (agents[:1] if opposed else agents)
        return cls(agents, checked_maximisers(maximisers, agents), action_space, turns)

    @property
    def is_game(self) -> bool:
        return len(self.maximisers) < len(self.agents)

    @cached_property
    def _columns(self) -> dict[str, tuple[IntArray, IntArray]]:
        chosen = set(self.maximisers)
        maximises = np.array([agent in chosen for agent in self.agents])
        sizes = choices(self.action_space)[1]
        return {
            side: (np.flatnonzero(own), np.flatnonzero(np.repeat(self.turns or own, sizes)))
            for side, own in zip(SIDES, (maximises, ~maximises), strict=True)
        }

    @cached_property
    def first_side(self) -> str:
        """The side of the first agent."""
        return SIDES[self.agents[0] not in self.maximisers]

    @cached_property
    def signs(self) -> FloatArray:
        """For each agent, 1 if it maximises and -1 if it minimises."""
        return np.array([1.0 if agent in self.maximisers else -1.0 for agent in self.agents])

    def movers(self, observations: Array) -> IntArray:
        """Whose turn it is in each observation of a batch, by the agent's number."""
        numbers = observations.reshape(len(observations), -1)[:, 0]
        wrong = (numbers < 0) | (numbers >= len(self.agents)) | (numbers % 1 != 0)
        fault = f"does not begin with the mover's number, from 0 to {len(self.agents) - 1}"
        refuse_rows("observation", wrong, numbers, fault)
        return numbers.astype(np.int64)

    def columns(self, side: str) -> IntArray:
        columns = self._columns[check_choice("side", side, SIDES)][0]
        if not len(columns):
            raise ValueError("all agents are on one team here: there is no 'min' side")
        return columns

    def mask_columns(self, side: str) -> IntArray:
        return self._columns[side][1]

    @cached_property
    def _axes(self) -> list[IntArray]:
        """The action columns that make each axis of a table: each side's, if they move at once."""
        if self.is_game and not self.turns:
            return [self.columns(side) for side in SIDES]
        return [np.arange(len(choices(self.action_space)[1]))]

    @cached_property
    def table_shape(self) -> tuple[int, ...]:
        """Of one state's cells, when each side's joint actions are listed."""
        return tuple(math.prod(choices(self.action_space)[1][own].tolist()) for own in self._axes)

    def table_cells(self, actions: Array) -> IntArray:
        """Each row's cell, counted in row-major order."""
        (first, sizes), order = choices(self.action_space), np.concatenate(self._axes)
        counted = actions.reshape(len(actions), -1) - first
        return np.ravel_multi_index(tuple(counted.T[order]), sizes[order])

    def table_masks(self, masks: BoolArray) -> BoolArray:
        """From the agents' masks to one for each axis of the table, both side by side."""
        sizes = choices(self.action_space)[1]
        parts = np.split(masks, sizes.cumsum()[:-1], axis=1)
        return np.hstack(
            [joint_masks(np.hstack([parts[a] for a in own]), sizes[own]) for own in self._axes]
        )

    def agent_masks(self, masks: BoolArray) -> BoolArray:
        """The inverse of `table_masks`."""
        sizes, found = choices(self.action_space)[1], {}
        parts = np.split(masks, self.table_shape[:-1], axis=1)
        for own, part in zip(self._axes, parts, strict=True):
            for place, agent in enumerate(own):
                others = tuple(1 + axis for axis in range(len(own)) if axis != place)
                found[agent] = part.reshape(-1, *sizes[own]).any(axis=others)
        return np.hstack([found[agent] for agent in sorted(found)])

    def by_side(self, values: Array) -> Array:
        """From a column for each joint action to each row's table."""
        values = values.reshape(len(values), *choices(self.action_space)[1])
        return values.transpose(0, *np.concatenate(self._axes) + 1).reshape(-1, *self.table_shape)

    def by_agent(self, tables: Array) -> Array:
        """The inverse of `by_side`."""
        order = np.concatenate(self._axes)
        tables = tables.reshape(len(tables), *choices(self.action_space)[1][order])
        return tables.transpose(0, *np.argsort(order) + 1).reshape(len(tables), -1)

    def names(self, side: str) -> list[Any]:
        return [self.agents[column] for column in self.columns(side)]

    def space(self, side: str) -> Space[Any]:
        """That side's actions: Discrete for a lone player, MultiDiscrete for a team."""
        if self.turns:
            return self.action_space
        first, sizes = (values[self.columns(side)] for values in choices(self.action_space))
        if len(sizes) == 1:
            return spaces.Discrete(sizes[0], start=first[0])
        return spaces.MultiDiscrete(sizes, start=first)

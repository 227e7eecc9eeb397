"""What each observation column and each action is."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, IntArray, flags, refuse_rows
from lspi._utils.checks import check_number
from lspi.data.roles import Roles
from lspi.data.spaces import all_can_act, choices, joint_masks, members, observation_batch
from lspi.storage.registry import saved_type

AGENT_KEYS = ("agents", "maximisers")
LAYOUT_KEYS = (*AGENT_KEYS, "action_names", "observation_columns")
"""The keys of `metadata` without which the arrays would mean something else."""


class Column(NamedTuple):
    """One observed column of a table."""

    name: str
    kind: str = "number"


@saved_type
@dataclass(eq=False)
class Schema:
    """The layout of a task's observations and actions, and who acts for which side.

    A dataset has one, and every policy fitted on it keeps that. It checks what users pass in, and
    is the only reader of the keys of `metadata` that describe columns, actions and agents.
    """

    observation_shape: tuple[int, ...] | None
    """Of one stored row. None where only the spaces are known."""
    observation_space: Space[Any] | None
    action_space: Space[Any]
    metadata: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def columns(self) -> list[Column] | None:
        """None if the observations did not come from named columns."""
        names = self.metadata.get("observation_columns")
        return [Column(name) for name in names] if names else None

    @cached_property
    def first_actions(self) -> IntArray:
        """The lowest action of each action column."""
        return choices(self.action_space)[0]

    @cached_property
    def action_counts(self) -> IntArray:
        return choices(self.action_space)[1]

    @cached_property
    def joint_count(self) -> int:
        """The number of actions, or of joint actions if there are several agents."""
        return math.prod(self.action_counts.tolist())

    @cached_property
    def is_offset(self) -> bool:
        return any(self.first_actions.tolist())

    @cached_property
    def action_names(self) -> list[list[Any] | None] | None:
        """For each action column, what the data called its actions."""
        return self.metadata.get("action_names") or None

    @cached_property
    def roles(self) -> Roles:
        return Roles.of(self.metadata, self.action_space, opposed=False)

    @property
    def observed(self) -> str:
        """What each of several agents sees: the "shared" state, a part of the "joined"
        observation, or something other than the "state" that was recorded."""
        return self.metadata.get("observed", "shared")

    @property
    def stated_agents(self) -> list[Any] | None:
        return self.metadata.get("agents") or None

    @property
    def stated_maximisers(self) -> list[Any] | None:
        return self.metadata.get("maximisers") or None

    @property
    def is_game(self) -> bool:
        """Whether the data says that some of its agents oppose the others."""
        return self.stated_maximisers is not None and self.roles.is_game

    def opposed(self) -> Self:
        """As a game, in which the first of two agents maximises unless the data says who does."""
        if self.stated_maximisers:
            return self
        roles = Roles.of(self.metadata, self.action_space, opposed=True)
        return replace(self, metadata=self.metadata | {"maximisers": roles.maximisers})

    def side(self, side: str) -> Self:
        """The same observations, with only that side's actions."""
        names = self.action_names and [self.action_names[c] for c in self.roles.columns(side)]
        own = {"agents": None, "maximisers": None, "action_names": names}
        return replace(self, action_space=self.roles.space(side), metadata=self.metadata | own)

    def discount(self, gamma: float | None) -> float:
        """`gamma` or, if that is None, the data's own."""
        if (gamma := self.metadata.get("gamma") if gamma is None else gamma) is None:
            raise ValueError("the dataset states no discount factor: pass gamma")
        return check_number("gamma", gamma, 0, 1)

    @cached_property
    def _labels(self) -> range:
        space = self.observation_space
        is_label = isinstance(space, spaces.Discrete)
        return range(space.start, space.start + space.n) if is_label else range(0)  # type: ignore[union-attr]

    def observations(self, values: Any) -> tuple[Array, bool]:
        """A checked batch, and whether `values` was a single observation."""
        space = self.observation_space
        if type(values) in (int, np.int64) and int(values) in self._labels:
            return np.array([values]), True
        assert self.observation_shape is not None
        batch, single = observation_batch(values, self.observation_shape, space)
        if not len(batch):
            raise ValueError("observation is an empty batch")
        if isinstance(space, spaces.Discrete):
            batch = members("observation", batch, space)
        return batch, single

    @cached_property
    def _mask_shape(self) -> tuple[int]:
        return (sum(self.action_counts.tolist()),)

    def masks(self, values: Any, rows: int) -> BoolArray | None:
        """Checked masks for a batch, from one for all rows or one for each."""
        if values is None:
            return None
        alone = rows == len(self.action_counts) == 1 and type(values) is np.ndarray
        if alone and values.shape == self._mask_shape and {1} <= set(values.tolist()) <= {0, 1}:
            return values.astype(np.bool_)[None]
        masks, (width,) = flags("action_masks", values), self._mask_shape
        if masks.shape not in ((width,), (rows, width)):
            raise ValueError(f"action_masks has shape {masks.shape}; expected {(rows, width)}")
        masks = masks if masks.ndim == 2 else np.tile(masks, (rows, 1))
        stuck = ~all_can_act(masks, self.action_counts)
        refuse_rows("action_masks", stuck, masks, "allows no action")
        return masks

    def joint_masks(self, masks: BoolArray | None) -> BoolArray | None:
        """From the agents' masks side by side to a column for each joint action."""
        if masks is None or len(self.action_counts) == 1:
            return masks
        return joint_masks(masks, self.action_counts)

    def action_indices(self, actions: Array) -> IntArray:
        """Each row's action counted from 0. Joint actions are counted in row-major order."""
        if actions.ndim == 1:
            return actions - self.first_actions[0]
        return np.ravel_multi_index(tuple((actions - self.first_actions).T), self.action_counts)

    def actions_at(self, indices: IntArray) -> IntArray:
        """The inverse of `action_indices`."""
        if self.action_space.shape:
            indices = np.column_stack(np.unravel_index(indices, self.action_counts))
        return indices + self.first_actions if self.is_offset else indices

    def named(self, actions: Any, columns: Sequence[int] | Array = (0,)) -> Any:
        """Those columns' actions as the data wrote them."""
        if not (names := self.action_names):
            return actions
        rows = np.reshape(actions, (-1, len(columns)))
        named = np.empty(rows.shape, object)
        for place, column in enumerate(columns):
            own = names[column]
            named[:, place] = np.array(own, object)[rows[:, place]] if own else rows[:, place]
        return named.reshape(np.shape(actions))[()]

    def coded(self, actions: Array) -> Array:
        """The inverse of `named`, for the answers of a user's policy. Codes stay as they are."""
        if not self.action_names or actions.dtype.kind not in "OU":
            return actions
        columns = actions.reshape(len(actions), -1).T.tolist()
        for names, column in zip(self.action_names, columns, strict=True):
            places = {name: place for place, name in enumerate(names or ())}
            if unknown := {a for a in column if isinstance(a, str) and a not in places}:
                raise ValueError(f"the policy chose {min(unknown)!r}; the actions are {names}")
            column[:] = [places.get(action, action) for action in column]
        return np.array(columns).T.reshape(actions.shape)

    def reader_of(self, other: "Schema") -> Callable[[Array], Array] | None:
        """The function from `other`'s rows of observations to this one's. None if they agree."""
        if self.columns is None or other.columns in (None, self.columns):
            return None
        assert other.columns is not None
        if missing := [column.name for column in self.columns if column not in other.columns]:
            raise ValueError(f"the policy needs the columns {missing}, which the data lacks")
        order = [other.columns.index(column) for column in self.columns]
        return lambda rows: rows.reshape(len(rows), -1)[:, order]

    def action_places(self, other: "Schema") -> IntArray | None:
        """Each of one agent's actions' index in `other`, or -1. None if the two agree."""
        if self.action_space.shape != other.action_space.shape:
            raise ValueError(
                f"the policy's actions are {self.action_space}, but {other.action_space} are needed"
            )
        if self.action_space.shape or not isinstance(other.action_space, spaces.Discrete):
            return None
        by_name = bool(self.action_names and other.action_names)
        own, theirs = (
            (each.named(codes) if by_name else codes).tolist()
            for each in (self, other)
            for codes in [each.actions_at(np.arange(each.joint_count))]
        )
        places = {label: place for place, label in enumerate(theirs)}
        return None if own == theirs else np.array([places.get(label, -1) for label in own])

"""What each observation column and each action is."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, IntArray, flags, refuse_rows
from lspi._utils.checks import check_choice, check_number
from lspi._utils.text import counted, printable, some
from lspi.data.action_boxes import ACTION_KINDS, FEW_ACTIONS, MOST_ACTION_COLUMNS, Levels
from lspi.data.action_codes import ActionNames, is_text, places_among
from lspi.data.encoding import Column, laid_out, translator
from lspi.data.named_inputs import as_table, read_table
from lspi.data.names import column_key, plain
from lspi.data.roles import Roles
from lspi.data.spaces import (
    all_can_act,
    choices,
    flat_order,
    is_discrete,
    is_structured,
    joint_masks,
    members,
    observation_batch,
)
from lspi.storage.registry import saved_type

AGENT_KEYS = ("agents", "maximisers", "turns")
COLUMN_KEYS = ("observation_columns", "observation_encoding")
ACTION_KEYS = ("action_names", "action_levels", "action_columns", "action_kind")
"""The keys of `metadata` without which the arrays would mean something else."""
TABLE_KEY = "table_arguments"
_MOST_NAMED = 6


def described(
    columns: Sequence[Column] | None = None,
    action_names: ActionNames | None = None,
    agents: Sequence[Any] | None = None,
    maximisers: Sequence[Any] | None = None,
) -> dict[str, Any]:
    """The entries of `metadata` that state those things."""
    entries = {
        "observation_columns": [plain(column.name) for column in columns or ()],
        "observation_encoding": columns,
        "action_names": any(action_names or ()) and action_names,
        "agents": agents,
        "maximisers": maximisers,
    }
    return {key: list(value) for key, value in entries.items() if value}


def stated_action_names(metadata: Mapping[str, Any]) -> ActionNames | None:
    return metadata.get("action_names") or None


def agent_names(columns: Sequence[str]) -> list[str]:
    """Of the agents whose actions a table's columns hold."""
    return [re.sub(r"^actions?_", "", plain(name)) for name in columns]


@saved_type
@dataclass(eq=False, repr=False)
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
    has_masks: bool = False
    """Whether the data says which actions were legal."""

    def __repr__(self) -> str:
        return f"Schema({self.summary})"

    @property
    def summary(self) -> str:
        """What is observed and what is chosen, in a few words."""

        def few(names: Sequence[Any]) -> str:
            return some([printable(str(name)) for name in names], _MOST_NAMED)

        if self.columns:
            seen = few([column.name for column in self.columns])
        elif self._labels:
            seen = f"one of {len(self._labels):,} states"
        else:
            shape = self.observation_shape
            seen = "anything" if shape is None else counted(math.prod(shape), "number")
        if agents := self.stated_agents:
            chosen = f"agents {few(agents)}"
        elif self.action_columns:
            chosen = f"chooses {few(self.action_columns)}"
        elif self.action_names and self.action_size == 1:
            chosen = f"actions {few(self.action_labels[0])}"
        elif isinstance(self.action_space, spaces.Discrete):
            chosen = counted(self.joint_count, "action")
        else:
            chosen = counted(self.action_size, "continuous " * self.is_continuous + "action column")
        return f"observes {seen}; {chosen}"

    @cached_property
    def columns(self) -> list[Column] | None:
        """None if the observations did not come from named columns."""
        names = self.metadata.get("observation_columns")
        columns = self.metadata.get("observation_encoding") or laid_out(map(Column, names or ()))
        shape = self.observation_shape
        fits = columns and (shape is None or columns[-1].positions.stop == math.prod(shape))
        return list(columns) if fits else None  # They may have been replaced since.

    @staticmethod
    def space_of(columns: Sequence[Column]) -> Space[Any] | None:
        """A lone category is a state's label. The last label stands for any unknown one."""
        return spaces.Discrete(len(columns[0].categories) + 1) if columns[0].indexed else None

    @property
    def table_arguments(self) -> dict[str, Any]:
        """What `Dataset.from_table` was told about the columns, if the data came from a table."""
        return self.metadata.get(TABLE_KEY, {})

    @cached_property
    def is_continuous(self) -> bool:
        """Whether the actions lie in a `Box`."""
        return isinstance(self.action_space, spaces.Box)

    @cached_property
    def action_size(self) -> int:
        """The number of action columns."""
        return math.prod(self.action_space.shape or ())

    @cached_property
    def is_one_agent(self) -> bool:
        """Several columns are one agent's action, unless they are many or agents are named."""
        if not isinstance(self.action_space, spaces.MultiDiscrete):
            return not (self.takes_turns or (self.is_continuous and self.stated_agents))
        is_few = self.action_size <= MOST_ACTION_COLUMNS or self.action_columns is not None
        return is_few and not (self.stated_agents or self.stated_maximisers)

    @property
    def action_columns(self) -> list[str] | None:
        """The table's columns that hold one agent's action, if it is continuous or has several."""
        names = self.metadata.get("action_columns") or ()
        return list(names) if len(names) == self.action_size else None

    @cached_property
    def action_levels(self) -> Levels | None:
        """For each column of a box, the only values that it takes. None if all take any."""
        levels = self.metadata.get("action_levels") or ()
        return list(levels) if self.is_continuous and len(levels) == self.action_size else None

    @property
    def stated_action_kind(self) -> str | None:
        kind = self.metadata.get("action_kind")
        return kind and check_choice("metadata['action_kind']", kind, ACTION_KINDS)

    @cached_property
    def action_kind(self) -> str:
        """One of "continuous", "ordered" and "unordered". Many numbers are taken as ordered."""
        if self.is_continuous or self.stated_action_kind == "continuous":
            return "continuous" if self.is_continuous else "ordered"
        if self.stated_action_kind or not (is_discrete(self.action_space) and self.is_one_agent):
            return self.stated_action_kind or "unordered"
        are_numbers = not any(map(is_text, self.action_names or ()))
        is_long = self.action_counts.max() > FEW_ACTIONS
        return "ordered" if are_numbers and is_long else "unordered"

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
    def action_names(self) -> ActionNames | None:
        """For each action column, what the data called its actions."""
        return stated_action_names(self.metadata)

    @cached_property
    def action_labels(self) -> list[Sequence[Any]]:
        """For each action column, every action as the data writes it, named or not."""
        names = self.action_names or [None] * len(self.action_counts)
        limits = zip(names, self.first_actions.tolist(), self.action_counts.tolist(), strict=True)
        return [own or range(first, first + count) for own, first, count in limits]

    @cached_property
    def roles(self) -> Roles:
        return Roles.of(self.metadata | self._agents, self.action_space, opposed=False)

    @property
    def _agents(self) -> dict[str, Any]:
        """A team's or a game's agent takes one agent's columns for several agents'."""
        return described(agents=self.stated_agents or agent_names(self.action_columns or ()))

    @property
    def observed(self) -> str:
        """What each of several agents sees: the "shared" state, a part of the "joined"
        observation, or something other than the "state" that was recorded."""
        return self.metadata.get("observed", "shared")

    @property
    def takes_turns(self) -> bool:
        """Whether each row is one agent's move. `roles.movers` then tells whose."""
        return bool(self.metadata.get("turns"))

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
        roles = Roles.of(metadata := self.metadata | self._agents, self.action_space, opposed=True)
        return replace(self, metadata=metadata | {"maximisers": roles.maximisers})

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
        """A checked batch, and whether `values` was a single observation.

        Frames, dicts and files are read by their columns' names. An array is taken as encoded
        already, unless it holds text or has just one cell for each of the table's columns.
        """
        space, shape = self.observation_space, self.observation_shape
        if type(values) in (int, np.int64) and int(values) in self._labels:
            return np.array([values]), True
        assert shape is not None
        is_array = type(values) is np.ndarray and values.dtype.kind in "biuf"
        if not (is_array and self._is_plain):
            table = as_table(values, self.columns, space, self._is_plain)
            if table is not None:
                return read_table(table, self.columns, shape)
        batch, single = observation_batch(values, shape, space)
        if self._ignored:
            batch = np.where(np.isin(np.arange(batch[:1].size), self._ignored), 0, batch)
        if not len(batch):
            raise ValueError("observation is an empty batch")
        if isinstance(space, spaces.Discrete):
            batch = members("observation", batch, space)
        return batch, single

    @cached_property
    def _is_plain(self) -> bool:
        return all(column.is_plain for column in self.columns or ())

    @cached_property
    def _ignored(self) -> list[int]:
        return [column.start for column in self.columns or () if column.ignored]

    @cached_property
    def _mask_shape(self) -> tuple[int]:
        return (sum(self.action_counts.tolist()),)

    def masks(self, values: Any, rows: int) -> BoolArray | None:
        """Checked masks for a batch, from one for all rows or one for each."""
        if values is None:
            return None
        if self.is_continuous:
            raise ValueError("action_masks are for discrete actions, and these are continuous")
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
        if len(columns) == 1:
            return self._name_tables[columns[0]][actions] if names[columns[0]] else actions
        rows = np.reshape(actions, (-1, len(columns)))
        named = np.empty(rows.shape, object)
        for place, column in enumerate(columns):
            named[:, place] = self.named(rows[:, place], [column])
        has_text = any(is_text(names[column]) for column in columns)
        return (named if has_text else np.array(named.tolist())).reshape(np.shape(actions))

    @cached_property
    def _name_tables(self) -> list[Array]:
        names = self.action_names or ()
        return [np.array(own or (), object if is_text(own) else None) for own in names]

    def coded(self, actions: Array) -> Array:
        """The inverse of `named`, for the answers of a user's policy.

        Where the names are text, a number is taken for an action's place among them.
        """
        names = self.action_names
        if not names or (actions.dtype.kind not in "OU" and all(map(is_text, filter(None, names)))):
            return actions
        columns = actions.reshape(len(actions), -1).T.tolist()
        for own, first, column in zip(self.action_labels, self.first_actions, columns, strict=True):
            chosen = [each for each in set(column) if isinstance(each, str) or not is_text(own)]
            codes = dict(zip(chosen, places_among(chosen, own) + first, strict=True))
            for action in chosen:
                if codes[action] < first:
                    raise ValueError(
                        f"the policy chose {action!r}, but the actions are {list(own)}: if the "
                        "table lacks some, list them all in its action_names"
                    )
            column[:] = [codes.get(each, each) for each in column]
        return np.array(columns).T.reshape(actions.shape)

    def reader_of(self, other: "Schema") -> Callable[[Array], Array] | None:
        """The function from `other`'s rows of observations to this one's. None if they agree."""
        own, theirs = self.columns, other.columns
        if own is None or theirs is None:
            return self._reordering(other.observation_space)
        same_names = [column_key(c.name) for c in own] == [column_key(c.name) for c in theirs]
        if own == theirs or (same_names and self._is_plain and other._is_plain):
            return None
        translate, shape = translator(own, theirs), self.observation_shape or ()
        return lambda rows: translate(rows.reshape(len(rows), -1)).reshape(-1, *shape)

    def _reordering(self, space: Space[Any] | None) -> Callable[[Array], Array] | None:
        if not is_structured(space) or space != self.observation_space:
            return None
        if np.all(np.diff(order := flat_order(space, self.observation_space)) > 0):
            return None
        return lambda rows: rows[:, order] if isinstance(rows, np.ndarray) else rows

    def action_places(self, other: "Schema") -> IntArray | None:
        """Each of one agent's actions' index in `other`, or -1. None if the two agree."""
        kinds = [(each.action_space.shape, each.is_continuous) for each in (self, other)]
        if kinds[0] != kinds[1]:
            raise ValueError(
                f"the policy's actions are {self.action_space}, but {other.action_space} are needed"
            )
        if self.action_space.shape or not isinstance(other.action_space, spaces.Discrete):
            return None
        places = self.places_in(other, 0)
        return None if np.array_equal(places, np.arange(other.joint_count)) else places

    def places_in(self, other: "Schema", column: int) -> IntArray:
        """Where each action of that column is among `other`'s, or -1.

        Text meets actions that have no names, such as an env's, by its place.
        """
        both = self.action_labels[column], other.action_labels[column]
        by_place = any(isinstance(labels, range) for labels in both)
        own, theirs = (range(len(each)) if by_place and is_text(each) else each for each in both)
        return places_among(own, theirs)

"""A batch of transitions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from gymnasium import Space, spaces
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.checks import check_number
from lspi._utils.text import counted
from lspi.data.action_boxes import require_within, unbounded
from lspi.data.columns import OPTIONAL, REQUIRED, checked_columns, in_order_of
from lspi.data.encoding import Column, laid_out
from lspi.data.exchange import d4rl, minari, sb3
from lspi.data.folders import chunk_paths, joined_chunks
from lspi.data.joining import joined_fields
from lspi.data.mirror import Mirror, with_images
from lspi.data.reading import Reading
from lspi.data.schema import (
    ACTION_KEYS,
    AGENT_KEYS,
    COLUMN_KEYS,
    Schema,
    described,
    stated_action_names,
)
from lspi.data.spaces import rows_differ
from lspi.storage import archive
from lspi.storage.registry import saved_type

_ONE_ACTION: Space[Any] = spaces.Discrete(1)
_ACTION_VALUE_KEYS = ("action_names", "action_levels")

Rows: TypeAlias = ArrayLike | Sequence[Any] | Mapping[str, Any]
"""An array or, for a Dict or Tuple space, a list of its values or a vector env's batch."""
Names: TypeAlias = str | Sequence[str] | None


@saved_type
class Dataset:
    """Transitions in arrays, one row each, checked once and then read-only.

    Parameters
    ----------
    observations
        What was seen before each action. A data frame's column names are kept for `predict`.
    actions
        The action taken, in one column or in several. Several agents have a column each.
    rewards
        What each action earned. In a game it is what the maximising side earned.
    next_observations
        What was seen after each action.
    terminated
        True at a true ending, after which nothing more is earned.
    truncated
        True where an episode was cut short, say by a time limit.
    action_space
        The Gymnasium space of the actions. Without it, they are the values present, which may be
        numbers or text. Many different fractions are continuous, in the `Box` that they span. See
        docs/data.md for how they are stored.
    observation_space
        The Gymnasium space of the observations. Dict and Tuple observations need it.
    action_masks
        A column for each action, true where that action was legal.
    next_action_masks
        The same for the next observation.
    weights
        How much each row counts. None may be negative.
    action_probabilities
        The probability with which whatever made the log took each row's action, or its density.
    episode_ids
        A whole number for each row's episode. Without them, an episode ends at either flag, and
        wherever the next row does not start from this row's next observation.
    states
        The simulator's state before each step.
    agent_rewards
        What each of several agents was paid, in a column each.
    local_rewards
        Each agent's own part of a team's reward, in a column each.
    metadata
        Facts about the data, such as `gamma` and `env_id`, and any keys of your own.
    copy
        Pass False to share the arrays, if you will leave them alone.
    """

    observations: Array
    actions: Array
    rewards: FloatArray
    next_observations: Array
    terminated: BoolArray
    truncated: BoolArray
    action_masks: BoolArray | None
    next_action_masks: BoolArray | None
    weights: FloatArray | None
    action_probabilities: FloatArray | None
    episode_ids: IntArray | None
    states: Array | None
    agent_rewards: FloatArray | None
    local_rewards: FloatArray | None
    action_space: Space[Any]
    observation_space: Space[Any] | None
    metadata: dict[str, Any]
    _action_space_given: bool
    _found_episodes: IntArray | None = None

    def __init__(
        self,
        observations: Rows,
        actions: Rows,
        rewards: ArrayLike,
        next_observations: Rows,
        terminated: ArrayLike,
        truncated: ArrayLike | None = None,
        *,
        action_space: Space[Any] | None = None,
        observation_space: Space[Any] | None = None,
        action_masks: ArrayLike | None = None,
        next_action_masks: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        action_probabilities: ArrayLike | None = None,
        episode_ids: ArrayLike | None = None,
        states: ArrayLike | None = None,
        agent_rewards: ArrayLike | None = None,
        local_rewards: ArrayLike | None = None,
        metadata: Mapping[str, Any] | None = None,
        copy: bool = True,
    ) -> None:
        arguments = locals()
        given = {name: arguments[name] for name in REQUIRED + OPTIONAL}
        metadata = dict(metadata or {})
        names = [name for name in getattr(observations, "columns", ()) if isinstance(name, str)]
        if names and observation_space is None:
            metadata |= described(laid_out(map(Column, names)))
            given["next_observations"] = in_order_of(names, next_observations)
        columns, space, action_names, levels = checked_columns(
            given, observation_space, action_space, stated_action_names(metadata)
        )
        require_within("actions", columns["actions"], action_space)
        if levels is not None:  # They replace whatever described other actions.
            metadata = {k: v for k, v in metadata.items() if k not in _ACTION_VALUE_KEYS}
            metadata |= {"action_levels": levels} if any(levels) else {}
        metadata |= described(action_names=action_names)
        if copy:
            columns = {name: values.copy() for name, values in columns.items()}
        if metadata.get("gamma") is not None:
            metadata["gamma"] = check_number("metadata['gamma']", metadata["gamma"], 0, 1)
        self.__setstate__(
            dict.fromkeys(OPTIONAL)
            | columns
            | {
                "action_space": space,
                "observation_space": observation_space,
                "metadata": metadata,
                "_action_space_given": action_space is not None,
            }
        )

    def __setstate__(self, fields: Mapping[str, Any]) -> None:
        for name, value in fields.items():
            if isinstance(value, np.ndarray) and value.flags.writeable:
                value = value.view()
                value.flags.writeable = False
            vars(self)[name] = value

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError(f"a Dataset is read-only: use dataset.replace({name}=...)")

    def __len__(self) -> int:
        return len(self.rewards)

    def __repr__(self) -> str:
        size = f"{counted(len(self), 'transition')}, {counted(self.n_episodes, 'episode')}"
        return f"Dataset({size}; {self.schema.summary})"

    @property
    def schema(self) -> Schema:
        """What its columns and actions are, as its spaces and `metadata` now describe them."""
        shape, stated = self.observations.shape[1:], self._without("reading")
        has_masks = self.action_masks is not None or self.next_action_masks is not None
        return Schema(shape, self.observation_space, self.action_space, stated, has_masks)

    @property
    def reading(self) -> Reading | None:
        """If it came from a table: each column's role, the rows left out, and what looked odd."""
        return self.metadata.get("reading")

    def _without(self, *keys: str) -> dict[str, Any]:
        return {key: value for key, value in self.metadata.items() if key not in keys}

    @property
    def columns(self) -> dict[str, Array]:
        """The arrays that are present, by name."""
        fields = vars(self)
        return {name: fields[name] for name in REQUIRED + OPTIONAL if fields[name] is not None}

    def to_saved(self) -> dict[str, Any]:
        return self.columns | {
            "action_space": self.action_space,
            "action_space_given": self._action_space_given,
            "observation_space": self.observation_space,
            "metadata": self.metadata,
        }

    @classmethod
    def from_saved(cls, fields: Mapping[str, Any], copy: bool = False) -> Self:
        """It keeps actions outside their box, as an env may be sent them. Agents refuse those."""
        arguments = dict(fields)
        given, space = arguments.pop("action_space_given", True), arguments.pop("action_space")
        dataset = cls(**arguments, action_space=unbounded(space), copy=copy)
        space = dataset.action_space if space is None else space
        vars(dataset).update(_action_space_given=bool(given), action_space=space)
        return dataset

    def save(self, path: str | PathLike[str]) -> None:
        """Write it atomically. `Dataset.load` and `lspi.load` open it.

        Parameters
        ----------
        path
            The file to write, which usually ends in `.lspi`.
        """
        archive.write(path, self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A saved dataset, or all of a folder of chunks.

        Parameters
        ----------
        path
            The file or the folder.
        """
        if Path(path).is_dir():
            paths = chunk_paths(path)
            return cls.from_saved(joined_chunks(paths, list(map(cls.load, paths))))
        return archive.read(path, expected="Dataset")

    @classmethod
    def from_table(
        cls,
        source: str | PathLike[str] | Any,
        *,
        observations: Names = None,
        action: Names = None,
        reward: str | None = None,
        next_observations: Names | bool = None,
        terminated: str | bool | None = None,
        truncated: str | None = None,
        done: str | None = None,
        episode: Names | bool = None,
        step: str | bool | None = None,
        weight: str | None = None,
        action_probability: str | None = None,
        done_means: str | None = None,
        action_names: Sequence[str | float] | None = None,
        action_space: spaces.Box | None = None,
        agents: bool | None = None,
        kinds: Mapping[str, str] | None = None,
        like: Schema | None = None,
        max_gap: float | timedelta | None = None,
        skip_incomplete: bool = False,
        gamma: float | None = None,
        maximisers: Sequence[str] | None = None,
        decimal: str | None = None,
        time_format: str | None = None,
        delimiter: str | None = None,
        header_row: int | None = None,
        sheet: str | None = None,
        encoding: str = "utf-8",
    ) -> Self:
        """Read a table. Columns with the usual names, as in docs/tables.md, need no argument.

        Parameters
        ----------
        source
            A CSV, TSV, Excel, JSON, JSON Lines or Parquet file, a pandas or Polars frame, an Arrow
            table, a dict of columns or a list of dicts. A text file may be compressed.
        observations
            The columns that were seen before each action. They may hold numbers, flags, text,
            times, vectors or mappings, and may have empty cells.
        action
            The column of actions, or several: the parts of one agent's action, or one for each
            agent.
        reward
            The column of rewards.
        next_observations
            The columns seen after each action. If there are none, or this is False, each row
            leads to the next.
        terminated
            The column that marks true endings. False says that there are none, and True that each
            row is a decision of its own.
        truncated
            The column that marks episodes cut short.
        done
            A column that marks both kinds of ending.
        episode
            The column or columns that tell episodes apart, or False if none does.
        step
            The column of numbers or times that orders an episode's rows, or False to keep the
            table's order.
        weight
            The column that says how much each row counts.
        action_probability
            The column with the probability with which each row's action was taken.
        done_means
            Whether `done` means "terminated" or "truncated", if no other column tells.
        action_names
            Every action, in the order in which to number them, including any never taken.
        action_space
            The `Box` of continuous actions. By default it is the range that the table holds.
        agents
            Whether several action columns are several agents'. By default they are if they are
            called `action_<agent>`, if there are over six, or if agents have sides or rewards.
        kinds
            "number", "flag", "category" or "time" for any observed column that would be mistaken.
            A column named here is never ignored as an id or a clock. For a column of actions,
            "unordered", "ordered" or "continuous".
        like
            The `schema` of another dataset, whose columns, encoding and actions to use.
        max_gap
            The longest interval between two steps with none missing in between. For times it is
            in seconds, or a timedelta. The default follows the log's usual interval.
        skip_incomplete
            Whether to leave out the rows that lack an action or a reward, instead of refusing.
        gamma
            The discount factor, for agents that are given none.
        maximisers
            In a game, the agents that earn the reward. The others pay it.
        decimal
            The decimal mark, "." or ",", where the cells leave it in doubt.
        time_format
            How times are written, in the codes of `datetime.strptime`, where that is in doubt.
        delimiter
            The character between the cells of a text file.
        header_row
            The line or row that has the columns' names, counted from 1.
        sheet
            The sheet of an Excel workbook. The default is the first.
        encoding
            The encoding of a text file.
        """
        arguments = dict(locals())
        from lspi.data.exchange.from_table import from_table  # Only now: Arrow is slow to load.

        return cls.from_saved(from_table(source, arguments))

    def to_table(self, path: str | PathLike[str] | None = None) -> Any:
        """An Arrow table, whose `to_pandas()` is a frame.

        Parameters
        ----------
        path
            A file to write it to as well. The suffix chooses the format.
        """
        from lspi.data.exchange.to_table import to_table

        return to_table(self, path)

    @classmethod
    def from_d4rl(
        cls,
        arrays: Mapping[str, ArrayLike],
        *,
        action_space: Space[Any] | None = None,
        observation_space: Space[Any] | None = None,
        action_masks: ArrayLike | None = None,
        next_action_masks: ArrayLike | None = None,
        weights: ArrayLike | None = None,
        action_probabilities: ArrayLike | None = None,
        episode_ids: ArrayLike | None = None,
        states: ArrayLike | None = None,
        agent_rewards: ArrayLike | None = None,
        local_rewards: ArrayLike | None = None,
        metadata: Mapping[str, Any] | None = None,
        copy: bool = True,
    ) -> Self:
        """Read the arrays of D4RL or d3rlpy.

        Parameters
        ----------
        arrays
            `observations`, `actions`, `rewards` and `terminals`, and perhaps `timeouts` and
            `next_observations`. Without the last, each row leads to the next.
        action_space
            The Gymnasium space of the actions. Without it, they are the values present.
        observation_space
            The Gymnasium space of the observations.
        action_masks, next_action_masks, weights, action_probabilities
            As for `Dataset`, with a row for each row of `arrays`.
        episode_ids, states, agent_rewards, local_rewards
            As for `Dataset`, with a row for each row of `arrays`.
        metadata
            Facts about the data, such as `gamma`.
        copy
            Pass False to share the arrays, if you will leave them alone.
        """
        arguments = locals()
        fields = d4rl.from_d4rl(arrays, {name: arguments[name] for name in OPTIONAL}, metadata)
        return cls(
            **fields, action_space=action_space, observation_space=observation_space, copy=copy
        )

    def to_d4rl(self) -> dict[str, Array]:
        """D4RL's arrays, episode by episode."""
        return d4rl.to_d4rl(self)

    @classmethod
    def from_minari(cls, source: str | Any) -> Self:
        """Read a Minari dataset.

        Parameters
        ----------
        source
            The dataset, or the id of a local one.
        """
        return cls.from_saved(minari.from_minari(source))

    def to_minari(self, dataset_id: str, **details: Any) -> Any:
        """Create a local Minari dataset, and return it.

        Parameters
        ----------
        dataset_id
            Its id, such as "rides-v0".
        **details
            Arguments of Minari's `create_dataset_from_buffers`, such as `author`.
        """
        return minari.to_minari(self, dataset_id, **details)

    @classmethod
    def from_sb3(
        cls,
        replay_buffer: Any,
        *,
        done_means: str | None = None,
        observation_space: Space[Any] | None = None,
    ) -> Self:
        """Read a Stable-Baselines3 replay buffer.

        Parameters
        ----------
        replay_buffer
            The buffer, or a model that has one.
        done_means
            Whether an ending means "terminated" or "truncated", if the buffer did not note it.
        observation_space
            The env's own, which tells whether SB3 moved its images' channels. A model knows it.
        """
        return cls(**sb3.from_sb3(replay_buffer, done_means, observation_space), copy=False)

    def to_sb3(self, replay_buffer: Any) -> None:
        """Add these rows to a Stable-Baselines3 replay buffer.

        Parameters
        ----------
        replay_buffer
            The buffer, or a model that has one. It must have room for them.
        """
        sb3.to_sb3(self, replay_buffer)

    def replace(self, **changes: Any) -> Self:
        """A dataset with these fields changed.

        Parameters
        ----------
        **changes
            New values for any arguments of `Dataset`. None removes an optional field.
        """
        if "action_space" in changes or ("actions" in changes and not self._action_space_given):
            changes.setdefault("action_space", None)
            changes["action_space_given"] = changes["action_space"] is not None
        changed = self.from_saved(self.to_saved() | changes, copy=True)
        if changes.keys() & {"actions", "action_space"}:
            require_within("actions", changed.actions, changed.action_space)
        return changed

    @property
    def row_weights(self) -> FloatArray:
        return np.ones(len(self)) if self.weights is None else self.weights

    @property
    def weighted_rows(self) -> Self:
        return self if self.weights is None else self[self.weights > 0]

    @property
    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def discounts(self, gamma: float) -> FloatArray:
        """γ per transition: zero after a true ending. A time limit is not an ending.

        Parameters
        ----------
        gamma
            The discount factor.
        """
        return np.where(self.terminated, 0.0, gamma)

    def __getitem__(self, rows: ArrayLike | slice) -> Self:
        """The rows picked by an index, a slice, a list of indices or a mask."""
        if not isinstance(rows, slice):
            rows = np.atleast_1d(rows) if np.size(rows) else slice(0)
        columns = {name: values[rows] for name, values in self.columns.items()}
        if columns["rewards"].ndim != 1 or not len(columns["rewards"]):
            raise ValueError("the selection is empty, or is not a list of rows")
        if self.episode_ids is None and not (isinstance(rows, slice) and rows.step is None):
            columns["episode_ids"] = self.episode_numbers()[rows]  # The flags no longer tell.
        return self._unchecked(columns)

    def _unchecked(self, changes: dict[str, Any]) -> Self:
        part = object.__new__(type(self))
        own = {"metadata": dict(self.metadata), "_found_episodes": None}
        part.__setstate__(vars(self) | own | changes)
        return part

    def parts(self, rows: int) -> Iterator[tuple[slice, Self]]:
        """Consecutive stretches of at most that many rows, each with its place.

        Parameters
        ----------
        rows
            The most rows that a stretch may have.
        """
        for first in range(0, len(self), rows):
            place = slice(first, first + rows)
            yield place, self if len(self) <= rows else self[place]

    def without_choices(self) -> Self:
        """The same transitions with one action, whose Q is then the data's own policy's V."""
        metadata = self._without(*AGENT_KEYS, *ACTION_KEYS)
        only = {"actions": np.zeros(len(self), np.int64), "action_space": _ONE_ACTION}
        masks = dict.fromkeys(["action_masks", "next_action_masks", "action_probabilities"])
        return self._unchecked(only | masks | {"metadata": metadata})

    def observing(self, columns: IntArray) -> Self:
        """The same transitions, seen through those columns of the flattened observation.

        Parameters
        ----------
        columns
            The positions to keep, counted from 0.
        """
        size = self.observations[0].size
        if not len(columns) or columns.min() < 0 or columns.max() >= size:
            raise ValueError(f"columns {columns} are not among an observation's {size}")
        seen = {
            name: getattr(self, name).reshape(len(self), -1).take(columns, axis=1)
            for name in ("observations", "next_observations")
        }
        return self._unchecked(
            seen | {"observation_space": None, "metadata": self._without(*COLUMN_KEYS)}
        )

    def episode_numbers(self) -> IntArray:
        """Each row's episode, counted from 0: by `episode_ids`, or else by flags and jumps."""
        if self.episode_ids is not None:
            return np.unique(self.episode_ids, return_inverse=True)[1]
        if self._found_episodes is None:
            ended = self.terminated | self.truncated
            ended[:-1] |= rows_differ(self.observations[1:], self.next_observations[:-1])
            self.__setstate__({"_found_episodes": np.cumsum(ended) - ended})
        return np.array(self._found_episodes)

    @property
    def n_episodes(self) -> int:
        return int(self.episode_numbers().max()) + 1

    def episodes(self) -> list[Self]:
        """One dataset for each episode."""
        numbers = self.episode_numbers()
        ordered = self[np.argsort(numbers, kind="stable")]
        ends = np.cumsum(np.bincount(numbers))
        return [ordered[start:end] for start, end in zip([0, *ends], ends, strict=False)]

    def split(self, fraction: float = 0.8, *, seed: int | None = None) -> tuple[Self, Self]:
        """A random `fraction` of the episodes, and the rest. No episode is divided.

        Parameters
        ----------
        fraction
            The share of the episodes that the first part gets.
        seed
            Makes the split repeatable.
        """
        numbers = self.episode_numbers()
        total = int(numbers.max()) + 1
        taken = round(check_number("fraction", fraction, 0, 1) * total)
        if not 0 < taken < total:
            raise ValueError(f"{fraction} of {total} episodes leaves one side of the split empty")
        first = np.random.default_rng(seed).permutation(total)[numbers] < taken
        return self[first], self[~first]

    @classmethod
    def concatenate(cls, datasets: Iterable["Dataset"]) -> Self:
        """All their rows, with episodes kept apart. Metadata they disagree on is left out.

        Parameters
        ----------
        datasets
            The datasets to join, in order.
        """
        return cls.from_saved(joined_fields(list(datasets)))

    def __add__(self, other: "Dataset") -> Self:
        return self.concatenate([self, other])

    def mirrored(self, mirror: Mirror | None = None) -> Self:
        """These rows, then their mirror images.

        The result has no `states` or `action_probabilities`, since a mirror says nothing of those.

        Parameters
        ----------
        mirror
            The symmetry. The default is that of the recorded env.
        """
        mirror = mirror or self.metadata.get("mirror")
        if not isinstance(mirror, Mirror):
            raise ValueError("this dataset names no symmetry: pass lspi.Mirror(signs, actions)")
        return self.from_saved(self.to_saved() | with_images(self, mirror))

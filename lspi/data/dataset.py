"""A batch of transitions."""

from collections.abc import Iterable, Iterator, Mapping
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.checks import check_number
from lspi.data.columns import OPTIONAL, REQUIRED, checked_columns
from lspi.data.joining import joined_fields
from lspi.data.mirror import Mirror
from lspi.data.schema import Schema
from lspi.storage import archive
from lspi.storage.registry import saved_type

_ONE_ACTION: Space[Any] = spaces.Discrete(1)


def _exchange(name: str) -> Any:
    """Imported on first use, since each needs a large or optional library."""
    return import_module(f"lspi.data.exchange.{name}")


@saved_type
class Dataset:
    """Transitions in arrays, one row each, checked once and then read-only.

    `terminated` marks true endings, after which nothing more is earned. `truncated` marks episodes
    cut short, say by a time limit. The optional fields are described in docs/data.md. Without
    `action_space`, the actions are taken to run from 0 to the largest one present.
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
    episode_ids: IntArray | None
    states: Array | None
    agent_rewards: FloatArray | None
    local_rewards: FloatArray | None
    action_space: Space[Any]
    observation_space: Space[Any] | None
    metadata: dict[str, Any]
    _action_space_given: bool

    def __init__(
        self,
        observations: Any,
        actions: Any,
        rewards: Any,
        next_observations: Any,
        terminated: Any,
        truncated: Any = None,
        *,
        action_space: Space[Any] | None = None,
        observation_space: Space[Any] | None = None,
        action_masks: Any = None,
        next_action_masks: Any = None,
        weights: Any = None,
        episode_ids: Any = None,
        states: Any = None,
        agent_rewards: Any = None,
        local_rewards: Any = None,
        metadata: Mapping[str, Any] | None = None,
        copy: bool = True,
    ) -> None:
        arguments = locals()
        given = {name: arguments[name] for name in REQUIRED + OPTIONAL}
        columns, space = checked_columns(given, observation_space, action_space)
        if copy:  # Otherwise the caller promises to leave its arrays alone.
            columns = {name: values.copy() for name, values in columns.items()}
        metadata = dict(metadata or {})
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
        return f"Dataset({len(self):,} transitions, {self.n_episodes:,} episodes)"

    @property
    def schema(self) -> Schema:
        """What its columns and actions are, as its spaces and `metadata` now describe them."""
        shape = self.observations.shape[1:]
        return Schema(shape, self.observation_space, self.action_space, dict(self.metadata))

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
        arguments = dict(fields)
        given = arguments.pop("action_space_given")
        dataset = cls(**arguments, copy=copy)
        vars(dataset)["_action_space_given"] = bool(given)
        return dataset

    def save(self, path: str | PathLike[str]) -> None:
        """Write it atomically. `Dataset.load` and `lspi.load` open it."""
        archive.write(path, self)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """A saved dataset, or all of a folder of chunks."""
        if Path(path).is_dir():
            return import_module("lspi.data.chunks").Chunks(path).load()
        return archive.read(path, expected="Dataset")

    @staticmethod
    def from_table(source: Any, **options: Any) -> "Dataset":
        """From a CSV, TSV or Parquet file, or a data frame. See docs/exchange.md for `options`."""
        return _exchange("tables").from_table(source, **options)

    def to_table(self, path: str | PathLike[str] | None = None) -> Any:
        """An Arrow table, whose `to_pandas()` is a frame. It is also written to any `path`."""
        return _exchange("tables").to_table(self, path)

    @staticmethod
    def from_d4rl(arrays: Mapping[str, Any], **options: Any) -> "Dataset":
        """From D4RL's or d3rlpy's arrays, by their names. `options` go to `Dataset`."""
        return _exchange("d4rl").from_d4rl(arrays, **options)

    def to_d4rl(self) -> dict[str, Array]:
        """D4RL's arrays, episode by episode."""
        return _exchange("d4rl").to_d4rl(self)

    @staticmethod
    def from_minari(source: Any) -> "Dataset":
        """From a Minari dataset, or the id of a local one."""
        return _exchange("minari").from_minari(source)

    def to_minari(self, dataset_id: str, **details: Any) -> Any:
        """Create a local Minari dataset. `details`, such as `author`, go to Minari."""
        return _exchange("minari").to_minari(self, dataset_id, **details)

    @staticmethod
    def from_sb3(replay_buffer: Any, *, done_means: str | None = None) -> "Dataset":
        """From an SB3 replay buffer, or a model that has one."""
        return _exchange("sb3").from_sb3(replay_buffer, done_means)

    def to_sb3(self, replay_buffer: Any) -> None:
        """Add these rows to an SB3 replay buffer, or a model's."""
        _exchange("sb3").to_sb3(self, replay_buffer)

    def replace(self, **changes: Any) -> Self:
        """A dataset with these fields changed; None removes an optional one."""
        if "action_space" in changes or ("actions" in changes and not self._action_space_given):
            changes.setdefault("action_space", None)
            changes["action_space_given"] = changes["action_space"] is not None
        return self.from_saved(self.to_saved() | changes, copy=True)

    @property
    def total_weight(self) -> float:
        return len(self) if self.weights is None else float(self.weights.sum())

    def discounts(self, gamma: float) -> FloatArray:
        """γ per transition: zero after a true ending. A time limit is not an ending."""
        return np.where(self.terminated, 0.0, gamma)

    def __getitem__(self, rows: Any) -> Self:
        """The rows picked by an index, a slice, a list of indices or a mask."""
        if np.ndim(rows) == 0 and not isinstance(rows, slice):
            rows = [rows]
        columns = {name: values[rows] for name, values in self.columns.items()}
        if columns["rewards"].ndim != 1 or not len(columns["rewards"]):
            raise ValueError("the selection is empty, or is not a list of rows")
        if self.episode_ids is None and not (isinstance(rows, slice) and rows.step is None):
            columns["episode_ids"] = self.episode_numbers()[rows]  # The flags no longer tell.
        return self._unchecked(columns)

    def _unchecked(self, changes: dict[str, Any]) -> Self:
        part = object.__new__(type(self))
        part.__setstate__(vars(self) | {"metadata": dict(self.metadata)} | changes)
        return part

    def parts(self, rows: int) -> Iterator[tuple[slice, Self]]:
        """Consecutive stretches of at most that many rows, each with its place."""
        for first in range(0, len(self), rows):
            place = slice(first, first + rows)
            yield place, self if len(self) <= rows else self[place]

    def without_choices(self) -> Self:
        """The same transitions with one action, whose Q is then the data's own policy's V."""
        metadata = {k: v for k, v in self.metadata.items() if k not in ("agents", "maximisers")}
        only = {"actions": np.zeros(len(self), np.int64), "action_space": _ONE_ACTION}
        masks = dict.fromkeys(["action_masks", "next_action_masks"])
        return self._unchecked(only | masks | {"metadata": metadata})

    def observing(self, columns: IntArray) -> Self:
        """The same transitions, seen through those columns of the flattened observation."""
        size = self.observations[0].size
        if not len(columns) or columns.min() < 0 or columns.max() >= size:
            raise ValueError(f"columns {columns} are not among an observation's {size}")
        seen = {
            name: getattr(self, name).reshape(len(self), -1).take(columns, axis=1)
            for name in ("observations", "next_observations")
        }
        return self._unchecked(seen | {"observation_space": None})

    def episode_numbers(self) -> IntArray:
        """Each row's episode, counted from 0: by `episode_ids`, or else by the two flags."""
        if self.episode_ids is not None:
            return np.unique(self.episode_ids, return_inverse=True)[1]
        ended = self.terminated | self.truncated
        return np.cumsum(ended) - ended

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
        """A random `fraction` of the episodes, and the rest. No episode is divided."""
        numbers = self.episode_numbers()
        total = int(numbers.max()) + 1
        taken = round(check_number("fraction", fraction, 0, 1) * total)
        if not 0 < taken < total:
            raise ValueError(f"{fraction} of {total} episodes leaves one side of the split empty")
        first = np.random.default_rng(seed).permutation(total)[numbers] < taken
        return self[first], self[~first]

    @classmethod
    def concatenate(cls, datasets: Iterable["Dataset"]) -> Self:
        """All their rows, with episodes kept apart. Metadata they disagree on is left out."""
        return cls.from_saved(joined_fields(list(datasets)))

    def __add__(self, other: "Dataset") -> Self:
        return self.concatenate([self, other])

    def mirrored(self, mirror: Mirror | None = None) -> Self:
        """These rows, then their mirror images. The default mirror is the recorded env's.

        The result has no `states`, since a mirror describes observations only.
        """
        mirror = mirror or self.metadata.get("mirror")
        if not isinstance(mirror, Mirror):
            raise ValueError("this dataset names no symmetry: pass lspi.Mirror(signs, actions)")
        space = self.action_space
        if not isinstance(space, spaces.Discrete) or space.n != len(mirror.actions):
            raise ValueError(f"the mirror has {len(mirror.actions)} actions, but the data {space}")
        numbers = self.episode_numbers()
        own = self.columns | {"episode_ids": numbers}
        own.pop("states", None)
        image = own | {
            "observations": mirror.reflect(self.observations),
            "next_observations": mirror.reflect(self.next_observations),
            "actions": mirror.actions[self.actions - space.start] + space.start,
            "episode_ids": numbers + numbers.max() + 1,
        }
        for name in own.keys() & {"action_masks", "next_action_masks"}:
            image[name] = own[name][:, mirror.actions]
        both = {name: np.concatenate([own[name], image[name]]) for name in own}
        return self.from_saved(self.to_saved() | {"states": None} | both)

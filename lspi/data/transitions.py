"""What the code beneath `Dataset` needs of one, so that it need not import it."""

from typing import Any, Protocol, Self, TypeAlias

from gymnasium import Space

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.data.schema import Schema

Fields: TypeAlias = dict[str, Any]
"""The arguments of `Dataset`, by name."""


class Transitions(Protocol):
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
    action_space: Space[Any]
    observation_space: Space[Any] | None
    metadata: dict[str, Any]
    _action_space_given: bool

    @property
    def schema(self) -> Schema: ...

    @property
    def columns(self) -> dict[str, Array]: ...

    def episode_numbers(self) -> IntArray: ...

    def __len__(self) -> int: ...

    def __getitem__(self, rows: Any) -> Self: ...

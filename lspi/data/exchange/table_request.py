"""What a user says about a table's columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Self

from gymnasium import Space, spaces

from lspi.data.names import plain
from lspi.data.schema import Schema
from lspi.data.tables.headings import NAMES, listed, usual_columns

_FIELDS = {
    "observations": "observations",
    "action": "actions",
    "reward": "rewards",
    "next_observations": "next_observations",
    "terminated": "terminated",
    "truncated": "truncated",
    "done": "done",
    "episode": "episode_ids",
    "step": "step",
    "weight": "weights",
    "action_probability": "action_probabilities",
}
"""For each argument that names columns, the field that they hold."""
_REMEMBERED = (
    *_FIELDS, "done_means", "action_names", "action_space", "agents", "kinds", "max_gap",
    "skip_incomplete", "maximisers",
)  # fmt: skip
"""Not the file's layout: another file's decimal mark or encoding would be misread in silence."""


def _savable(value: Any) -> Any:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, Mapping):
        return dict(value)
    return list(value) if isinstance(value, Collection) and not isinstance(value, str) else value


@dataclass
class Request:
    """The arguments of `Dataset.from_table`. `named` has each field's columns."""

    named: dict[str, Any]
    done_means: str | None
    action_names: Sequence[Any] | None
    kinds: Mapping[str, str]
    like: Schema | None
    max_gap: float | timedelta | None
    skip_incomplete: bool
    gamma: float | None
    maximisers: Sequence[str] | None
    action_space: Space[Any] | None
    agents: bool | None
    stated: dict[str, Any]
    """Those that were given and describe the columns, in a form that can be saved."""

    @classmethod
    def of(cls, arguments: Mapping[str, Any]) -> Self:
        own: dict[str, Any] = {field.name: arguments.get(field.name) for field in fields(cls)}
        named = {field: arguments[argument] for argument, field in _FIELDS.items()}
        given = {name: arguments[name] for name in _REMEMBERED if arguments[name] is not None}
        if not given["skip_incomplete"]:
            del given["skip_incomplete"]
        stated = {name: _savable(value) for name, value in given.items()}
        own.update(named=named, kinds=own["kinds"] or {}, stated=stated)
        return cls(**own)

    def __post_init__(self) -> None:
        if not isinstance(self.action_space, spaces.Box | None):
            raise TypeError(
                f"a table's action_space must be a Box, not {self.action_space!r}: list discrete "
                "actions with action_names="
            )
        if self.action_space is not None and self.action_names is not None:
            raise ValueError("pass action_space for continuous actions or action_names, not both")
        if not isinstance(self.agents, bool | None):
            raise TypeError(f"agents must be True or False, not {self.agents!r}")

    def is_header(self, names: list[str]) -> bool:
        rewards = listed(self.named["rewards"]) or NAMES["rewards"]
        return len(names) > 2 and not set(map(plain, rewards)).isdisjoint(map(plain, names))

    def verbatim(self, names: list[str]) -> list[str]:
        texts = [name for name, kind in self.kinds.items() if kind == "category"]
        for field in ("actions", "episode_ids"):
            texts += listed(self.named[field]) or usual_columns(field, names)
        wanted = set(map(plain, texts))
        return [name for name in names if plain(name) in wanted]

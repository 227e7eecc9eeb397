"""The types that a file may name. Nothing else is ever built from one."""

import dataclasses
from collections.abc import Mapping
from importlib import import_module
from numbers import Real
from typing import Any, TypeVar

T = TypeVar("T", bound=type)

SAVED_TYPES: dict[str, type] = {}
_PACKAGES = (
    "lspi.data.dataset",
    "lspi.agents",
    "lspi.offline.portfolio",
    "lspi.offline.explaining.findings",
    "lspi.planning",
)
"""Importing these registers every type. The cheapest come first."""


def saved_type(kind: T) -> T:
    """Let files hold this class, under its name, which must then never change.

    A dataclass is saved by its fields. Any other class needs `to_saved` and `from_saved`.
    """
    SAVED_TYPES[kind.__name__] = kind
    return kind


def build(name: str, content: Mapping[str, Any]) -> Any:
    """The object of the type of that name, from what was saved of it."""
    for package in _PACKAGES:
        if name not in SAVED_TYPES:
            import_module(package)
    if name not in SAVED_TYPES:
        raise ValueError(f"it holds a {name!r}, which this release does not know")
    kind: Any = SAVED_TYPES[name]
    if hasattr(kind, "from_saved"):
        return kind.from_saved(content)
    for field in dataclasses.fields(kind):  # Or a damaged number would fail only when it is used.
        value = content.get(field.name, 0)
        is_unset = value is None and field.type is int  # Such as a seed.
        if field.type in (int, float) and not (isinstance(value, Real) or is_unset):
            raise ValueError(f"the {field.name} of its {name} is {value!r}, not a number")
    return kind(**content)

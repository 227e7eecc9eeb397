"""Short `repr`s: the settings that were changed, and no long arrays."""

import inspect
from collections.abc import Iterable
from dataclasses import MISSING, fields, is_dataclass
from typing import Any

import numpy as np

_MOST_ITEMS, _MOST_CELLS, _MOST_CHARACTERS = 6, 8, 160


class Readable:
    """Its subclasses inherit its `repr`, which `@dataclass` would replace with every field."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__repr__ = cls.__repr__  # type: ignore[method-assign]

    def __repr__(self) -> str:
        return as_call(self)


def _first_few(texts: Iterable[str], count: int) -> str:
    shown = [text for text, _ in zip(texts, range(_MOST_ITEMS), strict=False)]
    return ", ".join(shown + ["…"] * (count > _MOST_ITEMS))


def brief(value: Any) -> str:
    if isinstance(value, np.ndarray | np.generic):
        is_small = value.size <= _MOST_CELLS
        return brief(value.tolist()) if is_small else f"<{'×'.join(map(str, value.shape))} array>"
    if isinstance(value, float):
        return repr(float(f"{value:.6g}"))
    if type(value) in (list, tuple):
        items = _first_few(map(brief, value), len(value))
        return f"[{items}]" if type(value) is list else f"({items}{',' * (len(value) == 1)})"
    if type(value) is dict:
        return "{" + _first_few((f"{k!r}: {brief(v)}" for k, v in value.items()), len(value)) + "}"
    if inspect.isroutine(value) or inspect.isclass(value):
        return value.__name__
    if is_dataclass(value) and not isinstance(value, Readable):
        return as_call(value)
    text = " ".join(repr(value).split())
    return text if len(text) <= _MOST_CHARACTERS else f"{type(value).__name__}(…)"


def as_call(value: Any) -> str:
    """Its class, with the fields that are not at their defaults."""
    parts = []
    for each in fields(value) if is_dataclass(value) else ():
        usual = each.default if each.default_factory is MISSING else each.default_factory()
        own = getattr(value, each.name, usual)
        is_usual = own is usual or (type(own) is type(usual) and repr(own) == repr(usual))
        if each.repr and each.init and not is_usual:
            parts.append(f"{each.name}={brief(own)}")
    return f"{type(value).__name__}({', '.join(parts)})"

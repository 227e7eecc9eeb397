"""Describing a parameter once, for all the classes and functions that take it."""

import inspect
import re
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T", bound=Callable[..., Any])

_HEADING = "\n\nParameters\n----------\n"


def parameter_texts(documented: object) -> dict[str, str]:
    """From the numpydoc Parameters section, which must come last, by name."""
    section = inspect.cleandoc(documented.__doc__ or "").partition(_HEADING)[2]
    entries = re.findall(r"^(\S.*)\n((?:(?: .*)?(?:\n|$))+)", section, re.MULTILINE)
    return {
        name.lstrip("*"): text.rstrip() for names, text in entries for name in names.split(", ")
    }


def documented_like(*sources: object) -> Callable[[T], T]:
    """Fill in the parameters, and any summary, that a docstring leaves out. Earlier sources win."""

    def complete(target: T) -> T:
        texts: dict[str, str] = {}
        for source in (*reversed(sources), target):
            texts |= parameter_texts(source)
        whole = inspect.cleandoc(target.__doc__ or sources[0].__doc__ or "")
        summary = whole.partition(_HEADING)[0]
        entries = [
            f"{'**' * (each.kind is each.VAR_KEYWORD)}{name}\n{texts[name]}"
            for name, each in inspect.signature(target).parameters.items()
            if name in texts
        ]
        target.__doc__ = summary + _HEADING + "\n".join(entries)
        return target

    return complete

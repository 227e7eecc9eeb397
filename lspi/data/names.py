"""When two spellings are the same name."""

import re
import unicodedata
from collections.abc import Callable
from functools import lru_cache
from typing import Any


def folded(text: str) -> str:
    """Without its letter case, and with one form of each accent, space and wide letter."""
    return unicodedata.normalize("NFKC", text).strip().casefold()


def plain(name: Any) -> str:
    """A column's name, without its case, spacing and punctuation."""
    return re.sub(r"[\s_.\-]+", "_", folded(str(name)))


def column_key(name: Any) -> str:
    """An observed column's name, also without the prefix that `to_table` gives it."""
    return plain(name).removeprefix("obs_")


@lru_cache(maxsize=16)
def grouped(names: tuple[str, ...], key: Callable[[str], str]) -> dict[str, list[str]]:
    """The names that have each key. A wide table is asked about the same ones for each column."""
    groups: dict[str, list[str]] = {}
    for name in names:
        groups.setdefault(key(name), []).append(name)
    return groups

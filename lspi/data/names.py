"""When two spellings are the same name."""

import re
import unicodedata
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

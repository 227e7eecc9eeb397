"""Cells that hold a vector or a mapping, also where an export wrote them as text."""

import ast
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lspi.data.tables.files import arrow_column
from lspi.data.tables.spellings import matches

_VECTOR = r"^(array\()?[\[(][\s\[\](),]*([-+.\d]|nan|null|None|[Tt]rue|[Ff]alse)[^\"']*[\])]$"
_MAPPING = r"""^\{\s*(["'\d].*:.*)?\}$"""


def parts_of(cells: Any) -> dict[Any, Any] | None:
    """A column for each key of a mapping, or each place of a vector. None for other cells."""
    if pa.types.is_string(cells.type):
        cells = _unwritten(cells)
    if pa.types.is_map(cells.type):
        cells = arrow_column([pairs and dict(pairs) for pairs in cells.to_pylist()])
    if pa.types.is_struct(cells.type):
        pairs = zip((field.name for field in cells.type), cells.flatten(), strict=True)
        return dict(sorted(pairs, key=lambda pair: pair[0]))
    if not pa.types.is_nested(cells.type):
        return None
    lengths = pc.unique(pc.list_value_length(cells)).drop_null().to_pylist()
    if len(lengths) > 1:
        raise ValueError(f"its vectors differ in length, from {min(lengths)} to {max(lengths)}")
    return {place: pc.list_element(cells, place) for place in range(sum(lengths))}


def _unwritten(cells: Any) -> Any:
    """Text as it is, unless every filled cell spells a vector, or every one a mapping."""
    head = pc.utf8_trim_whitespace(cells[:1000]).fill_null("")
    if not matches(head, r"^(array)?[\[({]").any():
        return cells
    texts = pc.utf8_trim_whitespace(cells).fill_null("")
    blank = matches(texts, "^(nan)?$")
    if np.all(blank | matches(texts, "(?s)" + _VECTOR)):
        # Commas are optional, since NumPy prints none.
        bare = pc.replace_substring_regex(texts, r"dtype=\w+|array|np\.\w+|[\[\](),]", " ")
        return pc.utf8_split_whitespace(pc.if_else(blank, None, pc.utf8_trim_whitespace(bare)))
    if np.all(blank | matches(texts, "(?s)" + _MAPPING)):
        return arrow_column([_mapping(text) for text in pc.if_else(blank, "{}", texts).to_pylist()])
    return cells


def _mapping(text: str) -> dict[str, Any]:
    """JSON's spelling or Python's. Neither reader runs anything."""
    for read in (json.loads, ast.literal_eval):
        try:
            return {str(key): value for key, value in read(text).items()}
        except (ValueError, SyntaxError, TypeError, AttributeError, RecursionError):
            continue
    raise ValueError(f"{text[:60]!r} is not a mapping of plain values")

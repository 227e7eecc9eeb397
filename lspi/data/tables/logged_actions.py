"""A table's column of actions, which are the values that it holds."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher
from itertools import zip_longest
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi.data.action_boxes import as_written, is_continuous
from lspi.data.names import folded
from lspi.data.tables.files import MISSING
from lspi.data.tables.sheets import Sheet
from lspi.data.tables.spellings import UNIT_SIGNS

MOST_ACTIONS = 1000
_MOST_CODES = 100
_MOST_MISSPELLINGS = 2
_NO_ACTION = {folded(text) for text in MISSING} - {"none"}  # To do nothing is often called none.
_CODE = re.compile(rf"0\d+|\d{{16,}}|.*[{UNIT_SIGNS}].*")
"""Texts that would not come back from a number as they were written."""


class Taken(NamedTuple):
    labels: list[Any]
    places: IntArray
    """Each row's action among `labels`, or -1."""
    slips: dict[str, BoolArray]
    """The rows of each text that is probably no action at all."""
    is_amount: bool = False
    """Whether it belongs in a box: it is continuous, or has too many values to list."""
    is_continuous: bool = False


def _amounts(values: Array, is_continuous: bool) -> Taken:
    held, places = np.unique(values, return_inverse=True)  # NaN sorts last.
    labels = held[~np.isnan(held)].tolist()
    return Taken(labels, np.where(np.isnan(values), -1, places), {}, True, is_continuous)


def read_actions(
    sheet: Sheet,
    name: str,
    known: Sequence[Any] | None,
    stated: str | None = None,
    is_listed: bool = False,
) -> Taken:
    """`stated` is the column's kind, if the user gave one.

    `known` has the actions of another table or, if `is_listed`, those that the user listed.
    """
    if stated == "continuous":
        return _amounts(sheet.numbers(name), True)
    count, kind = sheet.count_distinct(name), sheet.kind(name)
    is_typed = not (sheet.is_text_file or sheet.holds_text(name))
    if known is None:
        is_number = kind == "number" and sheet.is_text_file
        is_number = is_number or (is_typed and kind != "time")
        if is_number and count <= MOST_ACTIONS and stated != "ordered":
            is_number = not _are_codes(sheet.labels(name).texts)
    else:
        is_number = kind != "category" and all(isinstance(each, Real) for each in known)
    if is_number:
        return _numbered(sheet, name, known, kind == "flag", stated)
    if stated == "ordered" and known is None:
        raise ValueError(f"column {name!r} is not numbers: give its order with action_names=")
    _check_count(name, count if known is None else 0)
    return _named(sheet, name, known, is_listed)


def _are_codes(texts: Sequence[str]) -> bool:
    fractions = [text for text in texts if re.fullmatch(r"\d+\.\d*[1-9]0*", text)]
    # Such as 1.1 and 1.10. Among many fractions those are one amount, from two writers.
    are_merged = len(set(map(float, fractions))) < len(fractions) <= _MOST_CODES
    return are_merged or any(map(_CODE.fullmatch, texts))


def _check_count(name: str, count: int) -> None:
    if count > MOST_ACTIONS:
        raise ValueError(
            f"column {name!r} has {count:,} different actions, over the limit of {MOST_ACTIONS:,}: "
            f"if they are amounts pass kinds={{{name!r}: 'ordered'}}, or else group them, or name "
            "another column with action="
        )


def _numbered(
    sheet: Sheet, name: str, known: Sequence[Any] | None, is_flag: bool, stated: str | None
) -> Taken:
    values = sheet.numbers(name, ". If it is an action, list them all in action_names=")
    filled = ~np.isnan(values)
    held = np.unique(values[filled])
    # Whole numbers that never repeat are probably ids.
    are_amounts = stated == "ordered" if stated else len(held) < filled.sum()
    if known is not None:
        labels = [np.asarray(each).item() for each in known]
    elif stated is None and is_continuous(held, filled.sum()):
        return _amounts(values, True)
    elif len(held) > MOST_ACTIONS and are_amounts:
        return _amounts(values, False)
    elif (held * 1.0 % 1).any():
        labels = as_written(held)
    else:
        labels = list(map(bool if is_flag else int, held))
    _check_count(name, len(labels) if known is None else 0)
    wanted: Array = np.array(labels, values.dtype if values.dtype.kind == "f" else None)
    found = [np.append(np.flatnonzero(wanted == each), -1)[0] for each in held]
    places = np.array([*found, -1])[np.searchsorted(held, values)]  # NaN sorts last.
    sheet.refuse(name, filled & (places < 0), f"is not one of {labels}")
    texts, codes = sheet.labels(name)
    unknown = {text: codes == code for code, text in enumerate(texts) if folded(text) in _NO_ACTION}
    rare = _rare(len(codes))
    slips = {text: rows for text, rows in unknown.items() if text and rows.sum() <= rare}
    return Taken(labels, places, slips)


def _named(sheet: Sheet, name: str, known: Sequence[Any] | None, is_listed: bool) -> Taken:
    texts, codes = sheet.labels(name)
    counts = dict(zip(texts, np.bincount(codes).tolist(), strict=True))
    totals: Counter[str] = Counter()
    spellings: dict[str, str] = {}
    for text in sorted(texts, key=lambda text: -counts[text]):  # The commonest spelling wins.
        totals[folded(text)] += counts[text]
        spellings.setdefault(folded(text), text)
    slips = set() if is_listed or len(totals) > MOST_ACTIONS else _slips(totals)
    if known is None:
        known = [spellings[key] for key in sorted(spellings.keys() - _NO_ACTION - slips)]
    slips -= {folded(str(each)) for each in known}
    exact = {str(each): place for place, each in enumerate(known)}
    loose = {folded(text): place for text, place in exact.items()}
    places = np.array([exact.get(text, loose.get(folded(text), -1)) for text in texts])
    excused = np.array([folded(text) in _NO_ACTION or folded(text) in slips for text in texts])
    sheet.refuse(name, ((places < 0) & ~excused)[codes], f"is not one of {list(known)}")
    rows = {text: codes == code for code, text in enumerate(texts) if folded(text) in slips}
    return Taken(list(known), places[codes], rows)


def _rare(rows: int) -> int:
    return max(2, rows // 1000) if rows >= 50 else 0


def _is_misspelling(text: str, other: str) -> bool:
    """Whether they differ by about a letter, in one word. "plan b" and "unload" are no slips."""
    words = [re.findall(r"[^\W\d_]+|[^\s_]", each) for each in (text, other)]
    if "".join(words[0]) == "".join(words[1]):
        return True
    differing = [pair for pair in zip_longest(*words, fillvalue="") if pair[0] != pair[1]]
    if len(differing) > 1:
        return False
    ((own, theirs),) = differing
    return abs(len(own) - len(theirs)) <= 1 and SequenceMatcher(None, own, theirs).ratio() >= 0.75


def _slips(counts: Counter[str]) -> set[str]:
    """Rare texts that say "unknown", or that are nearly a far commoner action."""
    rare = _rare(counts.total())

    def is_slip(text: str) -> bool:
        common = [other for other, count in counts.items() if count >= 20 * counts[text]]
        if text in _NO_ACTION or text.strip(".,;:!?'\" ") in common:
            return True
        # A spelling that recurs is more likely a word of its own, as "fold" is beside "hold".
        is_isolated = counts[text] <= _MOST_MISSPELLINGS
        return is_isolated and any(_is_misspelling(text, other) for other in common)

    return {text for text, count in counts.items() if text and count <= rare and is_slip(text)}

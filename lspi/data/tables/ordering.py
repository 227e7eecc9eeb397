"""The order of a table's rows, and which of them directly follow one another."""

from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi._utils.checks import check_number
from lspi.data.encoding import CYCLES
from lspi.data.tables.headings import looks_like_id, looks_like_time
from lspi.data.tables.sheets import Sheet


class Order(NamedTuple):
    rows: IntArray
    """The table's rows, episode by episode."""
    joined: BoolArray
    """In that order, whether the next row is of the same episode."""
    gaps: BoolArray
    """Whether steps are missing before that next row."""


def episode_numbers(sheet: Sheet, names: Sequence[str]) -> IntArray:
    numbers = np.zeros(len(sheet.lines), np.int64)
    for place, name in enumerate(names):
        own = sheet.ids(name)
        combined = numbers * (own.max() + 1) + own
        numbers = np.unique(combined, return_inverse=True)[1] if place else own
    return numbers


def _steps(sheet: Sheet, name: str) -> Array:
    if sheet.kind(name) == "number" or not (sheet.holds_times(name) or sheet.holds_text(name)):
        steps = sheet.complete(name)
        return steps.astype(np.int64) if steps.dtype.kind in "bu" else steps
    sheet.refuse(name, np.isnat(times := sheet.times(name)), "")
    return times


def _longest_step(intervals: Array, is_count: bool) -> float:
    """The rule for a gap that docs/tables.md states."""
    if is_count and np.mean(intervals == 1) >= 0.25:
        return 1
    usual = np.quantile(intervals, 0.5, method="lower")
    is_regular = np.mean(np.abs(intervals - usual) <= usual / 10) >= 0.5
    return usual * (1.5 if is_regular else 10)


def _on_open_days(times: Array, intervals: Array) -> Array:
    """The seconds after each time, without the weekdays on which a log never has a row.

    Those are its calendar, if its steps are at most daily and it skips them in three weeks or more.
    """
    days = times.astype("datetime64[D]")
    weekdays = (days.view(np.int64) + 3) % 7  # 1970 began on a Thursday.
    if (is_open := np.bincount(weekdays, minlength=7) > 0).all():
        return intervals
    closed = np.busday_count(days, np.roll(days, -1), weekmask=~is_open)
    weeks = np.unique((days.view(np.int64)[closed > 0] + 3) // 7)
    is_daily = np.median(abs(intervals)) < 1.5 * CYCLES["day"]
    return intervals - CYCLES["day"] * closed if is_daily and len(weeks) >= 3 else intervals


def _followed(numbers: IntArray) -> BoolArray:
    return np.append(np.diff(numbers) == 0, False)


def ordered(
    sheet: Sheet,
    found: Mapping[str, list[str]],
    ended: BoolArray,
    max_gap: float | timedelta | None,
) -> Order:
    """A table with next observations does not depend on its order, so it is never refused."""
    is_log, count = not found["next_observations"], len(sheet.lines)
    episodes = episode_numbers(sheet, found["episode_ids"])
    if not found["step"]:
        rows = np.argsort(episodes, kind="stable")
        return Order(rows, _followed(episodes[rows]), np.zeros(count, np.bool_))
    steps = _steps(sheet, name := found["step"][0])
    by_step = np.argsort(steps.view(np.int64) if steps.dtype.kind == "M" else steps)
    # One sort of whole numbers is several times faster than a sort by two keys.
    rows = by_step[np.sort(episodes[by_step] * count + np.arange(count)) % count]
    joined = _followed(episodes[rows])
    if len(repeats := np.flatnonzero(joined[:-1] & (np.diff(steps[rows]) == steps[0] - steps[0]))):
        twins = np.sort(sheet.lines[rows[[repeats[0], repeats[0] + 1]]])
        rows = np.argsort(episodes, kind="stable")
        restarts = np.append(steps[rows][1:] <= steps[rows][:-1], True)
        # Without ids, flags may still show that each episode ends before the next begins.
        if is_log and (found["episode_ids"] or not ended[rows][:-1][restarts[:-1]].all()):
            cause = (
                "of one episode. Remove repeated rows or, if several logs reuse their ids, add "
                "the column that tells them apart to episode="
                if found["episode_ids"]
                else "and no episode column is named: pass episode="
            )
            raise ValueError(f"rows {twins[0]} and {twins[1]} have the same {name!r} {cause}")
        joined = _followed(episodes[rows]) & ~restarts
    intervals = np.diff(steps[rows], append=steps[:1])
    is_time = steps.dtype.kind == "M"
    intervals = intervals / np.timedelta64(1, "s") if is_time else intervals
    if isinstance(max_gap, timedelta):
        max_gap = max_gap.total_seconds()
    if max_gap is None:
        intervals = _on_open_days(steps[rows], intervals) if is_time else intervals
        within = intervals[joined & ~ended[rows]]
        is_count = not is_time and not (within % 1).any()
        max_gap = _longest_step(within, is_count) if len(within) else np.inf
    elif max_gap != np.inf:
        check_number("max_gap", max_gap)
    return Order(rows, joined, joined & (intervals > max_gap))


def check_episodes(sheet: Sheet, spare: Sequence[str], rows: IntArray, after: IntArray) -> None:
    """With no episode column named, refuse to chain rows that another column tells apart."""
    for name in spare:
        if not (name in sheet.unnamed_index or looks_like_id(name)) or sheet.parts(name) != [name]:
            continue
        texts, codes = sheet.labels(name)
        crosses = codes[rows] != codes[after]
        if name in sheet.unnamed_index and sheet.kind(name) == "number":
            index = sheet.numbers(name)  # It may count each episode's steps.
            crosses &= index[after] != index[rows] + 1
        if crosses.any() and len(texts) <= 0.75 * len(codes):
            first, second = (sheet.lines[each[crosses.argmax()]] for each in (rows, after))
            raise ValueError(
                f"row {first} would lead to row {second}, but they differ in {name!r}. Pass "
                f"episode={name!r} if that tells episodes apart, or else episode=False"
            )


def check_endings(terminated: BoolArray, joined: BoolArray) -> None:
    """With no step column named, refuse episodes that are listed from their ending backwards."""
    firsts, lasts = joined & ~np.roll(joined, 1), ~joined & np.roll(joined, 1)
    if 2 * terminated[firsts].sum() > terminated.sum() and not terminated[lasts].any():
        raise ValueError(
            "the episodes' endings are in their first rows, so the log seems to run backwards. "
            "Pass step= to sort it, or step=False if each row does lead to the next"
        )


def check_direction(sheet: Sheet, names: Sequence[str], rows: IntArray, after: IntArray) -> None:
    """With no step column named, refuse to chain rows if every time in the table runs backwards."""
    backwards = {}
    for name in names:
        if sheet.holds_times(name) or looks_like_time(name):
            try:
                times = sheet.times(name) if sheet.holds_times(name) else sheet.numbers(name)
            except ValueError:  # A column that nobody asked for need not be readable.
                continue
            backwards[name] = np.count_nonzero(times[after] < times[rows])
    if backwards and 4 * min(backwards.values()) > len(rows):
        name = next(iter(backwards))
        raise ValueError(
            f"the rows are not in the order of {name!r}. Pass step={name!r} to sort them by it, "
            "or step=False if each row does lead to the next"
        )

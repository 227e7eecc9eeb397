"""Transitions from a log of steps, in which the next observation is the next row's."""

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi._utils.checks import check_choice
from lspi.data.spaces import rows_differ
from lspi.data.transitions import Transitions

CUT_SHORT = "the last of an episode that was cut short, so the next observation is unknown"


class UnusedRowsWarning(UserWarning):
    """Some rows of a log could not be made into transitions."""


def warn_of_unused(counts: Mapping[str, int], total: int) -> None:
    if unused := sum(counts.values()):
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in counts.items() if count)
        message = f"{unused:,} of {total:,} rows could not be used ({reasons})"
        warnings.warn(message, UnusedRowsWarning, stacklevel=4)


def endings(done: Array, done_means: str | None, source: str) -> dict[str, Any]:
    """`terminated` and `truncated` from one flag that may be either."""
    if done_means is None:
        raise ValueError(
            f"{source} may be a true ending or a time limit, which are valued differently. Say "
            "which with done_means='terminated' or done_means='truncated'"
        )
    is_final = check_choice("done_means", done_means, ["terminated", "truncated"]) == "terminated"
    return {"terminated": done & is_final, "truncated": done & (not is_final)}


def in_runs(dataset: Transitions) -> tuple[Transitions, BoolArray]:
    """The rows, episode by episode, and which of them the next row does not directly follow."""
    episodes = dataset.episode_numbers()
    data = dataset[order := np.argsort(episodes, kind="stable")]
    last = data.terminated | data.truncated | (np.diff(episodes[order], append=-1) != 0)
    last[:-1] |= rows_differ(data.observations[1:], data.next_observations[:-1])
    return data, last


class Links(NamedTuple):
    """For each transition, its row and that of its next observation."""

    rows: IntArray
    after: IntArray
    terminated: BoolArray
    truncated: BoolArray
    episodes: IntArray


def chained(
    terminated: BoolArray,
    truncated: BoolArray,
    joined: BoolArray,
    idle: BoolArray,
    usable: BoolArray,
) -> Links:
    """Each `usable` row leads to the next, if that is `joined` to it. A terminal row needs none.

    An `idle` row holds only the observation that closes an episode, and perhaps how it ended.
    """
    ended = terminated | truncated
    closed = joined & np.roll(idle, -1)
    terminated, truncated = (
        flags | (closed & ~ended & np.roll(flags, -1)) for flags in (terminated, truncated)
    )
    followed = closed | (joined & ~ended)
    kept = usable & (followed | terminated)
    rows = np.flatnonzero(kept)
    last = ~(followed & np.roll(kept, -1))[rows]
    ending = terminated[rows]
    cut = truncated[rows] | (last & ~ending)
    return Links(rows, rows + followed[rows], ending, cut, np.cumsum(last) - last)

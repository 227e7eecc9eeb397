"""Transitions from a log of steps, in which the next observation is the next row's."""

import warnings
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, BoolArray
from lspi._utils.checks import check_choice


class UnusedRowsWarning(UserWarning):
    """Some rows of a log have no next observation."""


def endings(done: Array, done_means: str | None, source: str) -> dict[str, Any]:
    """`terminated` and `truncated` from one flag that may be either."""
    if done_means is None:
        raise ValueError(
            f"{source} may be a true ending or a time limit, which are valued differently. Say "
            "which with done_means='terminated' or done_means='truncated'"
        )
    is_final = check_choice("done_means", done_means, ["terminated", "truncated"]) == "terminated"
    return {"terminated": done & is_final, "truncated": done & (not is_final)}


def chained(
    columns: dict[str, Array], acted: BoolArray | None = None
) -> tuple[dict[str, Array], int]:
    """Adds `next_observations`, and returns how many rows had to go for want of one.

    A terminal row needs none. A row that was not `acted` on only closes its episode.
    """
    if "episode_ids" in columns:
        order = np.argsort(columns["episode_ids"], kind="stable")
        columns = {name: values[order] for name, values in columns.items()}
        acted = None if acted is None else acted[order]
    terminated, truncated = columns["terminated"], columns["truncated"]
    rows = np.arange(len(terminated))
    acted = np.ones(len(rows), np.bool_) if acted is None else acted
    ids = columns.get("episode_ids", 0 * rows)
    followed = np.append(ids[1:] == ids[:-1], False)
    closes = followed & np.append(~acted[1:], False)
    followed &= closes | ~(terminated | truncated)
    kept = acted & (followed | terminated)
    after = np.where(followed, rows + 1, rows)
    breaks = ~followed | ~acted
    last = kept & ~(followed & kept[after])
    columns = columns | {
        "next_observations": columns["observations"][after],
        "truncated": truncated | (last & ~terminated),
        "episode_ids": np.cumsum(breaks) - breaks,
    }
    if "action_masks" in columns:
        columns["next_action_masks"] = columns["action_masks"][after] | ~acted[after, None]
    if unused := int(np.count_nonzero(acted & ~kept)):
        warnings.warn(
            f"{unused} of {len(rows)} rows could not be used: they are the last of an episode that "
            "was cut short, so their next observation is unknown",
            UnusedRowsWarning,
            stacklevel=4,
        )
    return {name: values[kept] for name, values in columns.items()}, unused

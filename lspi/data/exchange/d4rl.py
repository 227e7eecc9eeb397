"""The plain arrays of D4RL and d3rlpy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, flags, integers, numbers
from lspi.data.columns import common_length
from lspi.data.exchange.steps import CUT_SHORT, chained, in_runs, warn_of_unused
from lspi.data.transitions import Fields, Transitions

_CORE = ("observations", "actions", "rewards", "next_observations")


def from_d4rl(
    arrays: Mapping[str, Any], optional: Mapping[str, Any], metadata: Mapping[str, Any] | None
) -> Fields:
    if missing := [key for key in (*_CORE[:3], "terminals") if key not in arrays]:
        raise ValueError(f"the arrays lack {missing}; they have {list(arrays)}")
    given = {key: arrays[key] for key in _CORE if key in arrays} | dict(optional)
    columns = {key: numbers(key, values) for key, values in given.items() if values is not None}
    columns["terminated"] = flags("terminals", arrays["terminals"]).ravel()
    timeouts = arrays["timeouts"] if "timeouts" in arrays else 0 * columns["terminated"]
    columns["truncated"] = flags("timeouts", timeouts).ravel()
    count = common_length(columns)
    if "next_observations" in columns:
        return columns | {"metadata": metadata}
    episodes = integers("episode_ids", columns.get("episode_ids", np.zeros(count, int))).ravel()
    joined, every = np.append(np.diff(episodes) == 0, False), np.ones(count, np.bool_)
    links = chained(columns["terminated"], columns["truncated"], joined, ~every, every)
    warn_of_unused({CUT_SHORT: (unused := count - len(links.rows))}, count)
    fields: Fields = {name: values[links.rows] for name, values in columns.items()}
    if "action_masks" in columns:
        fields.setdefault("next_action_masks", columns["action_masks"][links.after])
    return fields | {
        "next_observations": columns["observations"][links.after],
        "truncated": links.truncated,
        "episode_ids": links.episodes,
        "metadata": {**(metadata or {}), "unused_rows": unused},
    }


def to_d4rl(dataset: Transitions) -> dict[str, Array]:
    """d3rlpy ignores next observations, so every break is flagged. It allows no row both flags."""
    data, last = in_runs(dataset)
    return {name: np.array(getattr(data, name)) for name in _CORE} | {
        "terminals": np.array(data.terminated),
        "timeouts": last & ~data.terminated,
    }

"""The plain arrays of D4RL and d3rlpy."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, flags, numbers
from lspi.data.columns import common_length
from lspi.data.exchange.steps import chained
from lspi.data.transitions import Fields, Transitions


def from_d4rl(arrays: Mapping[str, Any], metadata: Mapping[str, Any] | None) -> Fields:
    if missing := [
        key for key in ("observations", "actions", "rewards", "terminals") if key not in arrays
    ]:
        raise ValueError(f"the arrays lack {missing}; they have {list(arrays)}")
    keys = [
        key for key in ("observations", "actions", "rewards", "next_observations") if key in arrays
    ]
    columns: dict[str, Any] = {key: numbers(key, arrays[key]) for key in keys}
    columns["terminated"] = flags("terminals", arrays["terminals"]).ravel()
    timeouts = arrays["timeouts"] if "timeouts" in arrays else 0 * columns["terminated"]
    columns["truncated"] = flags("timeouts", timeouts).ravel()
    common_length(columns)
    if "next_observations" not in columns:
        columns, unused = chained(columns)
        metadata = {**(metadata or {}), "unused_rows": unused}
    return columns | {"metadata": metadata}


def to_d4rl(dataset: Transitions) -> dict[str, Array]:
    """Episode by episode, each marked at its end. d3rlpy allows no row both flags."""
    episodes = dataset.episode_numbers()
    data = dataset[order := np.argsort(episodes, kind="stable")]
    last = np.diff(episodes[order], append=-1) != 0
    names = ("observations", "actions", "rewards", "next_observations")
    return {name: np.array(getattr(data, name)) for name in names} | {
        "terminals": np.array(data.terminated),
        "timeouts": (data.truncated | last) & ~data.terminated,
    }

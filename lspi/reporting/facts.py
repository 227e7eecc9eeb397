"""How a dataset was understood, as plain values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lspi._utils.arrays import Array
from lspi._utils.text import printable, some
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.encoding import Column, Labels
from lspi.data.reading import Reading
from lspi.data.spaces import is_discrete
from lspi.features.relevance import idle_columns


def _spread(values: Array) -> dict[str, float]:
    return {"least": float(values.min()), "mean": float(values.mean()), "most": float(values.max())}


def _observed(column: Column, rows: Array) -> dict[str, Any]:
    facts: dict[str, Any] = {"name": column.name, "role": "observation", "kind": column.kind}
    if column.ignored:
        return facts | {"role": "ignored"}
    if column.kind == "time":
        return facts | {"cycles": list(column.cycles)}
    if isinstance(cells := column.cells(rows), Labels):
        return facts | {"categories": list(column.categories)}
    known = cells[~np.isnan(cells)]
    return facts | (_spread(known) if len(known) else {}) | {"missing": len(cells) - len(known)}


def _columns(data: Dataset) -> list[dict[str, Any]]:
    rows, observed = data.observations.reshape(len(data), -1), data.schema.columns or []
    facts = [_observed(column, rows) for column in observed]
    if not all(column.is_plain for column in observed):
        for column in idle_columns(data, observed):
            facts[observed.index(column)]["idle"] = not column.ignored
    reading = data.reading or Reading(len(data))
    for name, role in reading.roles.items():
        if others := role.removeprefix("observation").lstrip(", "):
            facts.append({"name": name, "role": others, "kind": reading.kinds.get(name, "")})
    return facts


def _action_counts(data: Dataset) -> list[Array]:
    if not is_discrete(data.action_space):
        return []
    schema = data.schema
    places = (data.actions.reshape(len(data), -1) - schema.first_actions).T
    return [
        np.bincount(own, minlength=n) for own, n in zip(places, schema.action_counts, strict=True)
    ]


def dataset_facts(source: Dataset | Chunks) -> dict[str, Any]:
    """A folder is read a chunk at a time, so its episodes are counted only by their endings."""
    rows = terminated = truncated = 0
    paid, low, high, counts = 0.0, np.inf, -np.inf, []
    for data in source if isinstance(source, Chunks) else [source]:
        rows, paid = rows + len(data), paid + float(data.rewards.sum())
        terminated += int(data.terminated.sum())
        truncated += int(data.truncated.sum())
        low, high = min(low, data.rewards.min()), max(high, data.rewards.max())
        counts.append(_action_counts(data))
    facts: dict[str, Any] = {"kind": type(source).__name__, "transitions": rows}
    if isinstance(source, Chunks):
        facts["chunks"] = len(source.paths)
    else:
        episodes = data.episode_numbers()
        facts |= {
            "episodes": int(episodes.max()) + 1,
            "length": _spread(np.bincount(episodes)),
            "return": _spread(np.bincount(episodes, data.rewards)),
        }
    facts |= {
        "terminated": terminated,
        "truncated": truncated,
        "reward": {"least": float(low), "mean": paid / rows, "most": float(high)},
        "observation_shape": list(data.observations.shape[1:]),
        "action_space": str(data.action_space),
        "action_kind": data.schema.action_kind,
        "action_shares": [
            dict(zip(map(str, data.schema.action_labels[column]), own.tolist(), strict=True))
            for column, own in enumerate(
                np.sum(each, axis=0) / rows for each in zip(*counts, strict=True)
            )
        ],
        "fields": list(data.columns),
        "gamma": data.metadata.get("gamma"),
    }
    if isinstance(source, Dataset):
        facts |= {"columns": columns} if (columns := _columns(data)) else {}
        if reading := data.reading:
            facts |= {key: getattr(reading, key) for key in ("rows", "left_out", "cuts", "notes")}
    return facts | stated_facts(data.metadata)


def stated_facts(metadata: dict[str, Any]) -> dict[str, Any]:
    keys = ("env_id", "env_kwargs", "wrappers", "agents", "maximisers", "action_names",
            "observation_columns", "unused_rows")  # fmt: skip
    return {key: metadata[key] for key in keys if key in metadata}


def stretches(rows: Sequence[int], most: int) -> str:
    """Row numbers, with each run of them shortened: "2, 4-6"."""
    runs = np.split(np.array(rows), np.flatnonzero(np.diff(rows) != 1) + 1)
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return some(texts, most)


def holding(column: dict[str, Any]) -> str:
    """What one of the facts' columns holds, in a few words."""
    if "categories" in column:
        return some(list(map(printable, column["categories"])), 12)
    if "cycles" in column:
        return f"its place in the {' and the '.join(column['cycles'])}"
    parts = ["{least:g} to {most:g}".format(**column)] if "least" in column else []
    return ", ".join(
        parts + [f"{column.get('missing', 0):,} missing"] * bool(column.get("missing"))
    )

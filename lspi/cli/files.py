"""The commands that look into files."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from lspi.agents import Agent
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.storage.loading import load

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".parquet", ".pq")
_TABLE_OPTIONS = ("observations", "action", "reward", "next_observations", "terminated",
                  "truncated", "episode", "done_means", "decimal", "encoding")  # fmt: skip


def open_any(path: Path, arguments: Namespace) -> Any:
    """A folder of chunks, a table by its suffix, or else one of our files."""
    if path.is_dir():
        return Chunks(path)
    if path.suffix.lower() not in TABLE_SUFFIXES:
        return load(path)
    options = {
        name: value for name in _TABLE_OPTIONS if (value := getattr(arguments, name)) is not None
    }
    if options.get("terminated") == "none":
        options["terminated"] = False
    return Dataset.from_table(path, **options)


def _plain_metadata(metadata: dict[str, Any]) -> dict[str, Any]:
    keys = ("env_id", "env_kwargs", "wrappers", "agents", "maximisers", "action_names",
            "observation_columns", "unused_rows")  # fmt: skip
    return {key: metadata[key] for key in keys if key in metadata}


def agent_facts(agent: Agent) -> dict[str, Any]:
    schema, report = agent.policy_.schema, getattr(agent, "report_", None)
    facts = {
        "kind": type(agent).__name__,
        "observation_shape": list(schema.observation_shape or ()),
        "action_space": str(schema.action_space),
        "gamma": agent.gamma_,
    }
    if (basis := getattr(agent, "features_", None)) is not None:
        facts |= {"features": type(basis).__name__, "weights": agent.weights_.size}
    if report is not None:
        facts |= {
            key: getattr(report, key) for key in ("status", "reason", "iterations", "diagnosis")
        }
    return facts | _plain_metadata(schema.metadata)


def dataset_facts(source: Dataset | Chunks) -> dict[str, Any]:
    """A folder is read a chunk at a time, so its episodes are counted by their endings."""
    totals, low, high = np.zeros(4), np.inf, -np.inf
    for data in source if isinstance(source, Chunks) else [source]:
        totals += len(data), data.terminated.sum(), data.truncated.sum(), data.rewards.sum()
        low, high = min(low, data.rewards.min()), max(high, data.rewards.max())
    facts = {
        "kind": type(source).__name__,
        "transitions": int(totals[0]),
        **(
            {"chunks": len(source.paths)}
            if isinstance(source, Chunks)
            else {"episodes": data.n_episodes}
        ),
        "terminated": int(totals[1]),
        "truncated": int(totals[2]),
        "reward": {"least": float(low), "mean": float(totals[3] / totals[0]), "most": float(high)},
        "observation_shape": list(data.observations.shape[1:]),
        "action_space": str(data.action_space),
        "fields": list(data.columns),
        "gamma": data.metadata.get("gamma"),
    }
    return facts | _plain_metadata(data.metadata)

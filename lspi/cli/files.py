"""Opening the logs and other files that a command names."""

from argparse import Namespace
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi.agents import Agent
from lspi.cli import lookup
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.data.tables.suffixes import is_table_file
from lspi.storage.archive import kind_of
from lspi.storage.loading import load

LAYOUT_OPTIONS = ("encoding", "delimiter", "header_row", "decimal", "time_format", "sheet")
_COLUMN_OPTIONS = (
    "observations", "action", "reward", "next_observations", "terminated", "truncated", "done",
    "episode", "step", "weight", "action_probability", "done_means", "action_names", "kinds",
    "max_gap", "skip_incomplete", "agents", "action_bounds",
)  # fmt: skip


def _box(bounds: list[float]) -> spaces.Box:
    if len(bounds) % 2 or np.any(np.greater(bounds[::2], bounds[1::2])):
        raise ValueError("--action-bounds takes the least and the most of each action column")
    return spaces.Box(np.array(bounds[::2]), np.array(bounds[1::2]), dtype=np.float64)


def _column_arguments(arguments: Namespace) -> dict[str, Any]:
    """Those of `Dataset.from_table` that the flags give."""
    options = {name: getattr(arguments, name) for name in _COLUMN_OPTIONS}
    for name in ("terminated", "step", "episode", "next_observations"):
        options[name] = False if options[name] in ("none", ["none"]) else options[name]
    options["terminated"] = True if options["terminated"] == "all" else options["terminated"]
    options["kinds"] = options["kinds"] and dict(options["kinds"])
    options["action_space"] = (bounds := options.pop("action_bounds")) and _box(bounds)
    return {name: value for name, value in options.items() if value is not None}


def open_any(
    path: Path, arguments: Namespace, fitted: Schema | None = None
) -> Dataset | Chunks | Agent:
    """A folder of chunks, a table by its suffix, or else one of our files.

    With no flags for its columns, a table is read as the one that an agent was `fitted` on.
    """
    if path.is_dir():
        return Chunks(path)
    is_ours = kind_of(path) is not None
    if is_ours or (path.suffix.lower() in ("", ".lspi") and not is_table_file(path)):
        return load(path)
    layout = {name: own for name in LAYOUT_OPTIONS if (own := getattr(arguments, name)) is not None}
    read = partial(Dataset.from_table, path, **layout)
    if (given := _column_arguments(arguments)) or fitted is None or not fitted.table_arguments:
        return read(**given)
    try:
        return read(like=fitted, **fitted.table_arguments)
    except ValueError as error:
        with suppress(ValueError):  # It may have the usual names instead.
            return read()
        raise ValueError(f"{error}. It was read as the agent's own log was") from error


def open_log(arguments: Namespace, fitted: Schema | None = None) -> Dataset | Chunks:
    if not isinstance(found := open_any(arguments.dataset, arguments, fitted), Dataset | Chunks):
        order = ". The agent comes first, then the log" if "agent" in arguments else ""
        raise ValueError(f"{arguments.dataset} holds no dataset{order}")
    return found


def agent_and_log(arguments: Namespace) -> tuple[Agent | None, Dataset]:
    agent = lookup.agent_named(arguments.agent)
    data = open_log(arguments, None if agent is None else agent.policy_.schema)
    return agent, data.load() if isinstance(data, Chunks) else data

"""The commands that look into files."""

from argparse import Namespace
from pathlib import Path
from typing import Any

from lspi.agents import Agent
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.tables.suffixes import is_table_file
from lspi.reporting.facts import stated_facts
from lspi.storage.archive import kind_of
from lspi.storage.loading import load

LAYOUT_OPTIONS = ("encoding", "delimiter", "header_row", "decimal", "time_format", "sheet")
TABLE_OPTIONS = (
    *LAYOUT_OPTIONS, "observations", "action", "reward", "next_observations", "terminated",
    "truncated", "done", "episode", "step", "weight", "action_probability", "done_means",
    "action_names", "kinds", "max_gap", "skip_incomplete",
)  # fmt: skip


def open_any(path: Path, arguments: Namespace) -> Any:
    """A folder of chunks, a table by its suffix, or else one of our files."""
    if path.is_dir():
        return Chunks(path)
    is_ours = kind_of(path) is not None
    if is_ours or (path.suffix.lower() in ("", ".lspi") and not is_table_file(path)):
        return load(path)
    options = {name: getattr(arguments, name) for name in TABLE_OPTIONS}
    for name in ("terminated", "step", "episode", "next_observations"):
        options[name] = False if options[name] in ("none", ["none"]) else options[name]
    options["terminated"] = True if options["terminated"] == "all" else options["terminated"]
    options["kinds"] = dict(options["kinds"] or ())
    return Dataset.from_table(path, **options)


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
    return facts | stated_facts(schema.metadata)

"""What `lspi inspect` prints."""

from collections.abc import Iterator
from typing import Any

from lspi._utils.text import printable, some
from lspi.agents import Agent
from lspi.learning.report import Report
from lspi.reporting.facts import holding, stated_facts, stretches

_MOST_ACTIONS = 48
_MOST_STRETCHES = 200
_IN_SECTIONS = ("columns", "left_out", "cuts", "notes")
_REPEATED_BY_COLUMNS = ("action_names", "observation_columns", "unused_rows")


def outcome_facts(report: Report) -> dict[str, Any]:
    return {key: getattr(report, key) for key in ("status", "reason", "iterations", "diagnosis")}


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
        facts |= outcome_facts(report)
    return facts | stated_facts(schema.metadata)


def _sections(facts: dict[str, Any]) -> Iterator[str]:
    from tabulate import tabulate

    if columns := facts.get("columns"):
        rows = [
            [printable(c["name"]), c["role"] + " (idle)" * c.get("idle", 0), c["kind"], holding(c)]
            for c in columns
        ]
        yield tabulate(rows, ["column", "role", "kind", "holds"], disable_numparse=True)
    lines = [
        f"{title} {len(rows):,} ({reason}): row{'s' * (len(rows) > 1)} "
        + stretches(rows, _MOST_STRETCHES)
        for key, title in (("left_out", "Left out"), ("cuts", "Cut at"))
        for reason, rows in facts.get(key, {}).items()
    ]
    if lines := lines + facts.get("notes", []):
        yield "\n".join(lines)


def as_text(facts: dict[str, Any]) -> str:
    lines, hidden = [], _IN_SECTIONS + (_REPEATED_BY_COLUMNS if "rows" in facts else ())
    for key, value in facts.items():
        if key == "action_shares":
            shares = (
                [f"{printable(name)} {part:.1%}" for name, part in own.items()] for own in value
            )
            value = "; ".join(some(own, _MOST_ACTIONS) for own in shares)
        elif isinstance(value, dict) and "least" in value:
            value = "mean {mean:.6g}, from {least:.6g} to {most:.6g}".format(**value)
        elif isinstance(value, list) and all(isinstance(each, str) for each in value):
            value = (" " if key == "diagnosis" else ", ").join(map(printable, value))
        if key not in hidden and value not in ("", None):
            lines.append(f"{key.replace('_', ' '):<20} {value}")
    return "\n\n".join(["\n".join(lines), *_sections(facts)])

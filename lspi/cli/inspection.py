"""What `lspi inspect` prints."""

from collections.abc import Iterator
from typing import Any

from lspi._utils.text import printable, some
from lspi.reporting.facts import holding, stretches

_MOST_ACTIONS = 48
_MOST_STRETCHES = 200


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
    lines = []
    for key, value in facts.items():
        if key == "action_shares":
            shares = (
                [f"{printable(name)} {part:.1%}" for name, part in own.items()] for own in value
            )
            value = "; ".join(some(own, _MOST_ACTIONS) for own in shares)
        elif isinstance(value, dict) and "least" in value:
            value = "mean {mean:.6g}, from {least:.6g} to {most:.6g}".format(**value)
        if key not in ("columns", "left_out", "cuts", "notes") and value != "":
            lines.append(f"{key.replace('_', ' '):<20} {value}")
    return "\n\n".join(["\n".join(lines), *_sections(facts)])

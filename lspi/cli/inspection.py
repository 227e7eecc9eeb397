"""What `lspi inspect` prints."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

_SHOWN = 12
_MOST_STRETCHES = 200


def _shown(text: str) -> str:
    """A cell must not move a terminal's cursor."""
    return text if text.isprintable() and text else repr(text)


def _some(items: Sequence[str], most: int = _SHOWN) -> str:
    rest = f", and {len(items) - most:,} more (--json lists all)" * (len(items) > most)
    return ", ".join(items[:most]) + rest


def _stretches(rows: Sequence[int]) -> str:
    runs = np.split(np.array(rows), np.flatnonzero(np.diff(rows) != 1) + 1)
    texts = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return _some(texts, _MOST_STRETCHES)


def _holding(column: dict[str, Any]) -> str:
    if "categories" in column:
        return _some(list(map(_shown, column["categories"])))
    if "cycles" in column:
        return f"its place in the {' and the '.join(column['cycles'])}"
    parts = ["{least:g} to {most:g}".format(**column)] if "least" in column else []
    return ", ".join(
        parts + [f"{column.get('missing', 0):,} missing"] * bool(column.get("missing"))
    )


def _sections(facts: dict[str, Any]) -> Iterator[str]:
    from tabulate import tabulate

    if columns := facts.get("columns"):
        rows = [
            [_shown(c["name"]), c["role"] + " (idle)" * c.get("idle", 0), c["kind"], _holding(c)]
            for c in columns
        ]
        yield tabulate(rows, ["column", "role", "kind", "holds"], disable_numparse=True)
    lines = [
        f"{title} {len(rows):,} ({reason}): row{'s' * (len(rows) > 1)} {_stretches(rows)}"
        for key, title in (("left_out", "Left out"), ("cuts", "Cut at"))
        for reason, rows in facts.get(key, {}).items()
    ]
    if lines := lines + facts.get("notes", []):
        yield "\n".join(lines)


def as_text(facts: dict[str, Any]) -> str:
    lines = []
    for key, value in facts.items():
        if key == "action_shares":
            shares = ([f"{_shown(name)} {part:.1%}" for name, part in own.items()] for own in value)
            value = "; ".join(_some(own, 4 * _SHOWN) for own in shares)
        elif isinstance(value, dict) and "least" in value:
            value = "mean {mean:.6g}, from {least:.6g} to {most:.6g}".format(**value)
        if key not in ("columns", "left_out", "cuts", "notes"):
            lines.append(f"{key.replace('_', ' '):<20} {value}")
    return "\n\n".join(["\n".join(lines), *_sections(facts)])

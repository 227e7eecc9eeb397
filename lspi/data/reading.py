"""The account of how a table was read, which `lspi inspect` shows."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lspi._utils.arrays import IntArray
from lspi.storage.registry import saved_type

_ROLES = {
    "observations": "observation",
    "next_observations": "next observation",
    "actions": "action",
    "rewards": "reward",
    "episode_ids": "episode",
    "weights": "weight",
    "action_probabilities": "action probability",
}


@saved_type
@dataclass(repr=False)
class Reading:
    """Rows have the numbers that an editor or a spreadsheet shows. Other tables count from 0."""

    rows: int
    roles: dict[str, str] = field(default_factory=dict)
    """What each of the table's columns was taken for."""
    kinds: dict[str, str] = field(default_factory=dict)
    """Of the columns in use. Those of the observed ones are in the schema."""
    left_out: dict[str, list[int]] = field(default_factory=dict)
    """For each reason, the rows that gave no transition."""
    cuts: dict[str, list[int]] = field(default_factory=dict)
    """For each reason, the rows at which an episode was cut in two."""
    notes: list[str] = field(default_factory=list)
    """Cells and columns that are probably not what was meant."""

    def __repr__(self) -> str:
        left_out = sum(map(len, self.left_out.values()))
        return f"Reading({self.rows:,} rows, {left_out:,} left out, {len(self.notes)} notes)"

    def leave_out(self, reason: str, rows: IntArray) -> None:
        if len(rows):
            self.left_out[reason] = sorted(rows.tolist())

    def cut(self, reason: str, rows: IntArray) -> None:
        if len(rows):
            self.cuts[reason] = sorted(rows.tolist())

    def describe(self, names: Sequence[str], found: Mapping[str, Sequence[str]]) -> None:
        for name in names:
            own = [_ROLES.get(f, f.replace("_", " ")) for f in found if name in found[f]]
            self.roles[name] = ", ".join(own) or "unused"

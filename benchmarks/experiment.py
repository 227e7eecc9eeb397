"""A declared experiment, and its stored rows: one for each setting and seed."""

import csv
import resource
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import FloatArray

RESULTS = Path(__file__).parent / "results"
SCORING = 10**6
"""Added to a run's seed for its evaluation."""
CPU = "cpu seconds"


def peak_gigabytes() -> float:
    """Of this process so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


class Rows(list[dict[str, str]]):
    limits: Mapping[str, tuple[float, float]] = {}

    def values(self, label: str, measure: str) -> FloatArray:
        """In the order of the seeds."""
        own = sorted((r for r in self if r["setting"] == label), key=lambda row: int(row["seed"]))
        return np.array([float(row[measure]) for row in own])

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(row["setting"] for row in self))


class Picture(NamedTuple):
    name: str
    caption: str
    draw: Callable[..., Any]
    """From the file's path and the stored rows or, if it `learns`, whether to be quick."""
    learns: bool = False
    """Whether it shows a run of its own, on seed 0. It is then drawn only if it is missing."""


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    method: str
    """Markdown that goes above the table."""
    run: Callable[..., dict[str, Any]]
    """From a seed and a setting's arguments to measures by name, or to several such by label."""
    settings: Mapping[str, dict[str, Any]]
    """Arguments, by label. A label's part after its last comma may be a column or an x."""
    runs: int
    formats: dict[str, str]
    """The measures to show, and the format of each."""
    pictures: Sequence[Picture] = ()
    claims: Sequence[Any] = ()
    limits: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    """The least and the most that a measure can be, where its interval might pass them."""
    quick: dict[str, Any] = field(default_factory=dict)
    """Arguments that make a run short."""
    quick_runs: int = 2
    pivot: bool = False
    """Whether the table has only the first measure, with a column for each label's last part."""
    timed: bool = False
    """Whether its runs must have the machine to themselves."""
    summary: Callable[[Rows], str] | None = None
    """Markdown to show instead of a row for each setting."""

    def stored(self, folder: Path) -> Rows:
        """In the order of the settings, however the runs came in."""
        if not (path := folder / f"{self.name}.csv").exists():
            return Rows()
        with path.open(newline="", encoding="utf-8") as file:
            rows = [row for row in csv.DictReader(file) if task_of(row) in self.settings]
        counts = Counter((row["setting"], row["seed"]) for row in rows)
        if twice := [key for key, count in counts.items() if count > 1]:
            raise ValueError(f"{path} has setting and seed {twice[0]} twice: delete one row")
        found = Rows(sorted(rows, key=lambda row: list(self.settings).index(task_of(row))))
        found.limits = self.limits
        return found

    def store(self, folder: Path, label: str, seed: int, cpu: float, found: dict[str, Any]) -> None:
        if any((task_of(row), int(row["seed"])) == (label, seed) for row in self.stored(folder)):
            return  # Another run of this experiment got there first.
        several = isinstance(next(iter(found.values())), dict)
        parts = found if several else {label: found}
        rows = [
            {"setting": own, "seed": seed}
            | ({"task": label} if several else {})
            | {name: f"{measures[name]:.6g}" for name in self.formats}
            | {CPU: f"{cpu / len(parts):.2g}"}
            for own, measures in parts.items()
        ]
        with (folder / f"{self.name}.csv").open("a+", newline="", encoding="utf-8") as file:
            file.seek(0)
            header = next(csv.reader(file), None)
            writer = csv.DictWriter(
                file, header or rows[0], extrasaction="ignore", lineterminator="\n"
            )
            if header is None:
                writer.writeheader()
            writer.writerows(rows)


def task_of(row: dict[str, str]) -> str:
    """The label of the setting whose run gave this row."""
    return row.get("task", row["setting"])

"""A declared experiment, and its stored rows: one for each setting and seed."""

import csv
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

RESULTS = Path(__file__).parent / "results"
SCORING = 10**6
"""Added to a run's seed for its evaluation."""


def peak_gigabytes() -> float:
    """Of this process so far, on Linux."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        return fresh.submit(function, *arguments).result()


@dataclass(frozen=True)
class Experiment:
    name: str
    title: str
    method: str
    """Markdown that goes above the table."""
    run: Callable[..., dict[str, float]]
    """From a seed and a setting's arguments to measures by name."""
    settings: dict[str, dict[str, Any]]
    """Arguments, by the label of their table row."""
    runs: int
    formats: dict[str, str]
    """The measures to show, and the format of each."""
    curves: tuple[str, str, dict[str, float]] | None = None
    """For a picture: the argument along x, which ends each label; the measure; and level lines."""

    def seeds(self, runs: int) -> range:
        """Settings were tuned on seeds from 1,000 up, so reported seeds stay below."""
        return range(min(runs, self.runs))

    def stored(self, folder: Path) -> list[dict[str, str]]:
        if not (path := folder / f"{self.name}.csv").exists():
            return []
        with path.open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    def store(self, folder: Path, label: str, seed: int, measures: dict[str, float]) -> None:
        with (folder / f"{self.name}.csv").open("a", newline="", encoding="utf-8") as file:
            writer = csv.writer(file, lineterminator="\n")
            if not file.tell():
                writer.writerow(["setting", "seed", *self.formats])
            writer.writerow([label, seed, *(f"{measures[name]:.6g}" for name in self.formats)])

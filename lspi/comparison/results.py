"""What a comparison measured."""

import math
from dataclasses import dataclass
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from tabulate import tabulate

from lspi import plots
from lspi._utils.intervals import mean_interval
from lspi.plots.canvas import Target

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Point(NamedTuple):
    """One run of one agent, at one checkpoint."""

    agent: str
    seed: int
    samples: int
    seconds: float
    """To collect and to learn. For a fit on an SB3 agent's samples, that fit alone."""
    score: float
    """The mean return of the test episodes."""
    exploitability: float | None


def _rising(curve: dict[int, list[Point]], x: str, y: str) -> dict[float, list[float]]:
    """The runs' y by their mean x. A checkpoint that took no less than a later one is left out."""
    kept: dict[float, list[float]] = {}
    for samples in sorted(curve, reverse=True):
        place = fmean(getattr(run, x) for run in curve[samples])
        if place < min(kept, default=math.inf):
            kept[place] = [getattr(run, y) for run in curve[samples]]
    return kept


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """What `lspi.compare` measured. It prints as a table.

    Parameters
    ----------
    env_id
        The env that all agents learned on.
    points
        Each run's score at each checkpoint.
    settings
        Those of each SB3 algorithm.
    """

    env_id: str
    points: list[Point]
    settings: dict[str, dict[str, Any]]

    def curves(self) -> dict[str, dict[int, list[Point]]]:
        """The runs, by agent and then by samples."""
        found: dict[str, dict[int, list[Point]]] = {}
        for point in self.points:
            found.setdefault(point.agent, {}).setdefault(point.samples, []).append(point)
        return found

    def __repr__(self) -> str:
        exact = self.points[0].exploitability is not None
        styles = {"seconds": ".3g", "score": ",.4g"} | ({"exploitability": ".3f"} if exact else {})
        rows = []
        for agent, curve in self.curves().items():
            last = curve[max(curve)]
            means = (
                mean_interval([getattr(run, name) for run in last], 0 if name != "score" else None)
                for name in styles
            )
            rows.append([agent, len(last), f"{max(curve):,}", *map(format, means, styles.values())])
        headers = ["agent", "runs", "samples", "seconds", "return", *["exploitability"] * exact]
        table = tabulate(rows, headers, disable_numparse=True)
        return f"{self.env_id}; mean [95% interval] at the last checkpoint\n{table}"

    def to_json(self) -> dict[str, Any]:
        points = [point._asdict() for point in self.points]
        return {"env": self.env_id, "settings": self.settings, "points": points}

    def plot(self, path: Target = None) -> "Figure":
        """Return by samples, by seconds and on SB3's samples, and any exploitability."""

        def panel(x: str, y: str, title: str, borrowed: bool = False) -> plots.Panel:
            series = {
                agent: _rising(curve, x, y)
                for agent, curve in self.curves().items()
                if (" on " in agent) == borrowed
            }
            # Intervals from few runs are cut to the range of all that were seen.
            seen = [getattr(point, y) for point in self.points]
            label = y.replace("score", "return")
            return plots.Panel(series, x, label, title, limits=(min(seen), max(seen)), log_x=True)

        panels = [
            panel("samples", "score", "By samples"),
            panel("seconds", "score", "By time"),
            panel("samples", "score", "Ours on SB3's samples", borrowed=True),
        ]
        if self.points[0].exploitability is not None:
            panels.append(panel("samples", "exploitability", "Against a best response"))
        return plots.curve_panels(panels, title=self.env_id, path=path)

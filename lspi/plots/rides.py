"""Bicycle rides, seen from above."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.plots.canvas import COLOURS, Target, finish, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Ride(NamedTuple):
    """A bicycle's path, and how it ended.

    Parameters
    ----------
    name
        For the legend.
    points
        (n, 2), in metres.
    outcome
        "fell", "reached the goal" or "ran out of time".
    """

    name: str
    points: FloatArray
    outcome: str


def bicycle_paths(rides: Sequence[Ride], *, title: str = "ride", path: Target = None) -> "Figure":
    """Rides seen from above, dark to light, with a cross where one fell.

    Parameters
    ----------
    rides
        In the order of their colours.
    title
        Of the legend.
    path
        A file to save the figure to, in the format of its suffix.
    """
    from matplotlib import colormaps

    figure, axes = new_figure(9, 4.8)
    lines = []
    for ride, colour in zip(
        rides, colormaps["plasma"](np.linspace(0, 0.85, len(rides))), strict=True
    ):
        lines += axes.plot(*ride.points.T, color=colour, linewidth=1.4)
        if ride.outcome == "fell":
            axes.plot(*ride.points[-1], "x", color=colour, markersize=8, markeredgewidth=2)
    for name, x, colour in (("start", 0, "black"), ("goal", 1000, COLOURS[2])):
        axes.plot(x, 0, "o", color=colour)
        axes.annotate(name, (x, 0), (0, -16), textcoords="offset points", ha="center")
    axes.set(xlabel="x (m)", ylabel="y (m)")
    axes.set_aspect("equal", adjustable="datalim")
    axes.grid(alpha=0.3)
    names = [f"{ride.name}: {ride.outcome}" for ride in rides]
    figure.legend(
        lines, names, title=title, loc="outside right upper", fontsize=8, ncols=len(rides) // 24 + 1
    )
    return finish(figure, path)

"""Scores against samples or seconds, with their intervals."""

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lspi._utils.intervals import mean_interval
from lspi.plots.canvas import COLOURS, Target, finish, new_figure

if TYPE_CHECKING:
    from matplotlib.figure import Figure

AGENT_COLOURS = {
    **dict.fromkeys(["LSPI", "TeamLSPI", "MinimaxLSPI", "TeamMinimaxLSPI"], "#0072b2"),
    "Q-learning with replay": "#009e73",
    **dict.fromkeys(["Q-learning", "Minimax-Q"], "#e69f00"),
    "Approximate LP": "#332288",
    "Distributed reward": "#882255",
    "Distributed value": "#56b4e9",
    "λ-policy iteration": "#999933",
    "DQN": "#d55e00",
    **dict.fromkeys(["PPO", "MaskablePPO"], "#cc79a7"),
    "A2C": "#8c564b",
    "SAC": "#d55e00",
    "TD3": "#009e73",
    "Random": "#777777",
}

_STROKES = [("-", "o"), ("--", "s"), (":", "^"), ("-.", "D")]


class Panel(NamedTuple):
    """One panel of `curve_panels`.

    Parameters
    ----------
    series
        For each named curve, the runs' scores at each x.
    x_label, y_label, title
        The texts around it.
    levels
        Horizontal lines, by name.
    limits
        The least and the most that a score can be.
    log_x, log_y
        Whether that axis is logarithmic.
    """

    series: Mapping[str, Mapping[Any, Any]]
    x_label: str
    y_label: str
    title: str = ""
    levels: Mapping[str, float] = {}
    limits: tuple[float | None, float | None] = (None, None)
    log_x: bool = False
    log_y: bool = False


def colour_of(name: str) -> str | None:
    """That of the agent which the name begins with or, in "A on B's samples", of B."""
    name = name.partition(" on ")[2] if name.endswith("'s samples") else name
    return next((colour for start, colour in AGENT_COLOURS.items() if name.startswith(start)), None)


def _draw_band(axes: Any, amounts: list[Any], low: Any, high: Any, style: dict[str, Any]) -> None:
    colour = style["color"]
    if len(amounts) == 1:
        axes.vlines(amounts, low, high, color=colour, alpha=0.3, linewidth=4)
        return
    # Overlapping shades blend, so each band has an outline in its curve's colour and dashes.
    axes.fill_between(
        amounts, low, high, facecolor=(colour, 0.07), edgecolor=(colour, 0.7), linewidth=0.7,
        linestyle=style["linestyle"],
    )  # fmt: skip


def _draw_curves(axes: Any, panel: Panel, styles: dict[str, dict[str, Any]]) -> dict[str, Any]:
    lines = {}
    for name, runs in panel.series.items():
        amounts = sorted(runs)
        estimates = [mean_interval(np.ravel(runs[x]), *panel.limits) for x in amounts]
        mean, low, high = np.array(estimates).T
        (lines[name],) = axes.plot(amounts, mean, **styles[name])
        _draw_band(axes, amounts, low, high, styles[name])
    for name, level in panel.levels.items():
        lines[name] = axes.axhline(level, color="black", linestyle=":", linewidth=1.2)
    axes.set(xlabel=panel.x_label, ylabel=panel.y_label, title=panel.title)
    for axis, logarithmic in ((axes.xaxis, panel.log_x), (axes.yaxis, panel.log_y)):
        if logarithmic:  # The usual labels are formulas, which `finish` turns off.
            axes.set(**{f"{axis.axis_name}scale": "log"})
            axis.set_major_formatter("{x:,g}")
            axis.set_minor_formatter("")
    axes.grid(alpha=0.3)
    return lines


def _styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Curves of one colour differ in their dashes and markers."""
    styles: dict[str, dict[str, Any]] = {}
    for name in dict.fromkeys(names):
        taken = [style["color"] for style in styles.values()]
        colour = colour_of(str(name)) or min(COLOURS, key=taken.count)
        dashes, marker = _STROKES[taken.count(colour) % len(_STROKES)]
        width = 1.4 if styles else 3.0  # So that the first shows from under a later one.
        size = {"linewidth": width, "markersize": 1.5 + 2 * width}
        styles[name] = {"color": colour, "linestyle": dashes, "marker": marker} | size
    return styles


def curve_panels(panels: Sequence[Panel], *, title: str = "", path: Target = None) -> "Figure":
    """Means with 95% intervals, side by side above one legend.

    Parameters
    ----------
    panels
        From left to right. Those with equal y labels share a scale.
    title
        Above them all.
    path
        A file to save the figure to, in the format of its suffix.
    """
    if not (panels and all(runs for panel in panels for runs in panel.series.values())):
        raise ValueError("there are no scores to plot")
    figure, grid = new_figure(max(6.4, 4.0 * len(panels)), 4.2, len(panels))
    styles = _styles(name for panel in panels for name in panel.series)
    lines: dict[str, Any] = {}
    scales: dict[str, Any] = {}
    for axes, panel in zip(np.ravel(grid), panels, strict=True):
        if (first := scales.setdefault(panel.y_label, axes)) is not axes:
            axes.sharey(first)
        lines |= _draw_curves(axes, panel, styles)
    if list(lines) != [""]:
        names, columns = list(map(str, lines)), min(len(lines), 1 + len(panels), 4)
        figure.legend([*lines.values()], names, loc="outside lower center", ncols=columns)
    figure.suptitle(title)
    return finish(figure, path)


def learning_curve(
    amounts: Sequence[float],
    scores: Any,
    *,
    x_label: str = "training episodes",
    y_label: str = "return",
    path: Target = None,
) -> "Figure":
    """The mean score with its 95% interval, against the amount of data.

    Parameters
    ----------
    amounts
        The points on the x axis.
    scores
        `scores[i]` are the runs at `amounts[i]`. A dict of such lists gives a named curve for each.
    x_label, y_label
        The axes' texts.
    path
        A file to save the figure to, in the format of its suffix.
    """
    curves = scores if isinstance(scores, Mapping) else {"": scores}
    for name, runs in curves.items():
        if len(runs) != len(amounts):
            raise ValueError(f"scores {name!r} has {len(runs)} entries for {len(amounts)} amounts")
    if len(set(amounts)) < len(amounts):
        raise ValueError("an amount is repeated: put all of its runs in one entry of scores")
    series = {name: dict(zip(amounts, runs, strict=True)) for name, runs in curves.items()}
    return curve_panels([Panel(series, x_label, y_label)], path=path)

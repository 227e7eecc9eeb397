"""Making and saving a figure, without pyplot's global state or a screen."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from lspi.storage.archive import replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Target: TypeAlias = str | PathLike[str] | None

COLOURS = ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#f0e442", "#777777"]


def new_figure(
    width: float = 6.4, height: float = 4.2, columns: int = 1, rows: int = 1
) -> tuple["Figure", Any]:
    from lspi.plots.figure import NotebookFigure

    figure = NotebookFigure((width, height), dpi=120, layout="constrained")
    return figure, figure.subplots(rows, columns)


def finish(figure: "Figure", path: Target) -> "Figure":
    from matplotlib.text import Text

    for text in figure.findobj(Text):
        text.set_parse_math(False)  # A user's label with two $ signs is not a formula.
    if path is not None:
        with replacing(path) as file:
            figure.savefig(file, format=Path(path).suffix[1:] or "png")
    return figure

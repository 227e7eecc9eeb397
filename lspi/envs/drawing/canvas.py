"""A few smooth shapes on a white picture."""

from typing import TypeAlias

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lspi._utils.arrays import Array

Point: TypeAlias = tuple[float, float] | Array

INK, GREY, PALE = "#222222", "#999999", "#e8e8e8"
BLUE, ORANGE, GREEN, RED, GOLD = "#0072b2", "#e69f00", "#009e73", "#d55e00", "#f0e442"
_ZOOM = 2  # Pillow does not smooth edges, so draw large and shrink.


class Canvas:
    def __init__(self, width: int, height: int) -> None:
        self._image = Image.new("RGB", (width * _ZOOM, height * _ZOOM), "white")
        self._pen = ImageDraw.Draw(self._image)

    def line(self, start: Point, end: Point, colour: str = INK, width: float = 2) -> None:
        self._pen.line(_zoomed(start, end), colour, round(width * _ZOOM))

    def box(self, low: Point, high: Point, colour: str, outline: str | None = None) -> None:
        self._pen.rectangle(_zoomed(low, high), colour, outline, _ZOOM)

    def disc(self, centre: Point, radius: float, colour: str, outline: str | None = None) -> None:
        x, y = centre
        corners = _zoomed((x - radius, y - radius), (x + radius, y + radius))
        self._pen.ellipse(corners, colour, outline, _ZOOM)

    def text(self, centre: Point, words: str, colour: str = INK, size: int = 14) -> None:
        x, y = _zoomed(centre)
        self._pen.text((x, y), words, colour, ImageFont.load_default(size * _ZOOM), anchor="mm")

    def legend(self, y: float, colours: dict[str, str]) -> None:
        """A row of named dots, across the picture."""
        gap = self._image.width / _ZOOM / len(colours)
        for place, (name, colour) in enumerate(colours.items()):
            middle = gap * (place + 0.5) + 6
            self.disc((middle - 3.4 * len(name) - 11, y), 6, colour, GREY)
            self.text((middle, y), name)

    def pixels(self) -> Array:
        return np.array(self._image.reduce(_ZOOM))


def _zoomed(*points: Point) -> list[float]:
    return [float(value) * _ZOOM for point in points for value in point]

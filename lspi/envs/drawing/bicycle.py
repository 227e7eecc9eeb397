import math

from lspi._utils.arrays import Array
from lspi.envs import bicycle as rules
from lspi.envs.drawing.canvas import BLUE, GREEN, GREY, INK, ORANGE, PALE, RED, Canvas, Point


def draw(bicycle: rules.Bicycle, state: Array) -> Array:
    """A map with the start, the goal and the bicycle, and beside it the rider from behind."""
    canvas = Canvas(640, 300)
    x, y = state[rules.BACK_X], state[rules.BACK_Y]
    zoom = 0.38 / max(1.0, abs(x - 500) / 560, abs(y) / 300)

    def on_map(x: float, y: float) -> Point:
        return 230 + zoom * (x - 500), 140 - zoom * y

    canvas.line(on_map(0, 0), on_map(rules.GOAL_X, 0), PALE)
    canvas.disc(on_map(0, 0), 4, GREY)
    canvas.disc(on_map(rules.GOAL_X, 0), 8, GREEN)
    here = on_map(x, y)
    heading = math.atan2(state[rules.FRONT_Y] - y, state[rules.FRONT_X] - x)
    canvas.line(here, (here[0] + 20 * math.cos(heading), here[1] - 20 * math.sin(heading)), BLUE, 3)
    canvas.disc(here, 5, BLUE)
    canvas.text((230, 280), f"{math.hypot(rules.GOAL_X - x, y):.0f} m to the goal")

    tilt = state[rules.TILT]

    def on_rider(height: float, across: float = 0.0) -> Point:
        sin, cos = math.sin(tilt), math.cos(tilt)
        return 555 + height * sin + across * cos, 250 - height * cos + across * sin

    colour = RED if abs(tilt) > rules.MAX_TILT else ORANGE
    canvas.line((470, 10), (470, 290), PALE)
    canvas.line((490, 250), (620, 250), GREY)
    canvas.line(on_rider(0), on_rider(75), INK, 7)
    bar = 32 * math.cos(state[rules.STEER])
    canvas.line(on_rider(115, -bar), on_rider(115, bar), INK, 4)
    canvas.line(on_rider(75), on_rider(165), colour, 16)
    canvas.disc(on_rider(183), 14, colour)
    canvas.text((555, 280), f"tilt {math.degrees(tilt):+.1f}°")
    return canvas.pixels()

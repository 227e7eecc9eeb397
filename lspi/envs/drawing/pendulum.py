import math

from lspi._utils.arrays import Array
from lspi.envs.drawing.canvas import BLUE, GREY, INK, ORANGE, RED, Canvas
from lspi.envs.pendulum import Pendulum


def draw(pendulum: Pendulum, state: Array) -> Array:
    """The pole on its cart. The cart's position is no part of the state."""
    canvas = Canvas(400, 280)
    angle = state[0]
    canvas.line((20, 240), (380, 240), GREY)
    canvas.box((160, 200), (240, 226), BLUE)
    for x in (178, 222):
        canvas.disc((x, 230), 9, INK)
    tip = (200 + 160 * math.sin(angle), 200 - 160 * math.cos(angle))
    colour = RED if abs(angle) > math.pi / 2 else ORANGE
    canvas.line((200, 200), tip, colour, 7)
    canvas.disc(tip, 11, colour)
    canvas.disc((200, 200), 5, INK)
    canvas.text((200, 262), f"angle {math.degrees(angle):+.0f}°")
    return canvas.pixels()

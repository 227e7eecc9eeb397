from lspi._utils.arrays import Array
from lspi.envs.drawing.canvas import BLUE, GREEN, GREY, ORANGE, Canvas
from lspi.envs.flow_control import FlowControl


def draw(flow: FlowControl, state: Array) -> Array:
    """The buffer between the router and the server, filled from the server's end."""
    canvas = Canvas(640, 140)
    canvas.line((50, 60), (590, 60), GREY)
    canvas.box((120, 40), (520, 80), "white", GREY)
    canvas.box((520 - 400 * state[0] / flow.capacity, 40), (520, 80), GREEN)
    for x, name, colour in ((50, "router", BLUE), (590, "server", ORANGE)):
        canvas.disc((x, 60), 32, colour)
        canvas.text((x, 60), name, "white")
    canvas.text((320, 110), f"{state[0]} of {flow.capacity} jobs")
    return canvas.pixels()

from lspi._utils.arrays import Array
from lspi.envs.drawing.canvas import BLUE, GREEN, GREY, ORANGE, RED, Canvas
from lspi.envs.team_flow_control import TeamFlowControl


def draw(network: TeamFlowControl, state: Array) -> Array:
    """Routers above, servers below. The buffers are green while they are level."""
    canvas = Canvas(640, 340)
    router_gap, server_gap = 600 / len(network.wiring), 600 / network.n_servers
    radius = min(14, 0.35 * min(router_gap, server_gap))
    for i, links in enumerate(network.wiring):
        router = (20 + router_gap * (i + 0.5), 35)
        for j in links:
            canvas.line(router, (20 + server_gap * (j + 0.5), 140), GREY, 1.5)
        canvas.disc(router, radius, BLUE)
    colour = GREEN if state.max() - state.min() <= network.parameters[-1] else RED
    for j, length in enumerate(state):
        x = 20 + server_gap * (j + 0.5)
        canvas.box((x - radius, 140), (x + radius, 280), "white", GREY)
        canvas.box((x - radius, 280 - 140 * length / network.capacity), (x + radius, 280), colour)
        canvas.disc((x, 305), radius, ORANGE)
    return canvas.pixels()

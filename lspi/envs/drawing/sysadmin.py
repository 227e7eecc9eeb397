from lspi._utils.arrays import Array
from lspi.envs.drawing.canvas import GREEN, GREY, INK, ORANGE, RED, Canvas
from lspi.envs.drawing.network import positions
from lspi.envs.sysadmin import SysAdmin


def draw(network: SysAdmin, state: Array) -> Array:
    """Machines coloured by status, with a dot for a job. An edge has a bead at its child's end."""
    canvas = Canvas(440, 470)
    edges = tuple((parent, child) for parent, child in network.edges.tolist())
    points = 40 + 360 * positions(network.n_machines, edges)
    radius = min(18.0, max(300 / network.n_machines, 2.5))
    for parent, child in edges:
        canvas.line(points[parent], points[child], GREY, 1.5)
        canvas.disc(0.25 * points[parent] + 0.75 * points[child], min(3, radius / 3), GREY)
    for point, (status, load) in zip(points, state.reshape(-1, 2), strict=True):
        canvas.disc(point, radius, (GREEN, ORANGE, RED)[status])
        if load:
            canvas.disc(point, 0.4 * radius, ("white", INK)[load - 1])
    canvas.legend(
        450, {"good": GREEN, "faulty": ORANGE, "dead": RED, "loaded": "white", "done": INK}
    )
    return canvas.pixels()

from lspi._utils.arrays import Array
from lspi.envs.drawing.canvas import BLUE, GREEN, GREY, PALE, RED, Canvas
from lspi.envs.drawing.network import positions
from lspi.envs.power_grid import LEVELS, PowerGrid, node_voltages


def draw(grid: PowerGrid, state: Array) -> Array:
    """Each node's voltage and each link's resistance. A customer who is short is red."""
    canvas = Canvas(480, 524)
    ends = tuple((a, b) for a, b in grid.parameters[0].tolist())
    points = 45 + 390 * positions(len(grid.nodes), ends)
    for (a, b), level in zip(ends, state, strict=True):
        canvas.line(points[a], points[b], GREY, LEVELS - level)
        canvas.disc(middle := (points[a] + points[b]) / 2, 13, "white", GREY)
        canvas.text(middle, str(2**level))
    for node, point, volts in zip(
        grid.nodes, points, node_voltages(grid.parameters, state), strict=True
    ):
        label, colour = f"{volts:.1f} V", BLUE if node in grid.providers else PALE
        if node in grid.customers:
            wanted = grid.customers[node][1]
            label, colour = f"{volts:.1f}/{wanted:g}", GREEN if volts >= wanted else RED
        canvas.disc(point, 28, colour)
        canvas.text(point, label, "black" if colour == PALE else "white", 13)
    canvas.legend(484, {"provider": BLUE, "distributor": PALE, "served": GREEN, "short": RED})
    key = "Customers show volts / volts wanted. Links show their resistance."
    canvas.text((240, 508), key, size=13)
    return canvas.pixels()

from lspi._utils.arrays import Array
from lspi.envs.drawing.canvas import BLUE, INK, ORANGE, PALE, Canvas, Point
from lspi.envs.soccer import BALL, Soccer


def draw(soccer: Soccer, state: Array) -> Array:
    """The pitch, each goal in its defender's colour, the players and the ball."""
    cell = 400 / max(soccer.rows, soccer.columns)
    canvas = Canvas(round(cell * soccer.columns) + 60, round(cell * soccer.rows) + 40)

    def corner(row: float, column: float) -> Point:
        return 30 + cell * column, 20 + cell * row

    for row in range(soccer.rows + 1):
        canvas.line(corner(row, 0), corner(row, soccer.columns), PALE, 1)
    for column in range(soccer.columns + 1):
        canvas.line(corner(0, column), corner(soccer.rows, column), PALE, 1)
    post, radius = soccer.rows // 4, max(0.34 * cell, 6)
    for player, colour in enumerate((BLUE, ORANGE)):
        line = player * soccer.columns
        canvas.line(corner(post, line), corner(soccer.rows - post, line), colour, 8)
        centre = corner(state[2 * player] + 0.5, state[2 * player + 1] + 0.5)
        canvas.disc(centre, radius, colour)
        if state[BALL] == player:
            canvas.disc(centre, 0.45 * radius, "white", INK)
    return canvas.pixels()

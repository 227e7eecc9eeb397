from lspi._utils.arrays import Array
from lspi.envs.drawing.canvas import BLUE, GREY, ORANGE, Canvas
from lspi.envs.tetris import Tetris
from lspi.envs.tetris_kernels import COLUMNS


def draw(game: Tetris, state: Array) -> Array:
    """The board, and above it the piece to be placed."""
    cell = max(min(20, 1200 // game.width), 2)
    canvas = Canvas(cell * (game.width + 2), cell * (game.height + 5))
    floor = cell * (game.height + 4)
    canvas.box((cell, 4 * cell), (cell * (game.width + 1), floor), "white", GREY)
    above = (game.width // 2 - 2, game.height + 1)
    for columns, (left, bottom), colour in (
        (state[:-1], (0, 0), BLUE),
        (COLUMNS[state[-1], 0], above, ORANGE),
    ):
        for j, column in enumerate(columns.tolist()):
            for row in (row for row in range(column.bit_length()) if column >> row & 1):
                x, y = cell * (1 + left + j), floor - cell * (1 + bottom + row)
                canvas.box((x, y), (x + cell, y + cell), colour, "white")
    return canvas.pixels()

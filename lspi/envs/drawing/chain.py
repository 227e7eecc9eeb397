import numpy as np

from lspi._utils.arrays import Array
from lspi.envs.chain import ChainWalk
from lspi.envs.drawing.canvas import BLUE, GOLD, GREY, PALE, Canvas


def draw(chain: ChainWalk, state: Array) -> Array:
    """The states in a row, the rewarded ones in gold, and the walker."""
    canvas = Canvas(640, 120)
    gap = 600 / chain.n_states
    radius = min(24.0, max(0.42 * gap, 1.0))
    canvas.line((20 + gap / 2, 50), (620 - gap / 2, 50), GREY)
    shown = range(chain.n_states) if gap >= 3 else np.flatnonzero(chain.rewards)
    for position in shown:
        colour = GOLD if chain.rewards[position] else PALE
        canvas.disc((20 + gap * (position + 0.5), 50), radius, colour, GREY)
    canvas.disc((20 + gap * (state[0] + 0.5), 50), max(0.65 * radius, 4), BLUE)
    canvas.text((320, 100), f"state {state[0]}")
    return canvas.pixels()

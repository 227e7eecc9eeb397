"""Two-player grid soccer (thesis §9.7)."""

from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, FloatArray, IntArray, refuse_rows
from lspi._utils.checks import check_int, check_number
from lspi._utils.compiled import inlined
from lspi.envs.domain import Domain
from lspi.envs.parallel import DomainParallelEnv

BALL = 4


@inlined
def _advance(
    parameters: IntArray, state: IntArray, actions: IntArray, noise: FloatArray
) -> tuple[float, bool, bool]:
    rows, columns = parameters[0], parameters[1]
    first = int(noise[0] >= 0.5)
    reward = 0.0
    for turn in range(2):
        mover = first ^ turn
        own, other, action = 2 * mover, 2 - 2 * mover, actions[mover]
        row = state[own] + (action == 1) - (action == 0)
        column = state[own + 1] + (action == 3) - (action == 2)
        in_goal = (column == (-1 if mover else columns)) & (rows // 4 <= row < rows - rows // 4)
        if in_goal & (state[BALL] == mover):
            reward = 1.0 - 2 * mover
            break
        if (row == state[other]) & (column == state[other + 1]):
            state[BALL] = 1 - mover  # Whoever runs into the other is without the ball.
        else:
            state[own] = min(max(row, 0), rows - 1)
            state[own + 1] = min(max(column, 0), columns - 1)
    return reward, reward != 0, False


class Soccer(Domain):
    """`player_0` maximises and attacks to the right; `player_1` attacks to the left.

    - State: row and column of player 0, row and column of player 1, and who has the ball. They
      start in random rows of their own end columns, and a coin gives the ball.
    - Actions 0 to 4: up, down, left, right, stand. A coin decides who moves first. A move into a
      wall or the other player does not happen, and a holder who runs into the other loses the ball.
    - Reward: ±1 for carrying the ball out through the opponent's goal, which terminates. The goal
      is the middle half of the rows.
    - γ is 0.9 on up to 16 cells and 0.8 on larger grids, unless `gamma` is given.
    """

    advance = staticmethod(_advance)
    drawing = "soccer"
    action_meanings = ("up", "down", "left", "right", "stand")
    agents = ("player_0", "player_1")
    maximisers = ("player_0",)

    def __init__(self, rows: int = 4, columns: int = 4, gamma: float | None = None) -> None:
        self.rows = rows = check_int("rows", rows)
        self.columns = columns = check_int("columns", columns, 2)
        usual = 0.9 if rows * columns <= 16 else 0.8
        self.gamma = usual if gamma is None else check_number("gamma", gamma, 0, 1)
        self.parameters = np.array([rows, columns])
        self.set_whole_states(np.array([rows - 1, columns - 1, rows - 1, columns - 1, 1]))
        self.action_space = spaces.MultiDiscrete([5, 5])

    def start(self, count: int, rng: np.random.Generator) -> IntArray:
        states = (rng.random((count, 5)) * [self.rows, 0, self.rows, 0, 2]).astype(np.int64)
        states[:, 3] = self.columns - 1
        return states

    def start_chances(self, states: Array) -> FloatArray:
        return ((states[:, 1] == 0) & (states[:, 3] == self.columns - 1)) / (2 * self.rows**2)

    def as_states(self, values: Any) -> IntArray:
        states = super().as_states(values)
        together = (states[:, :2] == states[:, 2:4]).all(axis=1)
        refuse_rows("state", together, states, "has both players in one cell")
        return states

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        return np.array([0.5, 0.5]), np.array([[0.0], [0.5]])

    def all_states(self) -> IntArray:
        states = self.state_grid()
        return states[(states[:, :2] != states[:, 2:4]).any(axis=1)]


class SoccerEnv(DomainParallelEnv):
    __doc__ = Soccer.__doc__
    rules = Soccer
    env_id = "LSPI/Soccer-v0"

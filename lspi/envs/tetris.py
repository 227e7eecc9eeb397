"""Tetris, as it is studied in reinforcement learning (thesis §9.4)."""

from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, flags, numbers, refuse_rows
from lspi._utils.checks import check_int
from lspi.envs import tetris_kernels as kernels
from lspi.envs.domain import Domain
from lspi.envs.single import DomainEnv
from lspi.envs.vector import DomainVectorEnv

MAX_WIDTH, MAX_HEIGHT = 1000, 58


class Tetris(Domain):
    """Drop each piece straight down, with no preview. The seven are equally likely.

    - Observation: the cells from the bottom row up, then the piece, one-hot in the order IOTSZJL.
    - State: each column as an integer whose bit r is row r, then the piece's number. An observation
      may stand for a state.
    - Actions: clockwise turns × `width` + the piece's leftmost column. The legal ones are in
      `info["action_mask"]` and `action_masks()`. An illegal one plays the nearest legal: a turn
      that repeats an earlier one plays that, and a piece over the edge moves in.
    - Reward: the rows cleared. A piece that sticks out above the board clears nothing and
      terminates. γ = 1.
    """

    advance = staticmethod(kernels.advance)
    drawing = "tetris"
    gamma = 1.0
    render_fps = 8

    def __init__(self, width: int = 10, height: int = 20) -> None:
        self.width = width = check_int("width", width, 4, MAX_WIDTH)
        self.height = height = check_int("height", height, 4, MAX_HEIGHT)
        self.parameters = np.array([width, height])
        self.set_whole_states(np.array([(1 << height) - 1] * width + [6]))
        self.observation_space = spaces.Box(0, 1, (width * height + 7,), np.int8)
        self.action_space = spaces.Discrete(4 * width)
        turns, columns = np.divmod(np.arange(4 * width), width)
        inside = columns + kernels.WIDTHS[:, turns] <= width
        self._legal = inside & (turns < kernels.ROTATIONS[:, None])

    def start(self, count: int, rng: np.random.Generator) -> IntArray:
        states = np.zeros((count, self.width + 1), np.int64)
        states[:, -1] = rng.integers(7, size=count)
        return states

    def observe(self, states: Array) -> Array:
        return kernels.observe(self._rows(states), self.height)

    def observe_one(self, state: Array) -> Array:
        return kernels.observe(state[None], self.height)[0]

    def action_masks(self, states: Array) -> BoolArray:
        return self._legal.take(states[:, -1], axis=0)

    def as_states(self, values: Any) -> IntArray:
        size = self.width * self.height + 7
        if np.shape(values)[-1:] == (size,):
            cells = numbers("observation", values).reshape(-1, size)
            values = np.zeros((len(cells), self.width + 1), np.int64)
            if kernels.read_states(cells, self.width, self.height, values):
                return values
            cells = flags("observation", cells)
            refuse_rows(
                "observation", cells[:, -7:].sum(axis=1) != 1, cells[:, -7:], "is not one piece"
            )
        states = super().as_states(values)
        full = np.bitwise_and.reduce(states[:, :-1], axis=1)
        refuse_rows("state", full != 0, states, "has a full row")
        return states

    def noise_cases(self) -> tuple[FloatArray, FloatArray]:
        return self.cases_between(np.arange(7) / 7)


class TetrisEnv(DomainEnv):
    __doc__ = Tetris.__doc__
    rules = Tetris


class TetrisVectorEnv(DomainVectorEnv):
    rules = Tetris

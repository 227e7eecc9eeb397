"""Tetris bases: of a move, to choose by, and of a board, to value it."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
from gymnasium import Space

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.checks import check_choice, check_int
from lspi._utils.threads import workers
from lspi.envs import tetris_kernels as kernels
from lspi.envs.simulator import Totals
from lspi.envs.tetris import Tetris
from lspi.features.basis import Basis
from lspi.storage.registry import saved_type

_KINDS = {
    "nine": kernels.NINE,
    "rich": kernels.RICH,
    "graded": kernels.RICH,
    "thesis": kernels.THESIS,
    "bertsekas": kernels.BERTSEKAS,
    "lookahead": kernels.LOOKAHEAD,
}
_PIECES_A_CALL = 200_000
_PARTS = 8
_HOLED_ROWS, _HOLED_ROWS_BY_ROOM = 7, 23


@dataclass(eq=False)
class _OnBoard(Basis):
    kind: str = "nine"
    width: int = 10
    height: int = 20
    headroom: int = 10

    def __post_init__(self) -> None:
        self._game = Tetris(self.width, self.height)
        self._kind = _KINDS[check_choice("kind", self.kind, _KINDS)]
        self._size = (9, 9 + kernels.RICH_EXTRAS, 10, 2 * self.width + 2, 2 * self.width + 3)[
            self._kind
        ]
        self._uncounted_rows = max(self.height - check_int("headroom", self.headroom), 0)

    def _with_headroom(self, features: FloatArray) -> FloatArray:
        """Counting all of a tall board's room would turn a learned cost of holes into a gain."""
        if self._kind == kernels.RICH:
            features[..., _HOLED_ROWS_BY_ROOM] -= self._uncounted_rows * features[..., _HOLED_ROWS]
        return features

    def suited_to(self, observation_space: Space[Any] | None) -> Self:
        """For a board of the same width and another height."""
        shape = getattr(observation_space, "shape", None) or (0,)
        height, extra = divmod(shape[0] - 7, self.width)
        return (
            self if extra or height < 4 or height == self.height else replace(self, height=height)
        )

    def _states(self, observations: Array) -> IntArray:
        if observations.shape[1:] != self._game.observation_space.shape:
            raise ValueError(
                f"this basis is for a {self.width}×{self.height} board, which observations of "
                f"shape {observations.shape[1:]} are not from: give it width and height"
            )
        return self._game.as_states(observations)


@saved_type
@dataclass(eq=False)
class TetrisBasis(_OnBoard):
    """Features of each move, with one set of weights. A move that loses has zeros, and comes last.

    - "nine": landing height, eroded cells, row and column transitions, holes, wells, hole depth,
      rows with a hole, and diversity. Dellacherie's are the first six.
    - "rich": those and 16 of ours, on which pieces still fit, the ceiling and the top hole.
    - "graded": the rich features, and the same again times the pile's mean height, as a share of
      `headroom` up to 1. A player can then weigh them in one way when safe and another in danger.
    - "thesis": greatest height, holes, roughness and mean height; their changes; rows cleared; 1.
    - "bertsekas": after the move, 1, the heights, their steps, the greatest height and the holes.
    - "lookahead": those, and then the rows cleared.

    Parameters
    ----------
    kind
        One of those names.
    width, height
        The size of the board.
    headroom
        One rich feature is the rows with a hole, times the room above the pile. It takes a board
        to be at most this high, so that weights from a low board suit a tall one.
    """

    zero_comes_last = True

    def transform(self, observations: Array) -> FloatArray:
        states = self._states(observations)
        features = self._with_headroom(
            kernels.move_features(states, self.height, self._kind, self._size)
        )
        if self.kind != "graded":
            return features
        danger = self._grades(np.frexp(states[:, :-1])[1].sum(axis=1))[:, 1:, None]
        return np.concatenate([features, danger * features], axis=2)

    def _grades(self, total_heights: IntArray) -> FloatArray:
        """What multiplies each copy of the features, for boards whose heights have these totals."""
        danger = np.minimum(total_heights / self.width / self.headroom, 1)
        return np.vander(danger, 2 if self.kind == "graded" else 1, increasing=True)

    def play(
        self,
        simulator: Any,
        weights: FloatArray,
        states: Array,
        seeds: IntArray,
        limit: int,
        gamma: float,
    ) -> Totals | None:
        same = type(simulator) is Tetris and (simulator.parameters == self._game.parameters).all()
        grades = self._grades(np.arange(self.width * self.height + 1))
        if not same or weights.shape != (grades.shape[1] * self._size,):
            return None
        totals = Totals.starting(simulator.as_states(states))
        weights = grades @ (
            weights.reshape(-1, self._size) @ self._with_headroom(np.eye(self._size)).T
        )
        cuts = np.linspace(0, len(states), min(_PARTS, len(states)) + 1).astype(int)
        parts = [slice(first, last) for first, last in pairwise(cuts)]

        def go_on(rows: slice) -> bool:
            settings = (simulator.parameters, self._kind, weights, gamma, limit, _PIECES_A_CALL)
            games: list[Any] = [column[rows] for column in (seeds, *totals)]
            return kernels.play(*settings, *games)

        with workers(None, len(parts)) as run:
            while parts:  # In short calls, so that Ctrl-C is heard.
                parts = [
                    part for part, over in zip(parts, run(go_on, parts), strict=True) if not over
                ]
        return totals


@saved_type
@dataclass(eq=False)
class TetrisBoardBasis(_OnBoard):
    """1, five Gaussians of the mean height, and the features that need no move.

    Parameters
    ----------
    kind
        "nine" or "rich", as for `TetrisBasis`.
    width, height
        The size of the board.
    headroom
        One rich feature is the rows with a hole, times the room above the pile. It takes a board
        to be at most this high, so that weights from a low board suit a tall one.
    """

    def transform(self, observations: Array) -> FloatArray:
        check_choice("kind", self.kind, ["nine", "rich"])
        states = self._states(observations)
        features = self._with_headroom(
            kernels.board_features(states, self.height, self._kind, self._size)
        )
        fill = np.frexp(states[:, :-1])[1].mean(axis=1, keepdims=True) / self.height
        bumps = np.exp(-12.5 * (fill - np.linspace(0, 1, 5)) ** 2)
        return np.hstack([np.ones_like(fill), bumps, features[:, 2:]])

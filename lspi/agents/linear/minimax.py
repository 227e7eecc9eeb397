"""Two players whose Q-values make a matrix game in each state."""

from typing import Any

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, Matrix
from lspi.agents.base import Task
from lspi.agents.kinds import require_game
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.linear.agent import LinearAgent
from lspi.agents.players import TwoPlayerAgent
from lspi.data.dataset import Dataset
from lspi.solvers.matrix_games import GameSolutions, solve_checked, solve_restricted


def first_sign(task: Task) -> float:
    """1 if the first player maximises, and otherwise −1."""
    return 1.0 if task.roles(opposed=True).first_side == "max" else -1.0


def state_games(
    layout: Layout, task: Task, features: Matrix, weights: FloatArray, masks: BoolArray | None
) -> tuple[FloatArray, BoolArray | None]:
    """Each state's payoffs to the first agent, and the pairs that are legal and have data."""
    values = layout.checked_values(features, weights if first_sign(task) > 0 else -weights)
    known = layout.allowed(features, None if masks is None else task.joint_masks(masks))
    shape = (len(values), *task.action_counts)
    return values.reshape(shape), None if known is None or known.all() else known.reshape(shape)


def solve_filled(games: FloatArray, known: BoolArray, stand_in: Any) -> GameSolutions:
    """Solve with `stand_in` for the unknown pairs, and without the wholly unknown actions."""
    actions: Any = known.any(axis=2), known.any(axis=1)
    return solve_restricted(np.where(known, games, stand_in[:, None, None]), *actions)


def _cautious_strategy(games: FloatArray, known: BoolArray | None) -> FloatArray:
    """The row player's, when a pair without data counts as a little worse than any with."""
    if known is None:
        return solve_checked(games).row_strategies
    low = games.min(axis=(1, 2), where=known, initial=np.inf)
    spread = games.max(axis=(1, 2), where=known, initial=-np.inf) - low
    return solve_filled(games, known, low - np.where(spread > 0, spread / 20, 1 + abs(low)))[1]


class MinimaxAgent(TwoPlayerAgent, LinearAgent):
    def _check_data(self, dataset: Dataset, task: Task) -> None:
        require_game(self, task, dataset, teams=False)

    def _strategy(self, observations: Array, masks: BoolArray | None, side: str) -> FloatArray:
        features = self._layout.glance(observations)
        games, known = state_games(self._layout, self.task_, features, self.weights_, masks)
        if side == self.roles_.first_side:
            return _cautious_strategy(games, known)
        if known is None:
            return solve_checked(games).column_strategies
        return _cautious_strategy(-games.swapaxes(1, 2), known.swapaxes(1, 2))

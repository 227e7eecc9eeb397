"""LSTDQ and LSPI for two-player zero-sum games (thesis §6.5).

The next features are averaged over both sides' equilibrium strategies. The thesis takes the
opponent's single best reply, which has the same fixed points; but at a mixed equilibrium several
replies tie, and the choice among them then flips on rounding.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lspi._utils.arrays import BoolArray, FloatArray
from lspi.agents.base import Task
from lspi.agents.least_squares.agent import LeastSquaresAgent
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.problem import Chooser
from lspi.agents.least_squares.shards import Shard
from lspi.agents.linear.minimax import MinimaxAgent, solve_filled, state_games
from lspi.agents.lspi import next_choice
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES
from lspi.policies.sides import side_policy
from lspi.solvers.matrix_games import solve_checked
from lspi.storage.registry import saved_type


def _equilibrium_pairs(games: FloatArray, known: BoolArray | None) -> FloatArray:
    """The chance of each pair, to bootstrap from.

    One Q serves both sides, so caution for either would bias it. A pair without data instead
    stands for the mean of those with, which keeps the iteration that of a proper game.
    """
    if known is None:
        return _pair_chances(*solve_checked(games)[1:])
    flat = known.reshape(len(games), -1)
    even = flat / np.maximum(flat.sum(axis=1, keepdims=True), 1)
    means = np.einsum("np,np->n", even, games.reshape(even.shape))
    chances = _pair_chances(*solve_filled(games, known, means)[1:])
    return chances * flat + even * chances.sum(axis=1, where=~flat, keepdims=True)


def _pair_chances(rows: FloatArray, columns: FloatArray) -> FloatArray:
    return (rows[:, :, None] * columns[:, None]).reshape(len(rows), -1)


@saved_type
@dataclass(eq=False)
class MinimaxLSPI(MinimaxAgent, LeastSquaresAgent):
    """LSPI for a two-player zero-sum game. Settings are as for `LSPI`.

    Each pair of actions has its own block of weights. `q_values` has an axis for each player and
    is the maximiser's. The first policy has both sides uniform.
    """

    def _usual_start(self) -> Any:
        return "uniform"

    def _greedy(self, weights: FloatArray, task: Task) -> Chooser:
        def choose(shard: Shard) -> FloatArray:
            features, masks, spread = shard.distinct_next
            return _equilibrium_pairs(*state_games(shard.layout, task, features, weights, masks))[
                spread
            ]

        return choose

    def _following(self, policy: Any, layout: Layout, task: Task) -> Chooser:
        roles, seed = task.roles(opposed=True), self.seed
        given = policy if isinstance(policy, dict) else dict.fromkeys(SIDES, policy)
        by_column = sorted(SIDES, key=lambda side: roles.columns(side)[0])
        players = [side_policy(given[s], roles, s, task.observation_space) for s in by_column]

        def strategy(player: Any, shard: Shard) -> FloatArray:
            space: Any = roles.space(player.side)
            choice = next_choice(player, shard.data, space, np.random.default_rng(seed))
            return (np.eye(space.n)[choice] if choice.ndim == 1 else choice)[shard.next_rows]

        return lambda shard: _pair_chances(*(strategy(player, shard) for player in players))


def lstdq_mg(
    dataset: Dataset, features: Any, policy: Any, *, model: Any = None, **settings: Any
) -> FloatArray:
    """The weights of one pair of strategies' Q-function (thesis Fig. 6.9).

    `policy` is a weight vector whose equilibria both sides play, a game agent, "uniform", or
    `{"max": ..., "min": ...}` with any policy for each.
    """
    return MinimaxLSPI(features, **settings).evaluate_policy(dataset, policy, model=model)

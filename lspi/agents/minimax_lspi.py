"""LSTDQ and LSPI for two-player zero-sum games (thesis §6.5).

The next features are averaged over both sides' equilibrium strategies. The thesis takes the
opponent's single best reply, which has the same fixed points; but at a mixed equilibrium several
replies tie, and the choice among them then flips on rounding.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lspi.agents.base import Task
from lspi.agents.least_squares.agent import LeastSquaresAgent
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.problem import Chooser
from lspi.agents.least_squares.shards import Shard
from lspi.agents.lspi import next_choice
from lspi.agents.players import TwoPlayerAgent
from lspi.arrays import Array, BoolArray, FloatArray, Matrix, floats
from lspi.data.dataset import Dataset
from lspi.roles import SIDES, Roles
from lspi.sides import side_policy
from lspi.solvers.matrix_games import GameSolutions, solve_checked, solve_restricted


def require_zero_sum(dataset: Dataset, roles: Roles) -> None:
    if (paid := dataset.agent_rewards) is not None:
        first, second = (
            (paid[:, roles.columns(side)] for side in SIDES)
            if roles.is_game
            else (paid[:, :1], paid[:, 1:])
        )
        # Teams of unequal size may balance in total, or member for member.
        balances = [
            np.isclose(total(first, axis=1), -total(second, axis=1), 1e-5, 1e-7 * abs(paid).max())
            for total in (np.mean, np.sum)
        ]
        if not any(balance.all() for balance in balances):
            row = balances[0].argmin()
            raise ValueError(
                f"agent_rewards, row {row}: {paid[row]} is not zero-sum. To treat the other side "
                "as hostile anyway, record with maximisers=... and replace(agent_rewards=None)"
            )
    if not roles.is_game:
        raise ValueError(
            "every agent in this data maximises: record it with maximisers=..., or use TeamLSPI"
        )


def _games(
    layout: Layout, task: Task, features: Matrix, weights: FloatArray, masks: BoolArray | None
) -> tuple[FloatArray, BoolArray | None]:
    """Each state's payoffs to the first agent, and the pairs that are legal and have data."""
    sign = 1.0 if task.roles(opposed=True).columns("max")[0] == 0 else -1.0
    values = floats("Q-values, from the features", layout.values(features, sign * weights))
    known = layout.allowed(features, None if masks is None else task.joint_masks(masks))
    shape = (len(values), *task.action_counts)
    return values.reshape(shape), None if known is None or known.all() else known.reshape(shape)


def _filled(games: FloatArray, known: BoolArray, stand_in: Any) -> GameSolutions:
    """Solve with `stand_in` for the unknown pairs, and without the wholly unknown actions."""
    actions: Any = known.any(axis=2), known.any(axis=1)
    return solve_restricted(np.where(known, games, stand_in[:, None, None]), *actions)


def _cautious_strategy(games: FloatArray, known: BoolArray | None) -> FloatArray:
    """The row player's, when a pair without data counts as a little worse than any with."""
    if known is None:
        return solve_checked(games).row_strategies
    low = games.min(axis=(1, 2), where=known, initial=np.inf)
    spread = games.max(axis=(1, 2), where=known, initial=-np.inf) - low
    return _filled(games, known, low - np.where(spread > 0, spread / 20, 1 + abs(low)))[1]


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
    chances = _pair_chances(*_filled(games, known, means)[1:])
    return chances * flat + even * chances.sum(axis=1, where=~flat, keepdims=True)


def _pair_chances(rows: FloatArray, columns: FloatArray) -> FloatArray:
    return (rows[:, :, None] * columns[:, None]).reshape(len(rows), -1)


@dataclass(eq=False)
class MinimaxLSPI(TwoPlayerAgent, LeastSquaresAgent):
    """LSPI for a two-player zero-sum game. Settings are as for `LSPI`.

    Each pair of actions has its own block of weights. `q_values` has an axis for each player and
    is the maximiser's. The first policy has both sides uniform.
    """

    def _check_data(self, dataset: Dataset, task: Task) -> None:
        if len(task.action_counts) != 2:
            raise ValueError(
                f"MinimaxLSPI takes two action columns, not {task.action_space}: use LSPI for one "
                "agent, TeamMinimaxLSPI for two teams"
            )
        require_zero_sum(dataset, task.roles(opposed=True))

    def _usual_start(self) -> Any:
        return "uniform"

    def _greedy(self, weights: FloatArray, task: Task) -> Chooser:
        def choose(shard: Shard) -> FloatArray:
            features, masks, spread = shard.distinct_next
            return _equilibrium_pairs(*_games(shard.layout, task, features, weights, masks))[spread]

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

    def _strategy(self, observations: Array, masks: BoolArray | None, side: str) -> FloatArray:
        features = self._layout.features(observations)
        games, known = _games(self._layout, self.task_, features, self.weights_, masks)
        if self.roles_.columns(side)[0] == 0:
            return _cautious_strategy(games, known)
        if known is None:
            return solve_checked(games).column_strategies
        return _cautious_strategy(-games.swapaxes(1, 2), known.swapaxes(1, 2))


def lstdq_mg(
    dataset: Dataset, features: Any, policy: Any, *, model: Any = None, **settings: Any
) -> FloatArray:
    """The weights of one pair of strategies' Q-function (thesis Fig. 6.9).

    `policy` is a weight vector whose equilibria both sides play, a game agent, "uniform", or
    `{"max": ..., "min": ...}` with any policy for each.
    """
    return MinimaxLSPI(features, **settings).evaluate_policy(dataset, policy, model=model)

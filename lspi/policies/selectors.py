"""From a state's Q-values to actions: the rule that, with a Q-function, makes a policy.

Every method takes the values, their ranks as `Support.ranks` gives them, and all agents' masks.
"""

from typing import Any

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.data.schema import Schema
from lspi.policies.base import draw, one_hot
from lspi.solvers.matrix_games import GameSolutions, solve_checked, solve_restricted
from lspi.solvers.products import best_columns
from lspi.values.support import top_actions


class Selector:
    """A subclass gives `actions` or `probabilities`, and the other follows."""

    draws = False
    is_cautious = True
    """Whether a state without data should count as the worst. See `Support.of`."""
    is_factored = False

    def __init__(self, schema: Schema, layout: Any = None) -> None:
        self.schema, self.layout = schema, layout
        self.is_joint = bool(schema.action_space.shape)

    def actions(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str, rng: Any
    ) -> IntArray:
        """That side's actions. `rng` is None unless the selector `draws`."""
        schema, picks = self.schema, draw(self.probabilities(values, ranks, masks, side), rng)
        return (
            picks + schema.first_actions[schema.roles.columns(side)] if schema.is_offset else picks
        )

    def probabilities(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str
    ) -> FloatArray:
        """Of that side's joint actions."""
        return one_hot(self.actions(values, ranks, masks, side, None), self.schema.action_space)

    def backup(self, values: FloatArray, ranks: Array | None, masks: BoolArray | None) -> Array:
        """The choice, of all agents, whose Q is the state's value in learning."""
        return self.probabilities(values, ranks, masks, "max")

    def allowed(self, ranks: Array | None, masks: BoolArray | None) -> BoolArray | None:
        """The columns of the values that it may rest on; None if all."""
        return top_actions(ranks, None if masks is None else self.schema.joint_masks(masks))


class Greedy(Selector):
    """The first of the best actions."""

    def actions(
        self,
        values: FloatArray,
        ranks: Array | None,
        masks: BoolArray | None,
        side: str,
        rng: Generator | None,
    ) -> IntArray:
        allowed = None if ranks is None and masks is None else self.allowed(ranks, masks)
        best = best_columns(values, allowed)
        return self.schema.actions_at(best) if self.is_joint or self.schema.is_offset else best


class NoChoice(Selector):
    """For state values, which have no actions to choose among."""

    is_cautious = False

    def actions(
        self,
        values: FloatArray,
        ranks: Array | None,
        masks: BoolArray | None,
        side: str,
        rng: Generator | None,
    ) -> IntArray:
        raise ValueError(
            "this agent values the policy that made the data, and chooses no actions: call "
            "values(observations), or use LSPI"
        )


class Softmax(Selector):
    """Each action in proportion to exp Q."""

    draws = True

    def probabilities(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str
    ) -> FloatArray:
        allowed = self.allowed(ranks, masks)
        return softmax(values if allowed is None else np.where(allowed, values, -np.inf), axis=1)


class Minimax(Selector):
    """An equilibrium of the matrix game that two players' Q-values make in each state."""

    draws, is_cautious = True, False

    def _games(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None
    ) -> tuple[FloatArray, BoolArray | None]:
        """The payoffs to the first agent, and the pairs that are legal and have data."""
        shape, known = (len(values), *self.schema.action_counts), self.allowed(ranks, masks)
        games = (values if self.schema.roles.first_side == "max" else -values).reshape(shape)
        return games, None if known is None or known.all() else known.reshape(shape)

    def probabilities(
        self, values: FloatArray, ranks: Array | None, masks: BoolArray | None, side: str
    ) -> FloatArray:
        """A pair without data counts as a little worse, for that side, than any with."""
        games, known = self._games(values, ranks, masks)
        moves_rows = side == self.schema.roles.first_side
        if known is None:
            return solve_checked(games)[1 if moves_rows else 2]
        if not moves_rows:
            games, known = -games.swapaxes(1, 2), known.swapaxes(1, 2)
        low = games.min(axis=(1, 2), where=known, initial=np.inf)
        high = games.max(axis=(1, 2), where=known, initial=-np.inf)
        return _solve_filled(games, known, just_below(low, high)).row_strategies

    def backup(self, values: FloatArray, ranks: Array | None, masks: BoolArray | None) -> Array:
        """Both sides' equilibrium strategies.

        One Q serves both sides, so caution for either would bias it. A pair without data instead
        stands for the mean of those with, which keeps the iteration that of a proper game.
        """
        games, known = self._games(values, ranks, masks)
        if known is None:
            return _pairs(solve_checked(games))
        flat = known.reshape(len(games), -1)
        even = flat / np.maximum(flat.sum(axis=1, keepdims=True), 1)
        means = np.einsum("np,np->n", even, games.reshape(even.shape))
        pairs = _pairs(_solve_filled(games, known, means))
        return pairs * flat + even * pairs.sum(axis=1, where=~flat, keepdims=True)


def just_below(low: FloatArray, high: FloatArray) -> FloatArray:
    """A value a little worse than any between `low` and `high`."""
    return low - np.where(high > low, (high - low) / 20, 1 + abs(low))


def _solve_filled(games: FloatArray, known: BoolArray, stand_in: FloatArray) -> GameSolutions:
    """Solve with `stand_in` for the unknown pairs, and without the wholly unknown actions."""
    actions: Any = known.any(axis=2), known.any(axis=1)
    return solve_restricted(np.where(known, games, stand_in[:, None, None]), *actions)


def _pairs(solved: GameSolutions) -> FloatArray:
    _, rows, columns = solved
    return (rows[:, :, None] * columns[:, None]).reshape(len(rows), -1)

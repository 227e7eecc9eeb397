"""How many rows a Tetris player clears, without playing its games out.

A good player loses about once in millions of pieces, after its pile has climbed through ever rarer
heights. A weighted ensemble keeps about as many games at each level of danger: it copies those that
climb, thins those that sink, and shares out their probabilities to match. The probability that
flows into lost games then estimates the losses a piece.
"""

from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray

PIECES_A_ROUND = 3


class Ensemble(NamedTuple):
    states: IntArray
    weights: FloatArray

    @classmethod
    def empty_boards(cls, game: Any, count: int, rng: np.random.Generator) -> "Ensemble":
        return cls(game.start(count, rng), np.full(count, 1 / count))


def _levels(states: IntArray) -> IntArray:
    """How high, holed and rough each pile is. The choice affects the noise, and not the mean."""
    columns = states[:, :-1]
    heights = np.frexp(columns)[1].astype(np.int64)
    holed_rows = np.bitwise_count(np.bitwise_or.reduce(~columns & ((1 << heights) - 1), axis=1))
    roughness = abs(np.diff(heights, axis=1)).sum(axis=1)
    danger = heights.mean(axis=1) + heights.max(axis=1) / 2 + holed_rows + roughness / 10
    return danger.astype(np.int64)


def evened(ensemble: Ensemble, count: int, rng: np.random.Generator) -> Ensemble:
    """Systematic resampling, with the same expected number of games at each level."""
    levels = _levels(ensemble.states)
    order = np.argsort(levels, kind="stable")
    shares = (ensemble.weights / np.bincount(levels, ensemble.weights)[levels])[order]
    copies = count * shares / shares.sum()
    drawn = np.searchsorted(np.cumsum(copies), rng.random() + np.arange(count)).clip(
        0, len(order) - 1
    )
    return Ensemble(ensemble.states[order[drawn]], ensemble.weights[order[drawn]] / copies[drawn])


def losses_a_piece(
    policy: Any, game: Any, ensemble: Ensemble, rounds: int, rng: np.random.Generator
) -> tuple[FloatArray, Ensemble]:
    """The estimate from each round, and the games after the last. A lost game starts again."""
    count, lost = len(ensemble.states), np.empty(rounds)
    for number in range(rounds):
        states, weights = evened(ensemble, count, rng)
        reached = policy.play(game, states, rng.integers(2**63, size=count), PIECES_A_ROUND, 1.0)
        lost[number] = weights[reached.terminated].sum() / weights.sum() / PIECES_A_ROUND
        states = np.where(reached.terminated[:, None], game.start(count, rng), reached.states)
        ensemble = Ensemble(states, weights / weights.sum())
    return lost, ensemble


def mean_rows(policy: Any, game: Any, games: int, rounds: int, rng: np.random.Generator) -> float:
    """A piece has four cells, and nearly every cell of a long game is cleared."""
    ensemble = Ensemble.empty_boards(game, games, rng)
    ensemble = losses_a_piece(policy, game, ensemble, 10 * game.height, rng)[1]
    return 4 / game.width / losses_a_piece(policy, game, ensemble, rounds, rng)[0].mean()

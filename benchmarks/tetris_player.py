"""Improve the Tetris player "rich-10" into "graded-10", by policy iteration on its close calls.

A player's strength is decided on rare, dangerous boards, and a small change of its weights alters
only the moves that nearly tie. So boards come from a weighted ensemble that covers every level of
danger. The moves that nearly tie are played out on the same few pieces, and a fitted risk of losing
closes those rollouts. The weights then move toward a regression of the differences in risk.
"""

from typing import Any

import gymnasium as gym
import numpy as np
from scipy.special import expit

from benchmarks.splitting import Ensemble, evened, losses_a_piece
from lspi._utils.arrays import FloatArray, IntArray
from lspi.agents import LinearPolicy
from lspi.features import TetrisBasis, TetrisBoardBasis
from lspi.recipes.tetris import PLAYERS
from lspi.solvers.directions import whitened

_ITERATIONS, _BATCHES, _GAMES, _SEED = 30, 40, 4000, 1000
_PIECES = 12
"""In a rollout. Shorter ones lean too much on the fitted risk, and longer ones are too noisy."""
_RIVALS, _CLOSE_SHARE = 3, 0.6
_FADING, _LEAST_RISK = 0.9, 3e-3
_MEMORY, _RIDGE, _STEP = 0.85, 0.05, 0.5


class Trainer:
    def __init__(self, policy: Any, game: Any, rng: np.random.Generator) -> None:
        self.policy, self._game, self._rng = policy, game, rng
        self._boards, self._log_odds = TetrisBoardBasis("rich", 10, 10), np.zeros(29)
        self._games = losses_a_piece(
            policy, game, Ensemble.empty_boards(game, _GAMES, rng), 50, rng
        )[1]
        self.losses: list[float] = []

    def _sample(self) -> Ensemble:
        lost, self._games = losses_a_piece(self.policy, self._game, self._games, 1, self._rng)
        self.losses.append(lost[0])
        return evened(self._games, _GAMES, self._rng)

    def _features(self, states: IntArray) -> FloatArray:
        return self._boards.transform(self._game.observe(states))

    def _played(self, states: IntArray, seeds: IntArray) -> Any:
        return self.policy.play(self._game, states, seeds, _PIECES, 1.0)

    def fit_risk(self) -> None:
        """A logistic function of the board, by fitted value iteration with one Newton step each."""
        states = np.vstack([self._sample().states for _ in range(10)])
        reached = self._played(states, self._rng.integers(2**63, size=len(states)))
        now, later = self._features(states), self._features(reached.states)
        for _ in range(60):
            risks = expit(now @ self._log_odds)
            targets = np.where(reached.terminated, 1, _FADING * expit(later @ self._log_odds))
            curvature = (now.T * (risks * (1 - risks))) @ now + 0.01 * np.eye(now.shape[1])
            slope = now.T @ (targets - risks) - 0.01 * self._log_odds
            self._log_odds += np.linalg.solve(curvature, slope)

    def spread(self) -> FloatArray:
        """The covariance of the features among all the moves on a board."""
        seen = self._game.observe(self._sample().states)
        features = self.policy.q.layout.basis.transform(seen)
        survives = features.any(axis=2)
        starts = np.unique(np.cumsum([0, *survives.sum(axis=1)]))
        return np.cov(whitened(features[survives], starts)[0].T)

    def close_calls(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """For each rival of a chosen move: its features less that move's, the share of the board's
        risk that it saves, and how much it matters."""
        (states, weights), game = self._sample(), self._game
        features = self.policy.q.layout.basis.transform(game.observe(states))
        values = np.where(features.any(axis=2), features @ self.policy.q.weights, -1e9)
        moves = np.argsort(-values)[:, :_RIVALS]
        values = np.take_along_axis(values, moves, axis=1)
        gaps = values[:, :1] - values
        gaps /= np.quantile(gaps[:, 1], _CLOSE_SHARE)
        is_close = (gaps < 1) & (values > -1e9)
        board, rank = np.nonzero(is_close & is_close[:, 1:2])
        noise, seeds = self._rng.random((_GAMES, 1)), self._rng.integers(2**63, size=_GAMES)
        after = game.step(states[board], moves[board, rank], noise[board]).states
        reached, risks = self._played(after, seeds[board]), np.zeros(gaps.shape)
        closing = expit(self._features(reached.states) @ self._log_odds)
        risks[board, rank] = np.where(reached.terminated, 1, closing)
        board, rank = board[rank > 0], rank[rank > 0]
        at_stake = expit(self._features(states) @ self._log_odds)[board] + _LEAST_RISK
        return (
            features[board, moves[board, rank]] - features[board, moves[board, 0]],
            (risks[board, 0] - risks[board, rank]) / at_stake,
            weights[board] * at_stake * (1 - gaps[board, rank]),
        )


def _rounded(weights: FloatArray) -> FloatArray:
    return (10 * weights / abs(weights).max()).round(3)


def improved(weights: FloatArray) -> FloatArray:
    """The mean of the last two thirds of the iterations, which is less noisy than the last."""
    env = gym.make("LSPI/Tetris-v0", height=10)
    policy = LinearPolicy(env, TetrisBasis("graded", 10, 10), weights).policy_
    trainer, found = Trainer(policy, env.unwrapped.simulator, np.random.default_rng(_SEED)), []
    gram, moments, total, spread = np.zeros((50, 50)), np.zeros(50), 0.0, trainer.spread()
    for number in range(_ITERATIONS):
        if number % 10 == 0:
            trainer.fit_risk()
        gram, moments, total = _MEMORY * gram, _MEMORY * moments, _MEMORY * total
        for differences, savings, stakes in (trainer.close_calls() for _ in range(_BATCHES)):
            gram += (differences.T * stakes) @ differences
            moments += differences.T @ (stakes * savings)
            total += stakes.sum()
        # Only the weights' direction matters, so the regression is brought to their scale.
        scale = (weights @ moments) / (weights @ gram @ weights)
        # A feature that seldom differs in a close call may still decide other moves.
        ridged = gram + _RIDGE * total * spread
        weights = weights + _STEP * np.linalg.solve(ridged, moments / scale - gram @ weights)
        trainer.policy = trainer.policy.with_weights(weights)
        found.append(_rounded(weights))
        print(f"about {0.4 / np.mean(trainer.losses[-_BATCHES:]):,.0f} rows", flush=True)
    return _rounded(np.mean(found[_ITERATIONS // 3 :], axis=0))


if __name__ == "__main__":
    print(improved(np.pad(PLAYERS["rich-10"][1], (0, 25))).tolist())

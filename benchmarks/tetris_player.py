"""Search for the weights of a Tetris player on the graded features, from those of "rich-10".

It is `PolicySearch`'s CMA-ES on the 10×10 board, with each candidate scored by a weighted ensemble
of short games. That is about as exact as whole games with eight times the pieces. Each stage's
weights go to `runs/tetris-player`, so an interrupted search resumes.
"""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.splitting import Ensemble, losses_a_piece, mean_rows
from lspi._utils.arrays import FloatArray
from lspi.agents import LinearPolicy
from lspi.features import TetrisBasis
from lspi.recipes.tetris import PLAYERS
from lspi.solvers.directions import best_direction, whitened

FOLDER = Path("runs/tetris-player")
_STAGES = [(150, 0.08), (200, 0.08), (300, 0.08)]
"""The games in a candidate's ensemble, and the width from which the search starts."""
_ROUNDS, _GENERATIONS, _POPULATION, _SEED = 100, 75, 24, 1000


def _close_calls(policy: Any, game: Any, rng: np.random.Generator) -> FloatArray:
    """Each move's features less the chosen move's, the larger the more nearly it was chosen.

    The boards are at every level of danger. A step that is small on these changes few decisions.
    """
    boards = losses_a_piece(policy, game, Ensemble.empty_boards(game, 5000, rng), _ROUNDS, rng)[1]
    features = policy.q.layout.basis.transform(game.observe(boards.states))
    survives, weights = features.any(axis=2), policy.q.weights
    chosen = np.where(survives, features @ weights, -np.inf).argmax(axis=1)
    differences = (features - features[np.arange(len(features)), chosen, None])[survives]
    gaps = -differences @ weights
    return differences / (gaps + np.quantile(gaps, 0.1))[:, None]


def _stage(policy: Any, game: Any, games: int, step: float, rng: np.random.Generator) -> FloatArray:
    calls = _close_calls(policy, game, rng)
    centred, whiten = whitened(np.vstack([calls, -calls]), np.array([0, 2 * len(calls)]))
    ensemble = Ensemble.empty_boards(game, games, rng)

    def losses(candidates: FloatArray) -> list[float]:
        nonlocal ensemble
        # All start from the games of their mean, which are close to where each would settle.
        middle, *tried = (
            policy.with_weights(whiten @ each) for each in (candidates.mean(axis=0), *candidates)
        )
        ensemble = losses_a_piece(middle, game, ensemble, _ROUNDS, rng)[1]
        rates = [losses_a_piece(each, game, ensemble, _ROUNDS, rng)[0] for each in tried]
        return [np.log(rate[_ROUNDS // 10 :].mean() + 1e-12) for rate in rates]

    start = whiten.T @ (centred.T @ (centred @ policy.q.weights))
    return whiten @ best_direction(
        losses, start, population=_POPULATION, generations=_GENERATIONS, step=step, blur=0.04,
        rng=rng,
    )  # fmt: skip


def main() -> None:
    env = gym.make("LSPI/Tetris-v0", height=10)
    weights, game = np.pad(PLAYERS["rich-10"][1], (0, 25)), env.unwrapped.simulator
    policy: Any = LinearPolicy(env, TetrisBasis("graded", 10, 10), weights).policy_
    FOLDER.mkdir(parents=True, exist_ok=True)
    for number, (games, step) in enumerate(_STAGES):
        rng, path = np.random.default_rng(_SEED + number), FOLDER / f"{number}.txt"
        if not path.exists():
            np.savetxt(path, _stage(policy, game, games, step, rng))
        policy = policy.with_weights(weights := np.loadtxt(path))
        rows = mean_rows(policy, game, 1000, 1000, rng)
        print(
            f"{rows:,.0f} rows:", (10 * weights / abs(weights).max()).round(3).tolist(), flush=True
        )


if __name__ == "__main__":
    main()

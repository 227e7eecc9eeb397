"""Search for the weights of the Tetris player "rich-10", from those of DT-10.

It is `PolicySearch`'s CMA-ES on the 10×10 board, with each candidate scored by a weighted ensemble
of short games. That is about as exact as whole games with eight times the pieces. Each stage's
weights go to `runs/tetris-player`, so an interrupted search resumes.
"""

from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

import lspi
from benchmarks.splitting import Ensemble, losses_a_piece, mean_rows
from lspi._utils.arrays import FloatArray
from lspi.agents import LinearPolicy
from lspi.features import TetrisBasis
from lspi.recipes.tetris import PLAYERS
from lspi.solvers.directions import best_direction, whitened

FOLDER = Path("runs/tetris-player")
_STAGES = [(200, 0.2), (200, 0.15), (400, 0.15)]
"""The games in a candidate's ensemble, and the width from which the search starts."""
_ROUNDS, _GENERATIONS, _POPULATION, _SEED = 100, 45, 24, 1000


def _stage(env: Any, policy: Any, games: int, step: float, rng: np.random.Generator) -> FloatArray:
    game = env.unwrapped.simulator
    seen = lspi.collect(env, steps=5000, policy=policy, seed=int(rng.integers(2**31)))
    features, is_open = policy.q.action_features(seen.observations, seen.action_masks)
    centred, whiten = whitened(features, np.cumsum([0, *is_open.sum(axis=1)]))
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
    weights = np.pad(PLAYERS["DT-10"][1], (0, 16))
    policy: Any = LinearPolicy(env, TetrisBasis("rich", 10, 10), weights).policy_
    FOLDER.mkdir(parents=True, exist_ok=True)
    for number, (games, step) in enumerate(_STAGES):
        rng, path = np.random.default_rng(_SEED + number), FOLDER / f"{number}.txt"
        if not path.exists():
            np.savetxt(path, _stage(env, policy, games, step, rng))
        policy = policy.with_weights(weights := np.loadtxt(path))
        rows = mean_rows(policy, env.unwrapped.simulator, 1000, 1000, rng)
        print(
            f"{rows:,.0f} rows:", (10 * weights / abs(weights).max()).round(3).tolist(), flush=True
        )


if __name__ == "__main__":
    main()

"""Tetris (thesis §9.4), and its published players."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lspi._utils.checks import check_choice
from lspi._utils.seeds import stream
from lspi.agents import CBMPI, LambdaPI, LinearPolicy, PolicySearch
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike, make, require_simulator
from lspi.episodes.collection import collect
from lspi.features import TetrisBasis, TetrisBoardBasis
from lspi.recipes.experiment import Recipe, one_step_from
from lspi.recipes.games import film

# The basis and the weights of each player. The published ones are as Scherrer, Ghavamzadeh,
# Gabillon, Lesner and Geist (2015) give them. The last two are ours.
PLAYERS: dict[str, tuple[str, list[float]]] = {
    "Dellacherie": ("nine", [-1, 1, -1, -1, -4, -1, 0, 0, 0]),
    "BCTS": ("nine", [-12.63, 6.60, -9.22, -19.77, -13.08, -10.49, -1.61, -24.04, 0]),
    "DT-10": ("nine", [-2.18, 2.42, -2.17, -3.31, 0.95, -2.22, -0.81, -9.65, 1.27]),
    "DT-20": ("nine", [-2.68, 1.38, -2.41, -6.32, 2.03, -2.71, -0.43, -9.48, 0.89]),
    "simple": ("thesis", [0, 0, 0, 0, 0, -4, -1, 0, 0, 0]),
    "rich-10": ("rich", [
        -0.435, 0.097, -0.733, -1.164, 0.813, -0.528, -0.01, -4.043, -0.168, 0.468, -0.822, 0.08,
        -1.025, -0.094, -0.202, -0.001, -1.331, -10.0, -0.444, -0.011, -0.56, -0.503, -0.075, 0.25,
        -0.116,
    ]),
    "graded-10": ("graded", [
        0.171, -0.065, -0.02, 0.85, -1.142, 0.089, -0.469, 2.551, -0.02, 0.021, -0.388, 0.027,
        0.342, -0.416, -0.075, 0.015, -0.677, -7.664, -0.08, -0.005, -0.354, 0.329, -0.019, -0.314,
        0.022, -1.179, 0.11, -0.427, -2.858, 2.456, -1.064, 0.738, -10.0, -0.107, -0.21, 1.79,
        -0.445, -1.931, 0.584, 0.248, -0.095, -1.25, 6.56, -0.336, -0.026, 0.223, -1.226, 0.125,
        0.785, 0.248,
    ]),
}  # fmt: skip
_THINNING_ROUNDS = 40


def player(name: str, env: EnvLike = "LSPI/Tetris-v0") -> LinearPolicy:
    """A player with fixed weights.

    Parameters
    ----------
    name
        "Dellacherie", "BCTS", "DT-10", "DT-20", "simple", "rich-10" or "graded-10".
    env
        The Tetris env, or its id, whose board it plays on.
    """
    kind, weights = PLAYERS[check_choice("name", name, PLAYERS)]
    game: Any = require_simulator(env)[0]
    return LinearPolicy(env, TetrisBasis(kind, game.width, game.height), weights)


def _simple_games(
    recipe: Recipe, episodes: int | None, seed: int | None, **options: Any
) -> Dataset:
    env = recipe.make_env()
    options["policy"] = options.get("policy") or player("simple", env)
    if episodes is None:
        options.setdefault("steps", 10_000)
    return collect(env, episodes=episodes, seed=seed, **options)


def _boards_of_every_height(
    recipe: Recipe, count: int | None, seed: int | None, **options: Any
) -> Dataset:
    """Boards from Dellacherie's games. High ones are rare, so games are copied as they rise.

    Each copy carries its share of the original's weight, so the boards of any one height stay as
    they are in ordinary play.
    """
    env, rng = recipe.make_env(), stream(seed, "states")
    game, good, count = (
        env.unwrapped.simulator,
        player("Dellacherie", env),
        count or options.get("steps") or recipe.episodes,
    )
    states, weights = game.start(count, rng), np.ones(count)
    for _ in range(_THINNING_ROUNDS):
        heights = np.frexp(states[:, :-1].max(axis=1))[1]
        mass = np.bincount(heights, weights)
        shares = weights / mass[heights]
        kept = rng.choice(count, count, p=shares / shares.sum())
        states, weights = (
            states[kept],
            mass[heights[kept]] / np.bincount(heights[kept])[heights[kept]],
        )
        reached = good.policy_.play(game, states, rng.integers(2**63, size=count), 2, 1.0)
        assert reached is not None
        states = np.where(reached.terminated[:, None], game.start(count, rng), reached.states)
    return one_step_from(env, states, seed)


def with_lspi(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    game = make(env_id, **env_kwargs).unwrapped.simulator
    return Recipe(
        env_id,
        env_kwargs,
        TetrisBasis("thesis", game.width, game.height),
        0,
        "1,000 to 3,000 rows on 10×20, from 10,000 samples",
        collector=_simple_games,
        settings={"gamma": 0.95, "use_model": True},
        evaluation_options={"gamma": 1.0},
        picture=film,
        picture_name="game.gif",
    )


def with_lambda_pi(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    """Bertsekas and Ioffe's features, and a first policy that shuns height and holes."""
    env = make(env_id, **env_kwargs)
    game = env.unwrapped.simulator
    # An ending is worth 0. Without the constant that would beat every board, and teach it to lose.
    start = [10 * game.height, *[0] * (2 * game.width - 1), -10, -1, 1]
    return replace(
        with_lspi(env_id, env_kwargs),
        features=TetrisBasis("lookahead", game.width, game.height),
        thesis="no better than LSPI, and without converging",
        agent_class=partial(LambdaPI, env),
        settings={
            "start": start,
            "reward_feature": len(start) - 1,
            "lam": 0.7,
            "episodes": 30,
            "max_episode_steps": 20_000,
            "max_iterations": 10,
        },
    )


def with_rollouts(env_id: str, env_kwargs: dict[str, Any], closed: bool) -> Recipe:
    env = make(env_id, **env_kwargs)
    board = ("nine", env.unwrapped.simulator.width, env.unwrapped.simulator.height)
    short = board[2] <= 12
    return Recipe(
        env_id,
        env_kwargs,
        TetrisBasis(*board),
        100_000,
        "nothing for this method; its authors report 4,200 rows on 10×10",
        agent_class=partial(CBMPI, env),
        collector=_boards_of_every_height,
        settings={
            "value_features": TetrisBoardBasis(*board) if closed else None,
            "states": 42_000,
            "horizon": 6 if closed else 11,
            "validation_episodes": 200 if short else 10,
            "validation_steps": None if short else 200_000,
        },
        evaluation_episodes=1000 if short else 10,
        picture=film,
        picture_name="game.gif",
    )


def with_search(env_id: str, env_kwargs: dict[str, Any], kind: str) -> Recipe:
    """Practice starts on low boards, whose games are hundreds of times shorter."""
    env = make(env_id, **env_kwargs)
    game = env.unwrapped.simulator

    def boards(*heights: int) -> list[Any]:
        return [make(env_id, width=game.width, height=min(h, game.height)) for h in heights]

    settings: dict[str, Any]
    if kind == "rich":  # From random weights, 25 features take far longer to sort out.
        nine = TetrisBasis("nine", game.width, game.height)
        start = PolicySearch(env, nine, practice=boards(6, 6, 6, 7))
        # Features of the ceiling need practice on boards nearer the real height.
        settings = {"start": start, "practice": boards(6, 7, 8, 8, 9, 10)}
    else:
        settings = {"practice": boards(6, 6, 6, 7, 8)}
    return Recipe(
        env_id,
        env_kwargs,
        TetrisBasis(kind, game.width, game.height),
        10,
        "nothing for this method; the best published player averages 5,000 rows on 10×10",
        agent_class=lambda gamma, **settings: PolicySearch(env, **settings),
        settings=settings,
        evaluation_episodes=1000 if game.height <= 12 else 10,
        picture=film,
        picture_name="game.gif",
    )

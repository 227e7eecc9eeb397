"""Soccer and flow control (thesis §9.7, §9.8)."""

from pathlib import Path
from typing import Any

from lspi.agents import MinimaxLSPI
from lspi.animation import save_gif
from lspi.envs.inspection import make
from lspi.features import Polynomial, SoccerBasis
from lspi.recipes.experiment import Recipe

_SOLVED_QUICKLY = 12 * 12


def film(recipe: Recipe, agent: Any, path: Path, seed: int | None) -> None:
    env = recipe.make_env(render_mode="rgb_array")
    save_gif(agent, env, path, seed=seed, opponent=recipe.opponent, max_episode_steps=100)


def soccer(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    pitch = make(env_id, **env_kwargs).simulator
    cells = pitch.rows * pitch.columns
    small = cells <= 16
    return Recipe(
        env_id,
        env_kwargs,
        SoccerBasis(extended=not small, rows=pitch.rows, columns=pitch.columns),
        500 if small else 2000,
        "stronger with more games, but short of the optimal player"
        if small
        else "close to a player fitted on every transition",
        agent_class=MinimaxLSPI,
        settings={"max_iterations": 25},
        evaluation_episodes=1000,
        evaluation_options={"max_episode_steps": 100 if small else 300},
        opponent="uniform",
        is_solvable=cells <= _SOLVED_QUICKLY,
        picture=film,
        picture_name="match.gif",
    )


def flow_control(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return Recipe(
        env_id,
        env_kwargs,
        Polynomial(3, low=0, high=make(env_id, **env_kwargs).simulator.capacity),
        100,
        "indistinguishable from the optimal player after 100 episodes",
        agent_class=MinimaxLSPI,
        evaluation_episodes=1000,
        opponent="uniform",
        is_solvable=True,
        picture=film,
        picture_name="match.gif",
    )

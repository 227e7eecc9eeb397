"""The chain walks (thesis §9.1). Each is learned from one long random walk."""

from pathlib import Path
from typing import Any

from lspi import plots
from lspi.envs.inspection import make
from lspi.features import Basis, Polynomial, RBFGrid
from lspi.recipes.experiment import Recipe


def _picture(recipe: Recipe, agent: Any, path: Path, seed: int | None) -> None:
    plots.value_map(agent, path=path)


def _walk(env_id: str, env_kwargs: dict[str, Any], basis: Basis, steps: int, thesis: str) -> Recipe:
    training = {"max_episode_steps": steps}
    return Recipe(env_id, env_kwargs, basis, 1, thesis, training, picture=_picture)


def _ends(env_id: str, env_kwargs: dict[str, Any]) -> dict[str, Any]:
    return {"low": 0, "high": make(env_id, **env_kwargs).observation_space.n - 1}


def four_states(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    basis = Polynomial(2, **_ends(env_id, env_kwargs))
    return _walk(env_id, env_kwargs, basis, 500, "typically the optimal policy")


def twenty_states(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    basis = Polynomial(4, **_ends(env_id, env_kwargs))
    return _walk(env_id, env_kwargs, basis, 5000, "the optimal policy, in the run it shows")


def fifty_states(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    basis = RBFGrid(10, 4.0, **_ends(env_id, env_kwargs))
    return _walk(env_id, env_kwargs, basis, 10_000, "the optimal policy, or close to it")

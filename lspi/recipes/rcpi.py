"""RCPI on the chains, the pendulum and the bicycle (thesis §9.1 to §9.3)."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lspi._utils.seeds import stream
from lspi.agents import RCPI
from lspi.data.dataset import Dataset
from lspi.envs.inspection import make
from lspi.learning.states import from_box
from lspi.recipes import pendulum as with_values
from lspi.recipes.experiment import Recipe, one_step_from
from lspi.recipes.games import film


def _from_the_box(recipe: Recipe, count: int | None, seed: int | None, **options: Any) -> Dataset:
    env, rng = recipe.make_env(), stream(seed, "states")
    box = recipe.settings["distribution"]
    return one_step_from(
        env,
        from_box(
            env.unwrapped.simulator, box, count or options.get("steps") or recipe.episodes, rng
        ),
        seed,
    )


def _recipe(env_id: str, env_kwargs: dict[str, Any], thesis: str, **settings: Any) -> Recipe:
    return Recipe(
        env_id,
        env_kwargs,
        None,
        10 * settings["states"],
        thesis,
        agent_class=partial(RCPI, make(env_id, **env_kwargs)),
        collector=_from_the_box,
        settings=settings,
        picture=film,
        picture_name="episode.gif",
    )


def chain(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    from sklearn.svm import SVC

    size = int(make(env_id, **env_kwargs).observation_space.n)
    settings = {
        "distribution": ([0], [size - 1]),
        "states": 4 * size,
        "rollouts": 200,
        "horizon": 40,
        # Far from a reward the two actions differ too little for a significance test, and the
        # best one can change from one state to the next.
        "confidence": None,
        "classifier": SVC(gamma=100, C=10),
    }
    return _recipe(
        env_id, env_kwargs, "solved", validation_episodes=10_000, patience=None, **settings
    )


def pendulum(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    box = ([-math.pi / 4, -2.0], [math.pi / 4, 2.0])
    thesis = "balances after one or two iterations from 200 states"
    found = _recipe(env_id, env_kwargs, thesis, distribution=box, states=200)
    return replace(found, picture=with_values.picture, picture_name="picture.png")


def bicycle(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    reach = np.array([0.5, 1.5, 0.1, 0.4, 0, math.pi])
    found = _recipe(
        env_id,
        {"reward": "rcpi_network"} | env_kwargs,
        "reaches the goal in its better runs",
        classifier="network",
        distribution=(-reach, reach),
        states=4000,
        rollouts=2,
        horizon=100,
        confidence=None,
        validation_episodes=20,
        # Good policies come and go, so it goes on until one passes validation.
        max_iterations=30,
        patience=30,
    )
    return replace(found, picture=None)

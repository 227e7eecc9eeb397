"""The inverted pendulum (thesis §9.2)."""

import math
from pathlib import Path
from typing import Any

from lspi import plots
from lspi.features import RBFGrid, TimesActions
from lspi.recipes.experiment import Recipe


def picture(recipe: Recipe, agent: Any, path: Path, seed: int | None) -> None:
    plots.policy_map(
        agent,
        low=[-math.pi / 2, -6],
        high=[math.pi / 2, 6],
        labels=["angle θ (rad)", "angular velocity (rad/s)"],
        action_names=["−50 N", "0 N", "+50 N"],
        path=path,
    )


def _basis() -> RBFGrid:
    return RBFGrid(3, 1.0, low=[-math.pi / 4, -1], high=[math.pi / 4, 1])


def with_lspi(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return Recipe(
        env_id, env_kwargs, _basis(), 1000, "93% success from 1,000 episodes", picture=picture
    )


def with_any_force(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return Recipe(
        env_id,
        env_kwargs,
        TimesActions(_basis()),
        1000,
        "93% success from 1,000 episodes, with three forces",
        # Without the mirror, policy iteration often swings between lopsided policies.
        settings={"mirror": True},
        picture=picture,
    )

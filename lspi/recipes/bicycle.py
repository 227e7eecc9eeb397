"""The bicycle (thesis §9.3)."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lspi import plots
from lspi.agents.base import Agent
from lspi.envs.bicycle import BACK_X, BACK_Y, MAX_TILT, TILT
from lspi.envs.inspection import step_limit
from lspi.episodes.collection import collect
from lspi.features import BicycleBasis, TimesActions
from lspi.plots import Ride
from lspi.recipes.experiment import Recipe

_STEPS_PER_POINT = 20


def iteration_rides(recipe: Recipe, agent: Agent, seed: int | None = None) -> list[Ride]:
    """One ride by each iteration's policy, all advanced together.

    Parameters
    ----------
    recipe
        The bicycle's recipe, which gives the env.
    agent
        A fitted LSPI.
    seed
        For the rides' noise.
    """
    env = recipe.make_env()
    bicycle, rng = env.unwrapped.simulator, np.random.default_rng(seed)
    weights = np.array([iteration.weights for iteration in agent.report_.history])
    weights = weights.reshape(len(weights), bicycle.action_space.n, -1)
    riders, states = np.arange(len(weights)), bicycle.start(len(weights), rng)
    points = [[state[[BACK_X, BACK_Y]]] for state in states]
    outcomes = ["ran out of time"] * len(riders)
    for age in range(step_limit(env) or 72_000):
        features = agent.features_.transform(bicycle.observe(states))
        actions = np.einsum("rad,rd->ra", weights, features).argmax(axis=1)
        states, _, ended, arrived = bicycle.step(states, actions, rng.random(len(states)))
        if not (np.count_nonzero(stops := ended | arrived) or age % _STEPS_PER_POINT == 0):
            continue
        for row, rider in enumerate(riders):
            points[rider].append(states[row, [BACK_X, BACK_Y]])
            if stops[row]:
                outcomes[rider] = "reached the goal" if arrived[row] else "fell"
        riders, states, weights = riders[~stops], states[~stops], weights[~stops]
        if not len(riders):
            break
    return [Ride(f"{i + 1}", np.array(points[i]), outcomes[i]) for i in range(len(points))]


def ride(recipe: Recipe, policy: Any, name: str, seed: int | None = None) -> Ride:
    """One ride by any policy."""
    data = collect(recipe.make_env(), episodes=1, policy=policy, seed=seed)
    assert data.states is not None
    points = np.vstack([data.states[::_STEPS_PER_POINT], data.states[-1:]])[:, [BACK_X, BACK_Y]]
    fell = abs(data.next_observations[-1, TILT]) > MAX_TILT
    outcome = "fell" if fell else "reached the goal" if data.terminated[-1] else "ran out of time"
    return Ride(name, points, outcome)


def _picture(recipe: Recipe, agent: Any, path: Path, seed: int | None) -> None:
    plots.bicycle_paths(iteration_rides(recipe, agent, seed), title="iteration", path=path)


def with_lspi(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return Recipe(
        env_id,
        env_kwargs,
        BicycleBasis(),
        5000,
        "95% success from 5,000 episodes, without mirroring",
        training_kwargs={"start": "training", "max_episode_steps": 20},
        # The thesis starts A at δI for "some small δ". This one damps ω²θ, which is all but zero
        # in training rides and otherwise gets a wild weight.
        settings={"ridge": 1e-6},
        best_settings={"mirror": True},
        picture=_picture,
    )


def _last_ride(recipe: Recipe, agent: Any, path: Path, seed: int | None) -> None:
    plots.bicycle_paths([ride(recipe, agent, "LSPI", seed)], path=path)


def with_any_controls(env_id: str, env_kwargs: dict[str, Any]) -> Recipe:
    return replace(
        with_lspi(env_id, env_kwargs),
        features=TimesActions(BicycleBasis()),
        thesis="95% success from 5,000 episodes, with five actions",
        picture=_last_ride,
    )

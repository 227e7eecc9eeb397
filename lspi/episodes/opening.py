"""Choosing where episodes come from: a simulator in lock step, or a live env."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
from pettingzoo import ParallelEnv

from lspi._utils.checks import check_int
from lspi.envs.inspection import describe, make, simulator_of, step_limit
from lspi.episodes.live import ParallelSource, SingleSource, VectorSource
from lspi.episodes.simulated import SimulatedSource
from lspi.episodes.source import Source


@contextmanager
def open_source(
    env: Any, max_episode_steps: int | None, live: bool = False, maximisers: Any = None
) -> Iterator[Source]:
    """The fastest source that behaves as `env` does; if `live`, one that steps `env` itself."""
    if max_episode_steps not in (None, -1):
        max_episode_steps = check_int("max_episode_steps", max_episode_steps)
    if not isinstance(env, str):
        yield _source(env, max_episode_steps, live, maximisers)
        return
    made = make(env, max_episode_steps=max_episode_steps)
    try:
        yield _source(made, max_episode_steps, live, maximisers)
    finally:
        made.close()


def _source(env: Any, limit: int | None, live: bool, maximisers: Any) -> Source:
    simulator = simulator_of(env)
    if simulator is not None and not live and getattr(env, "render_mode", None) != "human":
        return SimulatedSource(simulator, limit or step_limit(env), describe(env))
    if isinstance(env, gym.Env):
        return SingleSource(env, limit)
    if isinstance(env, gym.vector.VectorEnv):
        return VectorSource(env, limit)
    if isinstance(env, ParallelEnv):
        return ParallelSource(env, limit, maximisers)
    raise TypeError(
        "env must be an id, a Gymnasium env or vector env, a PettingZoo parallel env or an "
        f"lspi.Simulator, not {type(env).__name__}"
    )

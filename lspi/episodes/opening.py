"""Choosing where episodes come from: a simulator in lock step, or a live env."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import gymnasium as gym
from pettingzoo import ParallelEnv

from lspi._utils.checks import check_int
from lspi.data.roles import checked_maximisers
from lspi.envs.inspection import describe, make, simulator_of, step_limit
from lspi.envs.rounds import as_parallel
from lspi.episodes.live import ParallelSource, SingleSource, VectorSource
from lspi.episodes.simulated import SimulatedSource
from lspi.episodes.source import Source
from lspi.wrappers.joint import stated_maximisers


class Seating(NamedTuple):
    """What is known of who maximises, in order of precedence. The env's word comes second."""

    given: str | Sequence[Any] | None = None
    players: Sequence[Sequence[Any]] = ()
    """The maximisers that the players were fitted with."""
    is_match: bool = False

    def maximisers(self, env: Any) -> tuple[Any, bool]:
        """Who they are, if there are sides, and whether that is a guess."""
        agents = list(env.possible_agents)
        fitted = (own for own in self.players if set(own) <= set(agents))
        stated = self.given if self.given is not None else stated_maximisers(env)
        if (stated := next(fitted, None) if stated is None else stated) is not None:
            return stated, False
        return (agents[:1], True) if self.is_match and len(agents) == 2 else (None, False)


_UNSTATED = Seating()


@contextmanager
def open_source(
    env: Any, max_episode_steps: int | None, live: bool = False, seating: Seating = _UNSTATED
) -> Iterator[Source]:
    """The fastest source that behaves as `env` does; if `live`, one that steps `env` itself."""
    if max_episode_steps not in (None, -1):
        max_episode_steps = check_int("max_episode_steps", max_episode_steps)
    if not isinstance(env, str):
        yield _source(env, max_episode_steps, live, seating)
        return
    made = make(env, max_episode_steps=max_episode_steps)
    try:
        yield _source(made, max_episode_steps, live, seating)
    finally:
        made.close()


def _source(env: Any, limit: int | None, live: bool, seating: Seating) -> Source:
    simulator, env = simulator_of(env), as_parallel(env)
    if seating.given is not None:
        if not isinstance(env, ParallelEnv):
            raise ValueError("maximisers is for an env of several agents")
        given = checked_maximisers(seating.given, env.possible_agents)
        live = live or given != describe(env).get("maximisers")
    if simulator is not None and not live and getattr(env, "render_mode", None) != "human":
        return SimulatedSource(simulator, limit or step_limit(env), describe(env))
    if isinstance(env, gym.Env):
        return SingleSource(env, limit)
    if isinstance(env, gym.vector.VectorEnv):
        return VectorSource(env, limit)
    if isinstance(env, ParallelEnv):
        return ParallelSource(env, limit, *seating.maximisers(env))
    raise TypeError(
        "env must be an id, a Gymnasium env or vector env, a PettingZoo env or an "
        f"lspi.Simulator, not {type(env).__name__}"
    )

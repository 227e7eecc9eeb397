"""PettingZoo's dicts as one observation, one mask and one action."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from pettingzoo import ParallelEnv

from lspi._utils.arrays import BoolArray
from lspi.data.roles import checked_maximisers
from lspi.envs.inspection import wrappers_of
from lspi.envs.masks import joint_mask


def _state_giver(env: Any) -> Any:
    """The outermost wrapper, or else the env, that has a working `state()` of its own."""
    for layer in (*wrappers_of(env), env.unwrapped):
        # PettingZoo's own only pass the call on, or raise.
        method = getattr(layer, "state", None)
        if callable(method) and not method.__module__.startswith("pettingzoo.utils"):
            return layer if _gives_state(env) else None
    return None


def _gives_state(env: Any) -> bool:
    """Many envs have none until a reset, which is tried on a copy so as to leave them alone."""
    try:
        return env.state() is not None
    except NotImplementedError:
        return False
    except Exception:
        if getattr(env, "state_space", None) is not None:
            return True
    try:
        (copy := deepcopy(env)).reset()
    except Exception:
        return True  # There is no telling yet, and it does define one.
    try:
        return copy.state() is not None
    except Exception:
        return False


def _state_space(env: Any, giver: Any) -> Space[Any] | None:
    """A wrapper that makes its own state is not described by the space of the env inside."""
    space = getattr(env, "state_space", None)
    is_inherited = giver is not env.unwrapped and space is getattr(giver.env, "state_space", None)
    return None if is_inherited else space


def stated_maximisers(env: Any) -> Any:
    """Those that a recorder around the env was given, or else the env's own."""
    return getattr(env, "maximisers", None) or getattr(env.unwrapped, "maximisers", None)


class JointView:
    """The observation is `env.state()` or, if there is none, the tuple of all agents' own."""

    def __init__(self, env: Any, maximisers: str | Sequence[Any] | None = None) -> None:
        if not isinstance(env, ParallelEnv):
            raise TypeError(f"expected a PettingZoo parallel env, not {type(env).__name__}")
        self.env = env
        self.agents = agents = list(env.possible_agents)
        stated = stated_maximisers(env) if maximisers is None else maximisers
        self.maximisers = None if stated is None else checked_maximisers(stated, agents)
        self.has_state = (giver := _state_giver(env)) is not None
        self.observation_space: Space[Any] | None = (
            _state_space(env, giver)
            if self.has_state
            else spaces.Tuple([env.observation_space(agent) for agent in agents])
        )
        own: list[Any] = [env.action_space(agent) for agent in agents]
        discrete = all(isinstance(space, spaces.Discrete) for space in own)
        self._sizes = [int(space.n) for space in own] if discrete else None
        self.action_space: Space[Any] = (
            spaces.MultiDiscrete([s.n for s in own], start=[s.start for s in own])
            if discrete
            else spaces.Tuple(own)
        )

    def observation(self, observations: Mapping[Any, Any]) -> Any:
        return self.env.state() if self.has_state else tuple(observations[a] for a in self.agents)

    def mask(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> BoolArray | None:
        return joint_mask(self.agents, self._sizes, observations, infos) if self._sizes else None

    def actions(self, joint: Any) -> dict[Any, Any]:
        each = joint.tolist() if isinstance(joint, np.ndarray) else joint
        return dict(zip(self.agents, each, strict=True))

    def reward(self, rewards: Mapping[Any, Any], agents: Sequence[Any]) -> float:
        return sum(float(rewards[agent]) for agent in agents) / len(agents)

    def require_everyone(self) -> None:
        if len(self.env.agents) != len(self.agents):
            raise ValueError(
                f"only {self.env.agents} of {self.agents} are in play. A joint action needs the "
                "same agents throughout an episode: wrap the env so that absent agents idle"
            )

    def ending(self, terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]) -> Any:
        """Whether the episode terminated, and whether it was truncated."""
        done = [bool(terminations[agent] or truncations[agent]) for agent in self.agents]
        if any(done) and not all(done):
            left = [agent for agent, over in zip(self.agents, done, strict=True) if over]
            raise ValueError(
                f"{left} left in mid-episode. A joint action needs the same agents throughout an "
                "episode: wrap the env so that absent agents idle"
            )
        return (
            all(terminations[agent] for agent in self.agents),
            any(truncations[agent] for agent in self.agents),
        )

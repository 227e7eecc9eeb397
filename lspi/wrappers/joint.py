"""PettingZoo's dicts as one observation, one mask and one action."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import Any, cast

import numpy as np
from gymnasium import Space, spaces
from pettingzoo import ParallelEnv

from lspi._utils.arrays import BoolArray
from lspi.data.positions import Positions, blank
from lspi.data.roles import checked_maximisers
from lspi.envs.inspection import wrappers_of
from lspi.envs.masks import joint_mask, mask_of
from lspi.envs.rounds import Inside, Rounds

_WHOLE_NUMBERS = frozenset([int, np.int64])


def _state_giver(env: Any) -> Any:
    """The outermost wrapper, or else the env, that has a working `state()` of its own."""
    for layer in (*wrappers_of(env), env.unwrapped):
        # PettingZoo's own only pass the call on, or raise.
        method = getattr(layer, "state", None)
        is_own = callable(method) and not method.__module__.startswith("pettingzoo.utils")
        if is_own and not isinstance(layer, Inside):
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

    observation_space: Space[Any] | None
    action_space: Space[Any]
    has_state = False

    def __init__(self, env: Any, maximisers: str | Sequence[Any] | None = None) -> None:
        if not isinstance(env, ParallelEnv):
            raise TypeError(f"expected a PettingZoo parallel env, not {type(env).__name__}")
        self.env = env
        self.agents = agents = list(env.possible_agents)
        stated = stated_maximisers(env) if maximisers is None else maximisers
        self.maximisers = None if stated is None else checked_maximisers(stated, agents)
        self._own: list[Any] = [env.action_space(agent) for agent in agents]
        discrete = all(isinstance(space, spaces.Discrete) for space in self._own)
        self._sizes = [int(space.n) for space in self._own] if discrete else None
        self._absent: set[Any] = set()
        self._gone: set[Any] = set()
        self._lay_out()

    def _lay_out(self) -> None:
        env, own = self.env, self._own
        self.has_state = (giver := _state_giver(env)) is not None
        self.observation_space = (
            _state_space(env, giver)
            if self.has_state
            else spaces.Tuple([env.observation_space(agent) for agent in self.agents])
        )
        self.action_space = (
            spaces.MultiDiscrete([s.n for s in own], start=[s.start for s in own])
            if self._sizes
            else spaces.Tuple(own)
        )

    @property
    def facts(self) -> dict[str, Any]:
        """For a dataset's metadata. A recorder sees for itself whether a state is "shared"."""
        return {"agents": self.agents, "observed": "shared" if self.has_state else "joined"}

    def begin(self) -> None:
        """Call it after each reset."""
        self._gone, self._absent = set(), set(self.agents).difference(self.env.agents)

    def observation(self, observations: Mapping[Any, Any]) -> Any:
        if self.has_state:
            return self.env.state()
        return tuple(
            blank(self.env.observation_space(agent))
            if agent in self._absent or agent not in observations
            else observations[agent]
            for agent in self.agents
        )

    def mask(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> BoolArray | None:
        if not self._sizes:
            return None
        return joint_mask(self.agents, self._sizes, observations, infos, self._absent)

    def present(self, actions: Mapping[Any, Any]) -> dict[Any, Any]:
        return {agent: action for agent, action in actions.items() if agent not in self._absent}

    def actions(self, joint: Any) -> dict[Any, Any]:
        each = joint.tolist() if isinstance(joint, np.ndarray) else joint
        actions = dict(zip(self.agents, each, strict=True))
        return self.present(actions) if self._absent else actions

    def joint(self, actions: Mapping[Any, Any], strict: bool = True) -> Any:
        """The inverse of `actions`, as a dataset stores it. Unless `strict`, any agent may idle."""
        if self._absent or len(actions) < len(self.agents):
            idle = {a: blank(space) for a, space in zip(self.agents, self._own, strict=True)}
            idle = {a: each for a, each in idle.items() if a in self._absent or not strict}
            actions = idle | self.present(actions)
        try:
            joint = tuple([actions[agent] for agent in self.agents])
        except KeyError:
            missing = [agent for agent in self.agents if agent not in actions]
            raise ValueError(f"actions has no entry for {missing}") from None
        if not self._sizes:
            return spaces.flatten(self.action_space, joint)
        return joint if _WHOLE_NUMBERS.issuperset(map(type, joint)) else np.hstack(joint)

    def reward(self, rewards: Mapping[Any, Any], agents: Sequence[Any]) -> float:
        return sum([float(rewards.get(agent, 0)) for agent in agents]) / len(agents)

    def ending(self, terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]) -> Any:
        """Whether the episode terminated, and whether it was truncated, with its last agents.

        Call it after each step: it also notes who has left.
        """
        if not (self._absent or any(terminations.values()) or any(truncations.values())):
            return False, False
        done = {a for a in terminations if terminations[a] or truncations.get(a)}
        staying = set(self.env.agents) - done - self._gone
        last = done - self._absent
        # An env that strikes off its leavers may let them come back.
        self._gone |= done.intersection(self.env.agents)
        self._absent = set(self.agents) - staying if staying else self._absent
        if staying:
            return False, False
        terminated = bool(last) and all(terminations[agent] for agent in last)
        return terminated, not last or any(truncations.get(agent) for agent in last)


class TurnView(JointView):
    """The observation is the mover's number and then its own, and the action is the mover's."""

    def _lay_out(self) -> None:
        if not self._sizes or len({int(space.start) for space in self._own}) > 1:
            raise ValueError(
                "in a turn-based env every agent's actions must be Discrete, from the same start, "
                f"not {self._own}"
            )
        self._positions = Positions([self.env.observation_space(agent) for agent in self.agents])
        self._most = max(self._sizes)
        self.observation_space = None
        self.action_space = spaces.Discrete(self._most, start=self._own[0].start)

    @property
    def facts(self) -> dict[str, Any]:
        return {"agents": self.agents, "turns": True, "agent_spaces": self._positions.spaces}

    def observation(self, observations: Mapping[Any, Any]) -> Any:
        ((self._mover, own),) = observations.items()
        return self._positions.row(self.agents.index(self._mover), own)

    def mask(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any]) -> BoolArray | None:
        ((mover, own),) = observations.items()
        size = cast(list[int], self._sizes)[self.agents.index(mover)]
        if (given := mask_of(own, infos.get(mover))) is None and size == self._most:
            return None
        mask = np.zeros(self._most, np.bool_)
        mask[:size] = True if given is None else given
        return mask

    def actions(self, joint: Any) -> dict[Any, Any]:
        return {self._mover: int(joint)}

    def joint(self, actions: Mapping[Any, Any], strict: bool = True) -> Any:
        (action,) = actions.values()
        return np.asarray(action).item()


def view_of(env: Any, maximisers: str | Sequence[Any] | None = None) -> JointView:
    turns = any(isinstance(each, Rounds) and each.takes_turns for each in wrappers_of(env))
    return (TurnView if turns else JointView)(env, maximisers)

"""Multi-agent envs of other kinds, seen as PettingZoo parallel envs."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv

from lspi.envs.masks import mask_of


def openspiel_game(env: Any) -> Any:
    """The OpenSpiel game inside one of Shimmy's envs, or None."""
    inner = getattr(env, "unwrapped", env)
    return inner._env if hasattr(inner, "game_type") and isinstance(inner, AECEnv) else None


def hides_information(env: Any) -> bool:
    """Whether it is known that a player does not see all that matters."""
    if (game := openspiel_game(env)) is not None:
        return game.get_type().information.name == "IMPERFECT_INFORMATION"
    name = getattr(getattr(env, "unwrapped", env), "metadata", {}).get("name", "")
    return any(game in name for game in ("holdem", "hanabi"))


class Inside(ParallelEnv[Any, Any, Any]):
    """What the adapters share. `env` is the env that they adapt."""

    def __init__(self, env: Any, agents: list[Any]) -> None:
        self.env, self.possible_agents = env, agents
        self.agents: list[Any] = []
        self.metadata = getattr(env, "metadata", {})
        self.render_mode = getattr(env, "render_mode", None)

    @property
    def unwrapped(self) -> Any:
        return self.env.unwrapped

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


class Rounds(Inside):
    """An AEC env, a round at a time.

    Where agents take turns, a round is one move, and only the next mover has an observation. An env
    may instead say that its agents only queue up to hand in simultaneous moves. A round is then one
    move of each.
    """

    def __init__(self, env: Any) -> None:
        super().__init__(env, list(env.possible_agents))
        self._is_openspiel = (game := openspiel_game(env)) is not None
        if game is None:
            self.takes_turns = not self.metadata.get("is_parallelizable", False)
        else:
            self.takes_turns = game.get_type().dynamics.name != "SIMULTANEOUS"
            if isinstance(env.observation_space(self.possible_agents[0]), spaces.Text):
                raise ValueError(f"{game} describes its states only as text, not as numbers")
        self.taken: dict[Any, Any] = {}
        """The moves of this round so far."""
        self._seen: tuple[dict[Any, Any], dict[Any, Any]] = {}, {}

    def __getattr__(self, name: str) -> Any:
        if name not in ("state_space", "maximisers"):
            raise AttributeError(name)
        return getattr(self.env, name)

    def observation_space(self, agent: Any) -> Any:
        return self.env.observation_space(agent)

    def action_space(self, agent: Any) -> Any:
        return self.env.action_space(agent)

    def state(self) -> Any:
        return self.env.state()

    def _look(self) -> tuple[dict[Any, Any], dict[Any, Any]]:
        env = self.env
        watching = [env.agent_selection] if self.takes_turns else env.agents
        infos = env.infos
        self._seen = {a: env.observe(a) for a in watching}, {a: infos.get(a, {}) for a in watching}
        return self._seen

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.env.reset(seed=seed, options=options)
        self.agents, self.taken = list(self.env.agents), {}
        return self._look()

    def _is_done(self, agent: Any) -> bool:
        return bool(self.env.terminations[agent] or self.env.truncations[agent])

    def move(self, action: Any) -> Any:
        """One step of the AEC env. If that ends a round, the result of the round, else None."""
        env, inner = self.env, self.env.unwrapped
        if (agent := env.agent_selection) not in self.agents:
            env.step(action)  # It has left, and this is only its goodbye.
        else:
            if self._is_openspiel:
                # Shimmy counts chance's moves against a limit that is for the players' alone, and
                # would cut off most card games before their reward. OpenSpiel's games all end.
                inner.game_length = -(2**31)
            env.step(action)
            if not self.taken:
                self._rewards = dict.fromkeys(self.possible_agents, 0.0)
            self.taken[agent] = action
            if self._is_openspiel and inner.simultaneous_actions:
                return None  # Its rewards are still those of the last round.
            for name, reward in env.rewards.items():
                self._rewards[name] += reward
            self._flags = dict(env.terminations), dict(env.truncations)
            self.agents = [name for name in env.agents if not self._is_done(name)]
        if not self.taken:
            return None
        if self.agents and not self._is_openspiel:
            following = env.agent_selection
            if following not in self.agents or not (self.takes_turns or following in self.taken):
                return None
        if not self.agents and self.takes_turns:
            self._settle_forfeit()
        self.moves, self.taken = self.taken, {}
        observations, infos = self._look()
        return observations, self._rewards, *self._flags, infos

    def _settle_forfeit(self) -> None:
        """PettingZoo ends a game at an illegal move, and fines the mover but pays no winner."""
        ((agent, action),) = self.taken.items()
        mask = mask_of(*(each.get(agent) for each in self._seen))
        others = [name for name in self.possible_agents if name != agent]
        is_unpaid = len(others) == 1 and not self._rewards[others[0]]
        if is_unpaid and mask is not None and not mask[action - self.action_space(agent).start]:
            self._rewards[others[0]] = -self._rewards[agent]

    def step(self, actions: Mapping[Any, Any]) -> Any:
        result = None
        while result is None:
            agent = self.env.agent_selection
            result = self.move(actions[agent] if agent in self.agents else None)
        return result


class Listed(Inside):
    """A Gymnasium env that lists its agents' observations, actions and rewards in tuples."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        self._spaces: Any = env.observation_space, env.action_space
        actions: Any = env.action_space
        super().__init__(env, [f"agent_{i}" for i in range(len(actions))])

    def observation_space(self, agent: Any) -> Any:
        return self._spaces[0][self.possible_agents.index(agent)]

    def action_space(self, agent: Any) -> Any:
        return self._spaces[1][self.possible_agents.index(agent)]

    def _named(self, values: Any) -> dict[Any, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        observations, _ = self.env.reset(seed=seed, options=options)
        self.agents = list(self.possible_agents)
        return self._named(observations), {agent: {} for agent in self.agents}

    def step(self, actions: Mapping[Any, Any]) -> Any:
        observations, *outcome, _ = self.env.step(tuple(actions[a] for a in self.possible_agents))
        rewards, *flags = (np.broadcast_to(each, len(self.possible_agents)) for each in outcome)
        self.agents = [a for a, done in self._named(flags[0] | flags[1]).items() if not done]
        named = (self._named(each.tolist()) for each in (rewards, *flags))
        return self._named(observations), *named, {a: {} for a in self.possible_agents}


def as_parallel(env: Any) -> Any:
    """Any multi-agent env as a parallel one. Anything else is left as it is."""
    if isinstance(env, AECEnv):
        return Rounds(env)
    # The convention of level-based foraging, the robot warehouse and others of their family.
    both: Any = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    if isinstance(env, gym.Env) and all(isinstance(space, spaces.Tuple) for space in both):
        return Listed(env) if getattr(env.unwrapped, "n_agents", None) == len(both[1]) else env
    return env

"""One side of a multi-agent env as a Gymnasium env, for single-agent libraries such as SB3."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from lspi.arrays import BoolArray
from lspi.roles import Roles, other_side
from lspi.sides import SidePolicy, side_policy
from lspi.wrappers.joint import JointView


class _SideEnv(gym.Env[Any, Any]):
    _opponent: SidePolicy | None = None

    def __init__(self, view: JointView, roles: Roles, side: str) -> None:
        self.parallel_env = env = view.env
        self._view, self._roles, self._side = view, roles, side
        self.action_space = roles.space(side)
        if view.observation_space is not None:
            self.observation_space = view.observation_space
        else:
            state = np.asarray(view.observation(env.reset()[0]))
            self.observation_space = gym.spaces.Box(-np.inf, np.inf, state.shape, np.float64)
        self.metadata = getattr(env, "metadata", self.metadata)
        self.render_mode = getattr(env, "render_mode", None)
        self._seen: tuple[Any, BoolArray | None] | None = None

    def _look(self, observations: Any, infos: Any) -> tuple[Any, dict[str, Any]]:
        observation = self._view.observation(observations)
        self._seen = observation, self._view.mask(observations, infos)
        info = {} if self._seen[1] is None else {"action_mask": self.action_masks().astype(np.int8)}
        return observation, info

    def action_masks(self) -> BoolArray:
        own = self._roles.mask_columns(self._side)
        mask = self._seen and self._seen[1]
        return np.ones(len(own), np.bool_) if mask is None else mask[own]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # Another seed for the env, whose draws would otherwise be the opponent's.
        inner_seed = None if seed is None else int(self.np_random.integers(2**31))
        observations, infos = self.parallel_env.reset(seed=inner_seed, options=options)
        self._view.require_everyone()
        return self._look(observations, infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._seen is None:
            raise gym.error.ResetNeeded("call reset before step")
        own = self._roles.names(self._side)
        actions = dict(zip(own, np.ravel(action).tolist(), strict=True))
        if self._opponent is not None:
            reply = np.ravel(self._opponent.choose_one(*self._seen, self.np_random)).tolist()
            actions.update(zip(self._roles.names(self._opponent.side), reply, strict=True))
        observations, rewards, terminations, truncations, infos = self.parallel_env.step(actions)
        terminated, truncated = self._view.ending(terminations, truncations)
        observation, info = self._look(observations, infos)
        return observation, self._view.reward(rewards, own), terminated, truncated, info

    def render(self) -> Any:
        return self.parallel_env.render()

    def close(self) -> None:
        self.parallel_env.close()


class FixedOpponent(_SideEnv):
    """A game in which you play `side` and `opponent`, an agent or any policy, plays the other.

    The observation is the game's state, and the reward is your side's.
    """

    def __init__(
        self,
        env: Any,
        opponent: Any = "uniform",
        side: str = "max",
        maximisers: str | Sequence[Any] | None = None,
    ) -> None:
        view = JointView(env, maximisers)
        facts = {"agents": view.agents, "maximisers": view.maximisers}
        super().__init__(view, Roles.of(facts, view.action_space, opposed=True), side)
        self._opponent = side_policy(
            opponent, self._roles, other_side(side), self.observation_space
        )


class JointAction(_SideEnv):
    """A team as one agent with a MultiDiscrete action. The reward is the mean over the team."""

    def __init__(self, env: Any) -> None:
        view = JointView(env)
        if view.maximisers not in (None, view.agents):
            raise ValueError("this env has opposed sides: use FixedOpponent")
        super().__init__(view, Roles(view.agents, view.agents, view.action_space), "max")
        self.action_space = view.action_space

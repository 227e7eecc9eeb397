"""One side of a multi-agent env as a Gymnasium env, for single-agent libraries such as SB3."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, integers
from lspi.data.roles import Roles, other_side
from lspi.data.schema import Schema
from lspi.envs.inspection import simulator_of, step_limit
from lspi.envs.simulator import Simulator, Step, by_simulator
from lspi.policies.adapters import PolicyLike
from lspi.policies.fitted import SidePolicy
from lspi.policies.sides import side_policy
from lspi.wrappers.joint import JointView


class _Replayed:
    """Stands in for a generator, so that the opponent's draws are part of a step's noise."""

    def __init__(self, noise: FloatArray) -> None:
        self._noise = noise

    def random(self, size: Any) -> FloatArray:
        shape = np.atleast_1d(size)
        used, self._noise = np.split(self._noise, [int(shape[1:].prod())], axis=1)
        later_digits = used * 2**20 % 1  # They are as good as unused.
        self._noise = np.hstack([self._noise, later_digits])
        return used.reshape(shape)


class _SideSimulator(Simulator):
    def __init__(self, game: Simulator, view: "_SideEnv") -> None:
        self._game, self._opponent = game, view._opponent
        self._roles, self._side = view._roles, view._side
        self.observation_space, self.action_space = game.observation_space, view.action_space
        self.gamma = game.gamma
        self.noise_size = game.noise_size + (len(game.agents) + 1) * (self._opponent is not None)
        for name in ("observe", "as_states", "all_states", "start_chances"):
            setattr(self, name, getattr(game, name))

    def start(self, count: int, rng: np.random.Generator) -> Array:
        return self._game.start(count, rng)

    def action_masks(self, states: Array) -> BoolArray | None:
        masks = self._game.action_masks(states)
        return None if masks is None else masks[:, self._roles.mask_columns(self._side)]

    def step(self, states: Array, actions: IntArray, noise: FloatArray) -> Step:
        game, roles = self._game, self._roles
        joint = np.empty((len(states), len(roles.agents)))
        joint[:, roles.columns(self._side)] = np.reshape(actions, (len(states), -1))
        if self._opponent is not None:
            draws: Any = _Replayed(noise[:, game.noise_size :])
            reply = self._opponent.choose(game.observe(states), game.action_masks(states), draws)
            joint[:, roles.columns(self._opponent.side)] = np.reshape(reply, (len(states), -1))
        step = game.step(states, integers("actions", joint), noise[:, : game.noise_size])
        return step if self._side == "max" else step._replace(rewards=0 - step.rewards)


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

    @cached_property
    def simulator(self) -> Simulator | None:
        """The same view in batches, if the env is one of ours."""
        game = simulator_of(self.parallel_env)
        if self._opponent is not None and self._opponent.has_memory:
            return None
        return game and _SideSimulator(game, self)

    @property
    def max_episode_steps(self) -> int | None:
        return step_limit(self.parallel_env)

    def _look(self, observations: Any, infos: Any) -> tuple[Any, dict[str, Any]]:
        observation = self._view.observation(observations)
        self._seen = observation, self._view.mask(observations, infos)
        info = {} if self._seen[1] is None else {"action_mask": self.action_masks().astype(np.int8)}
        return observation, info

    def action_masks(self) -> BoolArray:
        own = self._roles.mask_columns(self._side)
        mask = self._seen and self._seen[1]
        return np.ones(len(own), np.bool_) if mask is None else mask[own]

    @by_simulator
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        # Another seed for the env, whose draws would otherwise be the opponent's.
        inner_seed = None if seed is None else int(self.np_random.integers(2**31))
        observations, infos = self.parallel_env.reset(seed=inner_seed, options=options)
        self._view.begin()
        if self._opponent is not None:
            self._opponent.begin(np.ones(1, np.bool_))
        return self._look(observations, infos)

    @by_simulator
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._seen is None:
            raise gym.error.ResetNeeded("call reset before step")
        own = self._roles.names(self._side)
        actions = dict(zip(own, np.ravel(action).tolist(), strict=True))
        if self._opponent is not None:
            reply = np.ravel(self._opponent.choose_one(*self._seen, self.np_random)).tolist()
            actions.update(zip(self._roles.names(self._opponent.side), reply, strict=True))
        observations, rewards, terminations, truncations, infos = self.parallel_env.step(
            self._view.present(actions)
        )
        terminated, truncated = self._view.ending(terminations, truncations)
        observation, info = self._look(observations, infos)
        return observation, self._view.reward(rewards, own), terminated, truncated, info

    def render(self) -> Any:
        return self.parallel_env.render()

    def close(self) -> None:
        self.parallel_env.close()


class FixedOpponent(_SideEnv):
    """One side of a game, as a Gymnasium env.

    The observation is the game's state, and the reward is your side's.

    Parameters
    ----------
    env
        A PettingZoo parallel env.
    opponent
        An agent or any other policy, which plays the other side.
    side
        The side that you play: "max" or "min".
    maximisers
        The agents on the "max" side, if the env does not name them. By default the first of two.
    """

    def __init__(
        self,
        env: ParallelEnv,
        opponent: PolicyLike = "uniform",
        side: str = "max",
        maximisers: str | Sequence[Any] | None = None,
    ) -> None:
        view = JointView(env, maximisers)
        facts = {"agents": view.agents, "maximisers": view.maximisers}
        super().__init__(view, Roles.of(facts, view.action_space, opposed=True), side)
        schema = Schema(None, self.observation_space, view.action_space, facts).opposed()
        self._opponent = side_policy(opponent, schema, other_side(side))


class JointAction(_SideEnv):
    """A team as one agent with a MultiDiscrete action. The reward is the mean over the team.

    Parameters
    ----------
    env
        A PettingZoo parallel env without opposed sides.
    """

    def __init__(self, env: ParallelEnv) -> None:
        view = JointView(env)
        if view.maximisers not in (None, view.agents):
            raise ValueError("this env has opposed sides: use FixedOpponent")
        super().__init__(view, Roles(view.agents, view.agents, view.action_space), "max")
        self.action_space = view.action_space

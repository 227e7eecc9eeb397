"""A multi-agent domain as a PettingZoo parallel env."""

import struct
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from operator import itemgetter
from typing import Any

import gymnasium as gym
import numpy as np
import pettingzoo

from lspi._utils.arrays import Array, IntArray
from lspi._utils.checks import check_int
from lspi.data.spaces import choices
from lspi.envs.display import RENDER_MODES, Display
from lspi.envs.domain import Domain
from lspi.envs.simulator import by_simulator
from lspi.envs.uniforms import Draws

_MOST_BLOCK_BYTES = 4096


class DomainParallelEnv(pettingzoo.ParallelEnv[str, Any, Any]):
    """Every agent observes `state()`. Maximisers get the reward, and the others its negative.

    `reset(options={"state": ...})` starts from a given state.
    """

    rules: Callable[..., Domain]
    env_id: str

    def __init__(
        self, max_cycles: int | None = None, render_mode: str | None = None, **options: Any
    ) -> None:
        self.simulator = simulator = self.rules(**options)
        self.max_cycles = None if max_cycles in (None, -1) else check_int("max_cycles", max_cycles)
        self.spec = pettingzoo.EnvSpec(self.env_id, kwargs=options)
        self.metadata = {
            "name": self.env_id,
            "render_modes": RENDER_MODES,
            "render_fps": simulator.render_fps,
            "is_parallelizable": True,
        }
        self.render_mode = render_mode
        self._display = Display(render_mode, simulator.render_fps)
        self.possible_agents = agents = list(simulator.agents)
        self.maximisers = list(simulator.maximisers)
        self.agents: list[str] = []
        self.state_space = simulator.observation_space
        self.observation_spaces = {agent: deepcopy(self.state_space) for agent in agents}
        self._sizes = sizes = choices(simulator.action_space)[1]
        self.action_spaces = dict(zip(agents, map(gym.spaces.Discrete, sizes), strict=True))
        # Packing the actions as bytes takes a third of the time of making an array.
        self._in_order, self._pack = itemgetter(*agents), partial(struct.pack, f"{len(agents)}q")
        self._signs = [(agent, 1.0 if agent in self.maximisers else -1.0) for agent in agents]
        self._flags = {flag: dict.fromkeys(agents, flag) for flag in (False, True)}
        self._reward, self._rewards = 0.0, self._paid(0.0)
        self._noise, self._shares = np.empty(simulator.noise_size), np.empty(len(agents))
        # Rows of one array are quicker to make than copies, but whoever keeps one keeps them all.
        is_small = len(agents) * simulator.state_low.nbytes <= _MOST_BLOCK_BYTES
        self._seen = np.tile(simulator.state_low, (len(agents) if is_small else 0, 1))
        self._state: Array | None = None
        self._age = 0
        self.np_random = np.random.default_rng()

    @property
    def np_random(self) -> np.random.Generator:
        return self._draws.rng

    @np_random.setter
    def np_random(self, rng: np.random.Generator) -> None:
        self._draws = Draws(rng)

    def _paid(self, reward: float) -> dict[str, float]:
        return {agent: sign * reward for agent, sign in self._signs}

    def observation_space(self, agent: str) -> gym.Space[Any]:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> gym.Space[Any]:
        return self.action_spaces[agent]

    def state(self) -> Array:
        if self._state is None:
            raise gym.error.ResetNeeded("call reset first")
        return self._state.copy()

    @by_simulator
    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        if seed is not None:
            self.np_random = np.random.default_rng(seed)
        self._state = self.simulator.reset(1, self.np_random, options)[0]
        self.agents, self._age = list(self.possible_agents), 0
        if self.render_mode == "human":
            self.render()
        return {agent: self.state() for agent in self.agents}, {agent: {} for agent in self.agents}

    def _checked(self, actions: dict[str, Any]) -> IntArray:
        if missing := [agent for agent in self.agents if agent not in actions]:
            raise ValueError(f"actions has no entry for {missing}")
        return self.simulator.as_actions(np.hstack([actions[a] for a in self.agents]), 1)

    @by_simulator
    def step(self, actions: dict[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        simulator, state = self.simulator, self._state
        if state is None or not self.agents:
            raise gym.error.ResetNeeded("no episode is running: call reset")
        try:
            packed = self._pack(*self._in_order(actions))
        except (KeyError, TypeError, struct.error):  # Arrays, or a mistake.
            packed = self._checked(actions).tobytes()
        exists, reward, ended = simulator.loops.advance_jointly(
            simulator.parameters, state, self._sizes, packed, self._draws.stream, self._noise,
            self._shares, self._seen,
        )  # fmt: skip
        if not exists:
            self._checked(actions)  # It names the mistake.
        self._age += 1
        out_of_time = self.max_cycles is not None and self._age >= self.max_cycles
        if ended or out_of_time:
            self.agents = []
        if self.render_mode == "human":
            self.render()
        if reward != self._reward:
            self._reward, self._rewards = reward, self._paid(reward)
        # Filling copies of a dict is quicker than building new ones, and `strict` would be slow.
        flags = self._flags
        observations: dict[str, Any] = (agents := flags[False]).copy()
        infos = observations.copy()
        rows = self._seen.copy() if len(self._seen) else [state.copy() for _ in agents]
        if simulator.share is None:
            for agent, row in zip(agents, rows):  # noqa: B905
                observations[agent], infos[agent] = row, {}
        else:
            for agent, row, share in zip(agents, rows, self._shares.tolist()):  # noqa: B905
                observations[agent], infos[agent] = row, {"local_reward": share}
        rewards = self._rewards.copy()
        return observations, rewards, flags[ended].copy(), flags[out_of_time].copy(), infos

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        return self._display.present(self.simulator.draw(self.state()))

    def close(self) -> None:
        self._display.close()

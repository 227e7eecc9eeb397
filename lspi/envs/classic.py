"""A simulator from a Gymnasium env whose whole state is its observation."""

from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi.envs.inspection import is_plain, step_limit
from lspi.envs.simulator import Simulator, Step


class EnvSimulator(Simulator):
    """Sets `env.state` and steps the env, a row at a time. CartPole and MountainCar are such envs.

    The env must keep nothing else that matters between steps. Its own noise is seeded, but is not
    common across actions.

    Parameters
    ----------
    env
        A Gymnasium env that keeps its observation in `state`. A copy of it is stepped.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        inner: Any = deepcopy(env.unwrapped)
        self._env = inner
        inner.render_mode = None
        observation, _ = inner.reset(seed=0)
        state: Any = getattr(inner, "state", None)
        if (
            not is_plain(env)
            or np.shape(state) != np.shape(observation)
            or not np.allclose(state, observation)
        ):
            raise ValueError(
                f"{env} does not observe its `state` as it is: write an lspi.Simulator"
            )
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.max_episode_steps = step_limit(env)

    def start(self, count: int, rng: np.random.Generator) -> Array:
        self._env.np_random = rng
        return np.array([self._fresh_state() for _ in range(count)], np.float64)

    def _fresh_state(self) -> Any:
        self._env.reset()
        return np.array(self._env.state)

    def step(self, states: Array, actions: IntArray, noise: FloatArray) -> Step:
        env, outcomes = self._env, []
        env.np_random = np.random.default_rng(int(noise[0, 0] * 2**53))
        for state, action in zip(states, actions.tolist(), strict=True):
            env.state = state.copy()
            _, reward, terminated, _, _ = env.step(action)
            outcomes.append((np.array(env.state, np.float64), float(reward), terminated))
            if terminated:
                env.reset()
        return Step(*map(np.array, zip(*outcomes, strict=True)))

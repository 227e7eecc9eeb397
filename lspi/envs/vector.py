"""A domain as a native Gymnasium vector env: one compiled call steps every copy."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from lspi._utils.arrays import Array, BoolArray, flags
from lspi._utils.checks import MOST_ROWS, check_int
from lspi.envs.display import RENDER_MODES, Display
from lspi.envs.domain import Domain
from lspi.envs.simulator import by_simulator


class DomainVectorEnv(VectorEnv[Any, Any, Any]):
    """Supports all three autoreset modes. The copies share one random generator."""

    rules: Callable[..., Domain]

    def __init__(
        self,
        num_envs: int = 1,
        max_episode_steps: int | None = None,
        render_mode: str | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        **options: Any,
    ) -> None:
        self.simulator = simulator = self.rules(**options)
        self.num_envs = num_envs = check_int("num_envs", num_envs, 1, MOST_ROWS)
        unlimited = max_episode_steps in (None, -1)
        self.max_episode_steps = (
            None if unlimited else check_int("max_episode_steps", max_episode_steps)
        )
        self.single_observation_space = simulator.observation_space
        self.single_action_space = simulator.action_space
        self.observation_space = batch_space(simulator.observation_space, num_envs)
        self.action_space = batch_space(simulator.action_space, num_envs)
        self.render_mode = render_mode
        self._mode = AutoresetMode(autoreset_mode)
        self.metadata = {
            "render_modes": RENDER_MODES,
            "render_fps": simulator.render_fps,
            "autoreset_mode": self._mode,
        }
        self._display = Display(render_mode, simulator.render_fps)
        self.state: Array | None = None
        self._ages = np.zeros(num_envs, np.int64)
        self._ended = np.empty(0, np.int64)

    @by_simulator
    def reset(
        self, *, seed: int | list[int] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if isinstance(seed, list):
            self.np_random = np.random.default_rng(seed)
        else:
            super().reset(seed=seed)
        states = self.simulator.reset(self.num_envs, self.np_random, options)
        chosen = np.ones(self.num_envs, np.bool_)
        if options and "reset_mask" in options and self.state is not None:
            chosen = flags("reset_mask", options["reset_mask"]).reshape(self.num_envs)
            states[~chosen] = self.state[~chosen]
        self.state = states
        self._ages[chosen] = 0
        self._ended = self._ended[~chosen[self._ended]]
        return self._observe(), self._info(None)

    @by_simulator
    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        if self.state is None or (self._mode is AutoresetMode.DISABLED and len(self._ended)):
            raise gym.error.ResetNeeded("reset the envs that have ended, or not begun, before step")
        noise = self.np_random.random((self.num_envs, self.simulator.noise_size))
        step = self.simulator.step(self.state, actions, noise)
        self.state = step.states
        self._ages += 1
        if len(self._ended):  # NEXT_STEP: these copies spend this step on their reset.
            self._restart(self._ended)
            step.rewards[self._ended] = 0.0
            step.terminated[self._ended] = False
            if step.successes is not None:
                step.successes[self._ended] = False
        truncated = self._ages >= (self.max_episode_steps or np.inf)
        ended = step.terminated | truncated
        self._ended = ended.nonzero()[0]
        info = self._info(step.successes)
        if self._mode is AutoresetMode.SAME_STEP and len(self._ended):
            info = self._restart_at_once(ended, info)
        return self._observe(), step.rewards, step.terminated, truncated, info

    def _restart(self, copies: Array) -> None:
        assert self.state is not None
        self.state[copies] = self.simulator.start(len(copies), self.np_random)
        self._ages[copies] = 0

    def _restart_at_once(self, ended: BoolArray, info: dict[str, Any]) -> dict[str, Any]:
        assert self.state is not None
        final = np.full(self.num_envs, None, object)
        for copy in self._ended:
            final[copy] = self.simulator.observe_one(self.state[copy])
        self._restart(self._ended)
        self._ended = self._ended[:0]
        return self._info(None) | {
            "final_obs": final,
            "_final_obs": ended,
            "final_info": info,
            "_final_info": ended.copy(),
        }

    def _observe(self) -> Array:
        assert self.state is not None
        if self.render_mode == "human":
            self.render()
        return self.simulator.observe(self.state).copy()

    def _info(self, successes: BoolArray | None) -> dict[str, Any]:
        assert self.state is not None
        masks = self.simulator.action_masks(self.state)
        info: dict[str, Any] = {}
        for key, values in (("is_success", successes), ("action_mask", masks)):
            if values is not None:
                info[key] = values.view(np.int8) if values is masks else values
                info[f"_{key}"] = np.ones(self.num_envs, np.bool_)
        return info

    def action_masks(self) -> BoolArray | None:
        return None if self.state is None else self.simulator.action_masks(self.state)

    def render(self) -> Any:
        """One frame a copy. The window shows the first copy."""
        if self.render_mode is None:
            return None
        if self.state is None:
            raise gym.error.ResetNeeded("call reset before render")
        if self.render_mode == "human":
            return self._display.present(self.simulator.draw(self.state[0]))
        return tuple(self.simulator.draw(state) for state in self.state)

    def close_extras(self, **kwargs: Any) -> None:
        self._display.close()

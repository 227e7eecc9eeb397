"""A domain as a Gymnasium env."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from lspi._utils.arrays import Array
from lspi.envs.display import RENDER_MODES, Display
from lspi.envs.domain import Domain
from lspi.envs.simulator import by_simulator


class DomainEnv(gym.Env[Any, Any]):
    """`reset(options={"state": ...})` starts from a given state; `state` is the current one."""

    rules: Callable[..., Domain]
    metadata = {"render_modes": RENDER_MODES, "render_fps": Domain.render_fps}  # noqa: RUF012

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.simulator = simulator = self.rules(**options)
        self.observation_space = simulator.observation_space
        self.action_space = simulator.action_space
        self.metadata = self.metadata | {"render_fps": simulator.render_fps}
        self.render_mode = render_mode
        self._display = Display(render_mode, simulator.render_fps)
        self._state: Array | None = None
        self._masked = type(simulator).action_masks is not Domain.action_masks
        if self._masked:  # Only then, since recorders take the method to mean that there are masks.
            self.action_masks = self._legal_actions
        self._noise = np.empty(simulator.noise_size)
        self._actions = {action: action for action in range(getattr(self.action_space, "n", 0))}

    @property
    def state(self) -> Array | None:
        return None if self._state is None else self._state.copy()

    @by_simulator
    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = state = self.simulator.reset(1, self.np_random, options)[0]
        if self.render_mode == "human":
            self.render()
        return self.simulator.observe_one(state), self._with_mask({})

    @by_simulator
    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        simulator, state = self.simulator, self._state
        if state is None:
            raise gym.error.ResetNeeded("call reset before step")
        try:
            action = self._actions[action]
        except (KeyError, TypeError):  # An array, or a mistake that the full check will name.
            action = simulator.as_actions(action, 1)[0]
        noise = self.np_random.random(out=self._noise)
        reward, terminated, success = simulator.advance(simulator.parameters, state, action, noise)
        if self.render_mode == "human":
            self.render()
        info = {"is_success": success} if simulator.has_success else {}
        info = self._with_mask(info) if self._masked else info
        return simulator.observe_one(state), reward, terminated, False, info

    def _with_mask(self, info: dict[str, Any]) -> dict[str, Any]:
        if self._masked:
            info["action_mask"] = self._legal_actions().view(np.int8)
        return info

    def _legal_actions(self) -> Any:
        if self._state is None:
            raise gym.error.ResetNeeded("call reset first")
        return self.simulator.action_masks(self._state[None])[0]  # type: ignore[index]

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._state is None:
            raise gym.error.ResetNeeded("call reset before render")
        return self._display.present(self.simulator.draw(self._state))

    def close(self) -> None:
        self._display.close()

"""Training one SB3 agent, with its traffic recorded and its clock stopped at checkpoints."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from lspi.comparison.arena import Arena
from lspi.data.dataset import Dataset
from lspi.data.spaces import flatten_rows, is_structured
from lspi.policies.adapters import Batched
from lspi.wrappers.log import flat_mask

try:
    import sb3_contrib
    import stable_baselines3
    import torch
    from stable_baselines3.common.noise import NormalActionNoise
    from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
except ImportError as error:
    raise ImportError("this needs Stable-Baselines3: install the 'sb3' extra") from error

_USUAL_NOISE = 0.1
"""On TD3's actions, as a share of half their range. Without any it cannot explore."""


class _MaskMethod(gym.Wrapper[Any, Any, Any, Any]):
    """MaskablePPO asks a method for the mask that many envs give only in `info`."""

    def reset(self, **options: Any) -> Any:
        observation, self._info = self.env.reset(**options)
        return observation, self._info

    def step(self, action: Any) -> Any:
        *outcome, self._info = self.env.step(action)
        return *outcome, self._info

    def action_masks(self) -> Any:
        return flat_mask(self._info["action_mask"])


class Learner:
    """An SB3 model, and the scaling of observations that it has learned with."""

    def __init__(self, arena: Arena, algorithm: str, settings: dict[str, Any], seed: int) -> None:
        # A copy, since SB3 adds to what it is given.
        options: dict[str, Any] = {"gamma": min(arena.gamma, 0.99)} | deepcopy(settings)
        view, self._recorder = arena.recorded_view(options.pop("training_starts", False))
        self._masked = algorithm == "MaskablePPO"
        self._space = view.observation_space
        if is_structured(self._space):
            view = gym.wrappers.FlattenObservation(view)
        self._scaler = VecNormalize(
            DummyVecEnv([lambda: _MaskMethod(view) if self._masked else view]),
            norm_obs=isinstance(view.observation_space, spaces.Box),
            norm_reward=options.pop("scale_rewards", False),
            gamma=options["gamma"],
        )
        if algorithm == "TD3":
            zeros = np.zeros(view.action_space.shape or ())
            spread = options.pop("noise", _USUAL_NOISE)
            options["action_noise"] = NormalActionNoise(zeros, zeros + spread)
        kind = getattr(sb3_contrib if self._masked else stable_baselines3, algorithm)
        self.model = kind("MlpPolicy", self._scaler, seed=seed, device="cpu", **options)

    @property
    def dataset(self) -> Dataset:
        """All that it has seen, unscaled. A game's rows hold the opponent's actions too."""
        return self._recorder.dataset

    def _inputs(self, observations: Any) -> Any:
        return self._scaler.normalize_obs(flatten_rows(self._space, observations))

    def predict(self, observation: Any, action_masks: Any = None) -> Any:
        masks = {"action_masks": action_masks} if self._masked else {}
        return self.model.predict(self._inputs(observation), deterministic=True, **masks)

    def policies(self) -> list[Any]:
        """Its greedy policy and, if it has one, its mixed one."""

        def probabilities(observations: Any) -> Any:
            seen = self.model.policy.obs_to_tensor(self._inputs(observations))[0]
            with torch.no_grad():
                return self.model.policy.get_distribution(seen).distribution.probs.numpy()

        is_mixed = isinstance(self.model.action_space, spaces.Discrete | spaces.MultiDiscrete)
        is_mixed = is_mixed and hasattr(self.model.policy, "get_distribution")
        return [self, Batched(probabilities)] if is_mixed else [self]

    def train(self, checkpoints: Sequence[int], measure: Callable[[int, float], Any]) -> None:
        """Calls `measure(samples, seconds)` at each. A rollout may overshoot the last."""
        waiting, started = list(checkpoints[:-1]), time.perf_counter()

        def after_step(*scopes: Any) -> bool:
            nonlocal started
            # One step late, so that the update on the checkpoint's own sample is done.
            if waiting and self.model.num_timesteps > waiting[0]:
                seconds = time.perf_counter() - started
                measure(waiting.pop(0), seconds)
                started = time.perf_counter() - seconds
            return True

        with _training():
            self.model.learn(checkpoints[-1], callback=after_step)
            measure(self.model.num_timesteps, time.perf_counter() - started)
        self._scaler.close()


@contextmanager
def _training() -> Iterator[None]:
    """Networks this small train fastest on one thread."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        # SB3 logs the mean of an empty list when an update has nothing to report.
        with (
            warnings.catch_warnings(action="ignore", category=RuntimeWarning),
            np.errstate(all="ignore"),
        ):
            yield
    finally:
        torch.set_num_threads(threads)

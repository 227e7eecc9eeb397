"""Recording a Gymnasium env."""

from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np

from lspi.envs.inspection import describe, wrappers_of
from lspi.wrappers.log import CHUNK_ROWS, Recording, TransitionLog, flat_mask, keeper, state_rows


def mask_reader(env: gym.Env[Any, Any]) -> Any:
    """A function from `info` to the legal actions, by either convention, or to None."""
    if env.has_wrapper_attr("action_masks") and callable(env.get_wrapper_attr("action_masks")):
        method = env.get_wrapper_attr("action_masks")
        return lambda info: info["action_mask"] if "action_mask" in info else method()
    return lambda info: info.get("action_mask")


class Recorder(Recording, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Passes everything through unchanged, and keeps the transitions in `dataset`.

    It records what the wrappers inside it produce. A reset marks an unfinished episode as
    truncated.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"Recorder wraps a Gymnasium env, not {type(env).__name__}: see VectorRecorder "
                "and ParallelRecorder"
            )
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)
        self._log = TransitionLog(env.observation_space, env.action_space, describe(env))
        self._resets_itself = any(isinstance(w, gym.wrappers.Autoreset) for w in wrappers_of(env))
        self._inner = env.unwrapped
        self._rows: list[tuple[Any, ...]] = []
        self._before: tuple[Any, Any, Any] | None = None
        self._episode = -1
        self._ended = False
        self._bind_readers()

    def _bind_readers(self) -> None:
        self._keep_observation = keeper(self.observation_space)
        self._keep_action = keeper(self.action_space)
        self._read_mask = mask_reader(self.env)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_keep_observation", "_keep_action", "_read_mask"])

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._bind_readers()

    def _look(self, observation: Any, info: dict[str, Any]) -> tuple[Any, Any, Any]:
        """Copies of the observation, mask and state, since envs may reuse their arrays."""
        mask = self._read_mask(info)
        try:
            state = self._inner.state  # type: ignore[attr-defined]
        except Exception:  # Whatever an env means by `state`, it must not stop the recording.
            state = None
        if isinstance(state, np.ndarray | list):
            state = state.copy()
        elif not isinstance(state, tuple | int | float | np.number):
            state = None
        return self._keep_observation(observation), None if mask is None else flat_mask(mask), state

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._before = self._look(observation, info)
        self._episode += 1
        self._ended = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if self._before is None:
            raise gym.error.ResetNeeded("call reset on the Recorder before step")
        taken = self._keep_action(action)
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        after = self._look(observation, info)
        self._episode += self._ended
        if not (self._ended and self._resets_itself):
            self._rows.append(
                (*self._before, taken, float(reward), terminated, truncated, self._episode, *after)
            )
            if len(self._rows) == CHUNK_ROWS:
                self._flush()
        self._before = after
        self._ended = bool(terminated or truncated)
        return result

    def _flush(self) -> Collection[int]:
        if self._rows:
            seen, masks, states, actions, rewards, terminated, truncated, episodes, *after = zip(
                *self._rows, strict=True
            )
            self._log.add(
                observations=seen,
                actions=actions,
                rewards=rewards,
                next_observations=after[0],
                terminated=np.array(terminated, np.bool_),
                truncated=np.array(truncated, np.bool_),
                action_masks=self._log.mask_rows(masks),
                next_action_masks=self._log.mask_rows(after[1]),
                episode_ids=episodes,
                states=state_rows(states),
            )
            self._rows = []
        return [self._episode]

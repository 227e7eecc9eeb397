"""Recording a Gymnasium env."""

from collections.abc import Collection
from typing import Any

import gymnasium as gym
import numpy as np

from lspi.envs.inspection import describe, wrappers_of
from lspi.wrappers.log import FILE_ROWS, Recording, TransitionLog, flat_mask, keeper, state_rows


def mask_method(env: gym.Env[Any, Any]) -> Any:
    """sb3-contrib's convention for masks. `info["action_mask"]` comes before it."""
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    return method if callable(method) else None


class Recorder(Recording, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Passes everything through unchanged, and keeps the transitions in `dataset`.

    It records what the wrappers inside it produce. A reset marks an unfinished episode as
    truncated. With a `folder`, about every `chunk_rows` rows go to a new file there.
    """

    def __init__(
        self, env: gym.Env[Any, Any], *, folder: Any = None, chunk_rows: int = FILE_ROWS
    ) -> None:
        if not isinstance(env, gym.Env):
            raise TypeError(
                f"Recorder wraps a Gymnasium env, not {type(env).__name__}: see VectorRecorder "
                "and ParallelRecorder"
            )
        gym.utils.RecordConstructorArgs.__init__(
            self, folder=folder and str(folder), chunk_rows=chunk_rows
        )
        gym.Wrapper.__init__(self, env)
        self._log = TransitionLog(env.observation_space, env.action_space, describe(env))
        self._resets_itself = any(isinstance(w, gym.wrappers.Autoreset) for w in wrappers_of(env))
        self._inner = env.unwrapped
        self._stream_to(folder, chunk_rows)
        # One entry for each observation seen, with the step that led to it; a reset has none.
        self._rows: list[tuple[Any, ...]] = []
        self._episode = -1
        self._ended = False
        self._bind_readers()

    def _bind_readers(self) -> None:
        self._keep_observation = keeper(self.observation_space)
        self._keep_action = keeper(self.action_space)
        self._mask_method = mask_method(self.env)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys(["_keep_observation", "_keep_action", "_mask_method"])

    def __setstate__(self, fields: dict[str, Any]) -> None:
        vars(self).update(fields)
        self._bind_readers()

    def _note(self, observation: Any, info: dict[str, Any], step: tuple[Any, ...] | None) -> None:
        """Everything is copied, since envs may reuse their arrays."""
        mask = info.get("action_mask")
        if mask is not None or self._mask_method is not None:
            mask = flat_mask(self._mask_method() if mask is None else mask)
        try:
            state = self._inner.state  # type: ignore[attr-defined]
        except Exception:  # Whatever an env means by `state`, it must not stop the recording.
            state = None
        if type(state) is np.ndarray or type(state) is list:
            state = state.copy()
        elif not isinstance(state, tuple | int | float | np.number):
            state = None
        self._rows.append((self._keep_observation(observation), mask, state, step))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._note(observation, info, None)
        self._episode += 1
        self._ended = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if not self._rows:
            raise gym.error.ResetNeeded("call reset on the Recorder before step")
        taken = action if type(action) is int else self._keep_action(action)
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        self._episode += self._ended
        if self._ended and self._resets_itself:
            self._note(observation, info, None)
        else:
            self._note(
                observation, info, (taken, float(reward), terminated, truncated, self._episode)
            )
        self._ended = bool(terminated or truncated)
        self._room -= 1
        if self._room <= 0:
            self._spill()
        return result

    def _flush(self) -> Collection[int]:
        if len(self._rows) > 1:
            seen, masks, states, steps = zip(*self._rows, strict=True)
            if len(after := np.flatnonzero([step is not None for step in steps[1:]]) + 1):
                actions, rewards, terminated, truncated, episodes = zip(
                    *filter(None, steps[1:]), strict=True
                )
                observations, legal, kept = (
                    np.array(seen),
                    self._log.mask_rows(masks),
                    state_rows(states),
                )
                self._log.add(
                    observations=observations[after - 1],
                    actions=actions,
                    rewards=rewards,
                    next_observations=observations[after],
                    terminated=np.array(terminated, np.bool_),
                    truncated=np.array(truncated, np.bool_),
                    action_masks=None if legal is None else legal[after - 1],
                    next_action_masks=None if legal is None else legal[after],
                    episode_ids=episodes,
                    states=None if kept is None else kept[after - 1],
                )
            self._rows = self._rows[-1:]
        return [self._episode]

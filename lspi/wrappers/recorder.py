"""Recording a Gymnasium env."""

from collections.abc import Collection
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np

from lspi.envs.inspection import describe, wrappers_of
from lspi.wrappers.log import FILE_ROWS, Recording, TransitionLog, flat_mask, keeper, state_rows
from lspi.wrappers.packing import Packer

_WIDTH = 8
"""How many cells `_note` adds for each observation."""


def _state_copy(state: Any) -> Any:
    if type(state) is np.ndarray or type(state) is list:
        return state.copy()
    return state if isinstance(state, tuple | int | float | np.number) else None


def mask_method(env: gym.Env[Any, Any]) -> Any:
    """sb3-contrib's convention for masks. `info["action_mask"]` comes before it."""
    method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
    return method if callable(method) else None


class Recorder(Recording, gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Passes everything through unchanged, and keeps the transitions in `dataset`.

    It records what the wrappers inside it produce. A reset marks an unfinished episode as
    truncated.

    Parameters
    ----------
    env
        The Gymnasium env to record.
    folder
        If given, the rows are streamed to files there instead of being kept in memory.
    chunk_rows
        About how many rows each of those files holds.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        folder: str | PathLike[str] | None = None,
        chunk_rows: int = FILE_ROWS,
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
        self._cells: list[Any] = []
        self._episode = -1
        self._ended = False
        self._keep_action = keeper(self.action_space)
        self._observations = Packer(keeper(self.observation_space))
        self._states = Packer(_state_copy)
        self._mask_method = mask_method(env)
        self._stream_to(folder, chunk_rows)

    def _note(
        self, observation: Any, info: dict[str, Any], action: Any, reward: float, terminated: Any,
        truncated: Any,
    ) -> None:  # fmt: skip
        """Everything is copied, since envs may reuse their arrays. A reset has no action."""
        mask = info.get("action_mask")
        if mask is not None or self._mask_method is not None:
            mask = flat_mask(self._mask_method() if mask is None else mask)
        try:
            state = self._inner.state  # type: ignore[attr-defined]
        except Exception:  # Whatever an env means by `state`, it must not stop the recording.
            state = None
        # One flat list, since a tuple kept for each step would keep the garbage collector busy.
        self._cells += (
            self._observations.pack(observation), mask, self._states.pack(state), action, reward,
            terminated, truncated, self._episode,
        )  # fmt: skip

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._note(observation, info, None, 0.0, False, False)
        self._episode += 1
        self._ended = False
        return observation, info

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        if not self._cells:
            raise gym.error.ResetNeeded("call reset on the Recorder before step")
        taken = action if type(action) is int else self._keep_action(action)
        result = observation, reward, terminated, truncated, info = self.env.step(action)
        if self._ended:
            self._episode += 1
            taken = None if self._resets_itself else taken
        terminated, truncated = bool(terminated), bool(truncated)
        self._note(observation, info, taken, float(reward), terminated, truncated)
        self._ended = terminated or truncated
        self._room -= 1
        if self._room <= 0:
            self._spill()
        return result

    def _flush(self) -> Collection[int]:
        seen, masks, states, actions, rewards, terminated, truncated, episodes = (
            self._cells[column::_WIDTH] for column in range(_WIDTH)
        )
        if taken := [action for action in actions[1:] if action is not None]:
            after = np.flatnonzero(np.array([each is not None for each in actions[1:]], bool)) + 1
            observations = np.asarray(self._observations.unpack(seen))
            legal, kept = self._log.mask_rows(masks), state_rows(self._states.unpack(states))
            self._log.add(
                observations=observations.take(after - 1, axis=0),
                actions=taken,
                rewards=np.array(rewards, np.float64)[after],
                next_observations=observations.take(after, axis=0),
                terminated=np.frombuffer(bytes(terminated), np.bool_)[after],
                truncated=np.frombuffer(bytes(truncated), np.bool_)[after],
                action_masks=None if legal is None else legal[after - 1],
                next_action_masks=None if legal is None else legal[after],
                episode_ids=np.array(episodes, np.int64)[after],
                states=None if kept is None else kept.take(after - 1, axis=0),
            )
        del self._cells[:-_WIDTH]
        return [self._episode]

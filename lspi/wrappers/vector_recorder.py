"""Recording a Gymnasium vector env, in any autoreset mode."""

from collections.abc import Callable, Collection
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv, VectorWrapper

from lspi._utils.arrays import Array, BoolArray
from lspi.data.spaces import flatten_rows, is_discrete, is_structured, row_shape
from lspi.envs.inspection import describe, simulator_of
from lspi.wrappers.log import FILE_ROWS, Recording, TransitionLog, flat_mask, keeper, state_rows


def autoreset_mode(env: VectorEnv[Any, Any, Any]) -> AutoresetMode:
    # Sync and async envs share `metadata` with their env class, so another vector env of that class
    # may have overwritten it. Their attribute is reliable.
    stated = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
    return AutoresetMode(getattr(env.unwrapped, "autoreset_mode", stated))


def batch_masks(info: dict[str, Any]) -> BoolArray | None:
    """The masks in a vector env's `info`. A copy that gave none may take any action."""
    if "action_mask" not in info:
        return None
    given = np.asarray(info.get("_action_mask", True)) & np.ones(len(info["action_mask"]), np.bool_)
    found = info["action_mask"][given]
    found = np.array([flat_mask(mask) for mask in found]) if found.dtype == object else found
    masks = np.ones((len(given), found.shape[1]), np.bool_)
    masks[given] = found
    return masks


def mask_reader(env: VectorEnv[Any, Any, Any]) -> Callable[[dict[str, Any]], BoolArray | None]:
    """The function from `info` to the present masks, which may ask each copy's `action_masks()`."""
    call = getattr(env.unwrapped, "call", None)
    asked = call is not None and all(call("has_wrapper_attr", "action_masks"))
    if not (is_discrete(env.single_action_space) and call and asked):
        return batch_masks

    def read(info: dict[str, Any]) -> BoolArray | None:
        if "action_mask" in info:
            return batch_masks(info)
        return np.array([flat_mask(mask) for mask in call("action_masks")])

    return read


class EpisodeCounter:
    """Numbers the episodes of a vector env's copies in the order in which they start."""

    def __init__(self, copies: int) -> None:
        self.current = np.full(copies, -1)
        self.started = 0

    def restart(self, chosen: BoolArray) -> None:
        fresh = int(np.count_nonzero(chosen))
        self.current[chosen] = np.arange(self.started, self.started + fresh)
        self.started += fresh


class VectorRecorder(Recording, VectorWrapper):
    """`Recorder` for a vector env. No row joins one episode's end to the next one's start.

    In SAME_STEP mode each env must return a new observation array from `reset`, as Gymnasium
    requires. Otherwise the vector env overwrites the final observation before anything can see it.
    That is refused in a `SyncVectorEnv`, and cannot be told in an `AsyncVectorEnv`.

    Parameters
    ----------
    env
        The Gymnasium vector env to record.
    folder
        If given, the rows are streamed to files there instead of being kept in memory.
    chunk_rows
        About how many rows each of those files holds.
    """

    def __init__(
        self,
        env: VectorEnv[Any, Any, Any],
        *,
        folder: str | PathLike[str] | None = None,
        chunk_rows: int = FILE_ROWS,
    ) -> None:
        VectorWrapper.__init__(self, env)
        row_shape(env.single_observation_space)
        self._log = TransitionLog(
            env.single_observation_space, env.single_action_space, describe(env)
        )
        self._mode, self._masks = autoreset_mode(env), mask_reader(env)
        self._episodes = EpisodeCounter(env.num_envs)
        self._resetting = np.zeros(env.num_envs, np.bool_)
        self._before: dict[str, Array | None] | None = None
        self._copies_have_states = False
        self._in_doubt: list[tuple[Any, Any]] = []
        """Final observations that equalled the next episode's first, each with a copy."""
        self._stream_to(folder, chunk_rows)

    def _states(self) -> Array | None:
        inner: Any = self.env.unwrapped
        if self._copies_have_states:
            return state_rows(inner.call("get_wrapper_attr", "state"))
        return inner.state.copy() if simulator_of(inner) else None

    def _rows(self, space: gym.Space[Any], values: Any) -> Array:
        return flatten_rows(space, values) if is_structured(space) else np.array(values)

    def _look(self, observations: Any, info: dict[str, Any]) -> dict[str, Array | None]:
        return {
            "observations": self._rows(self.single_observation_space, observations),
            "action_masks": self._masks(info) if self._log.mask_width else None,
            "states": self._states(),
        }

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        # Read before delegating: Gymnasium's `reset` removes it.
        chosen = np.array((options or {}).get("reset_mask", np.ones(self.num_envs)), np.bool_)
        observations, info = self.env.reset(seed=seed, options=options)
        if self._before is None and (call := getattr(self.env.unwrapped, "call", None)):
            # Many envs have no `state` until their first reset.
            self._copies_have_states = all(call("has_wrapper_attr", "state"))
        now = self._look(observations, info)
        if self._before is not None:  # `info` says nothing of the copies that go on.
            now["action_masks"] = self._merged(
                chosen, now["action_masks"], self._before["action_masks"]
            )
        self._before = now
        self._episodes.restart(chosen)
        self._resetting &= ~chosen
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        if self._before is None:
            raise gym.error.ResetNeeded("call reset on the VectorRecorder before step")
        taken = self._rows(self.single_action_space, actions)
        result = observations, rewards, terminated, truncated, info = self.env.step(actions)
        ended = np.logical_or(terminated, truncated)
        now = self._look(observations, info)
        reached, next_masks = now["observations"], now["action_masks"]
        self._refuse_reused_arrays()
        if self._mode is AutoresetMode.SAME_STEP and ended.any():
            reached = np.array(reached)
            reached[ended] = self._final_rows(info["final_obs"][ended], reached[ended])
            next_masks = self._merged(ended, batch_masks(info.get("final_info", {})), next_masks)
        columns = self._before | {
            "actions": taken,
            "rewards": np.asarray(rewards),
            "next_observations": reached,
            "terminated": np.asarray(terminated, np.bool_),
            "truncated": np.asarray(truncated, np.bool_),
            "next_action_masks": next_masks,
            "episode_ids": self._episodes.current,
        }
        if len(real := np.flatnonzero(~self._resetting)):
            self._log.add(**{k: v[real] for k, v in columns.items() if v is not None})
        self._before = now
        if self._mode is not AutoresetMode.DISABLED:
            self._episodes.restart(ended)
        if self._mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended
        self._spill()
        return result

    def _final_rows(self, finals: Array, firsts: Array) -> list[Any]:
        rows = list(map(keeper(self.single_observation_space), finals))
        each = zip(finals, rows, firsts, strict=True)
        self._in_doubt = [(final, row) for final, row, first in each if np.array_equal(row, first)]
        return rows

    def _refuse_reused_arrays(self) -> None:
        """If the next step has changed such a final observation, the reset had done so too."""
        doubts, self._in_doubt = self._in_doubt, []
        for final, row in doubts:
            if not np.array_equal(keeper(self.single_observation_space)(final), row):
                raise ValueError(
                    "the env's reset overwrites the array of its last observation, so in SAME_STEP "
                    "mode that observation is lost: return a copy, or use NEXT_STEP mode"
                )

    def _merged(
        self, chosen: BoolArray, masks: BoolArray | None, others: BoolArray | None
    ) -> BoolArray | None:
        if not self._log.mask_width or (masks is None and others is None):
            return None
        return np.where(
            chosen[:, None], True if masks is None else masks, True if others is None else others
        )

    def _flush(self) -> Collection[int]:
        return self._episodes.current.tolist()

"""Stable-Baselines3's replay buffers: rings of (size, n_envs, ...) arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array
from lspi.data.exchange.steps import endings, in_runs
from lspi.data.spaces import as_batch, flatten_rows
from lspi.data.transitions import Fields, Transitions


def _by_entry(change: Callable[[Any, Any, Any], Array], own: Any, stored: Any, values: Any) -> Any:
    """Applies `change` to the two spaces and the values, or to each of their entries if Dicts."""
    if isinstance(own, spaces.Dict):
        return {key: change(own[key], stored[key], values[key]) for key in own}
    return change(own, stored, values)


def _is_transposed(own: Any, stored: Any) -> bool:
    """SB3 stores an image with its channels first, where Gymnasium's have them last."""
    shape: tuple[int, ...] = own.shape or ()
    return len(shape) == 3 and shape != stored.shape == (shape[2], *shape[:2])


def _env_space(model: Any, stored: Any) -> Any:
    """The observation space as the env had it. Without the env, images of 1 or 3 channels tell."""
    from stable_baselines3.common.preprocessing import is_image_space
    from stable_baselines3.common.vec_env import VecTransposeImage, unwrap_vec_wrapper

    if (env := getattr(model, "env", None)) is not None:
        wrapper = unwrap_vec_wrapper(env, VecTransposeImage)
        return stored if wrapper is None else wrapper.venv.observation_space
    if isinstance(stored, spaces.Dict):
        return spaces.Dict([(key, _env_space(None, part)) for key, part in stored.items()])
    if is_image_space(stored) and stored.shape[0] in (1, 3) and stored.shape[2] > 4:
        return spaces.Box(0, 255, (*stored.shape[1:], stored.shape[0]), stored.dtype)
    return stored


def _buffer_of(model: Any) -> Any:
    buffer = getattr(model, "replay_buffer", model)
    if not hasattr(buffer, "optimize_memory_usage"):
        raise TypeError(f"expected an SB3 replay buffer, not {type(buffer).__name__}")
    return buffer


def from_sb3(model: Any, done_means: str | None, space: Any) -> Fields:
    buffer = _buffer_of(model)
    if buffer.optimize_memory_usage:
        raise ValueError(
            "optimize_memory_usage overwrites each episode's last observation: turn it off"
        )
    oldest = buffer.pos * buffer.full
    slots = (oldest + np.arange(buffer.size())) % buffer.buffer_size
    if not len(slots):
        raise ValueError("the replay buffer is empty")

    stored, action_space = buffer.observation_space, buffer.action_space
    space = _env_space(model, stored) if space is None else space

    def by_env(ring: Array, shape: tuple[int, ...] = ()) -> Array:
        return ring[slots].swapaxes(0, 1).reshape(-1, *shape)

    def seen(rings: Any) -> Array:
        def restored(own: Any, kept: Any, ring: Array) -> Array:
            rows = by_env(ring, kept.shape)
            return np.moveaxis(rows, 1, -1) if _is_transposed(own, kept) else rows

        return flatten_rows(space, _by_entry(restored, space, stored, rings))

    actions = by_env(buffer.actions, action_space.shape)
    if isinstance(action_space, spaces.Box):  # SB3 stores these scaled to [-1, 1].
        actions = action_space.low + (actions + 1) / 2 * (action_space.high - action_space.low)
    done, timeouts = by_env(buffer.dones) != 0, by_env(buffer.timeouts) != 0
    flags = {"terminated": done & ~timeouts, "truncated": timeouts}
    if not buffer.handle_timeout_termination:
        flags = endings(done, done_means, "without handle_timeout_termination, a buffer's `done`")
    breaks = done.copy()
    breaks[len(slots) - 1 :: len(slots)] = True
    return flags | {
        "observations": seen(buffer.observations),
        "actions": actions,
        "rewards": by_env(buffer.rewards),
        "next_observations": seen(buffer.next_observations),
        "episode_ids": np.cumsum(breaks) - breaks,
        "observation_space": space,
        "action_space": action_space,
    }


def to_sb3(dataset: Transitions, model: Any) -> None:
    buffer = _buffer_of(model)
    copies, space = buffer.n_envs, buffer.observation_space
    room = 0 if buffer.full else (buffer.buffer_size - buffer.pos) * copies
    if len(dataset) > room or len(dataset) % copies:
        raise ValueError(
            f"{len(dataset):,} rows do not fit: the buffer has room for {room:,}, in multiples of "
            f"its {copies} envs. Enlarge it, or slice the dataset"
        )
    if buffer.optimize_memory_usage:
        raise ValueError("optimize_memory_usage cannot hold separate episodes: turn it off")
    data, last = in_runs(dataset)
    actions, box = data.actions, buffer.action_space
    if isinstance(box, spaces.Discrete) and not 0 <= actions.min() <= actions.max() < box.n:
        raise ValueError(f"the dataset's actions are not in the buffer's {box}")
    if isinstance(box, spaces.Box):
        actions = 2 * (actions.reshape(-1, *box.shape) - box.low) / (box.high - box.low) - 1
    own = data.observation_space
    if own is None or isinstance(own, spaces.Dict) != isinstance(space, spaces.Dict):
        shape = data.observations.shape[1:]
        own = spaces.Box(0, 1, shape) if len(shape) == 3 else space

    def stored(rows: Array) -> Any:
        def change(own: Any, kept: Any, part: Array) -> Array:
            return np.moveaxis(part, -1, 1) if _is_transposed(own, kept) else part

        return _by_entry(change, own, space, as_batch(own, rows))

    last[len(data) // copies - 1 :: len(data) // copies] = True  # Each env's share ends there.
    # A break is marked only if the buffer will know not to treat it as an ending.
    timeouts = last & ~data.terminated & buffer.handle_timeout_termination
    for rows in np.arange(len(data)).reshape(copies, -1).T:
        buffer.add(
            stored(data.observations[rows]),
            stored(data.next_observations[rows]),
            actions[rows],
            data.rewards[rows],
            data.terminated[rows] | timeouts[rows],
            [{"TimeLimit.truncated": timeout} for timeout in timeouts[rows]],
        )

"""Stable-Baselines3's replay buffers: rings of (size, n_envs, ...) arrays."""

from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import Array
from lspi.data.exchange.steps import endings
from lspi.data.spaces import as_batch, flatten_rows
from lspi.data.transitions import Fields, Transitions


def from_sb3(buffer: Any, done_means: str | None = None) -> Fields:
    buffer = getattr(buffer, "replay_buffer", buffer)
    if not hasattr(buffer, "optimize_memory_usage"):
        raise TypeError(f"expected an SB3 replay buffer, not {type(buffer).__name__}")
    if buffer.optimize_memory_usage:
        raise ValueError(
            "optimize_memory_usage overwrites each episode's last observation: turn it off"
        )
    slots = (
        np.arange(buffer.size()) + buffer.pos * buffer.full
    ) % buffer.buffer_size  # Oldest first.
    if not len(slots):
        raise ValueError("the replay buffer is empty")

    def by_env(ring: Array, space: Any = None) -> Any:
        if isinstance(ring, dict):
            return flatten_rows(space, {key: by_env(ring[key], space[key]) for key in space})
        return ring[slots].swapaxes(0, 1).reshape(-1, *(() if space is None else space.shape))

    done, timeouts = by_env(buffer.dones) != 0, by_env(buffer.timeouts) != 0
    flags = {"terminated": done & ~timeouts, "truncated": timeouts}
    if not buffer.handle_timeout_termination:
        flags = endings(done, done_means, "without handle_timeout_termination, a buffer's `done`")
    breaks = done.copy()
    breaks[len(slots) - 1 :: len(slots)] = True
    return flags | {
        "observations": by_env(buffer.observations, buffer.observation_space),
        "actions": by_env(buffer.actions, buffer.action_space),
        "rewards": by_env(buffer.rewards),
        "next_observations": by_env(buffer.next_observations, buffer.observation_space),
        "episode_ids": np.cumsum(breaks) - breaks,
        "observation_space": buffer.observation_space,
        "action_space": buffer.action_space,
    }


def to_sb3(dataset: Transitions, buffer: Any) -> None:
    buffer = getattr(buffer, "replay_buffer", buffer)
    copies, space = buffer.n_envs, buffer.observation_space
    room = 0 if buffer.full else (buffer.buffer_size - buffer.pos) * copies
    if len(dataset) > room or len(dataset) % copies:
        raise ValueError(
            f"{len(dataset):,} rows do not fit: the buffer has room for {room:,}, in multiples of "
            f"its {copies} envs. Enlarge it, or slice the dataset"
        )
    if buffer.optimize_memory_usage:
        raise ValueError("optimize_memory_usage cannot hold separate episodes: turn it off")
    if (
        isinstance(buffer.action_space, spaces.Discrete)
        and dataset.actions.max() >= buffer.action_space.n
    ):
        raise ValueError(f"the dataset's actions are not in the buffer's {buffer.action_space}")
    # A time limit is marked only if the buffer will know not to treat it as an ending.
    timeouts = dataset.truncated & ~dataset.terminated & buffer.handle_timeout_termination
    for rows in np.arange(len(dataset)).reshape(copies, -1).T:
        buffer.add(
            as_batch(space, dataset.observations[rows]),
            as_batch(space, dataset.next_observations[rows]),
            dataset.actions[rows],
            dataset.rewards[rows],
            dataset.terminated[rows] | timeouts[rows],
            [{"TimeLimit.truncated": timeout} for timeout in timeouts[rows]],
        )

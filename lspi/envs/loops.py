"""The compiled loops around a domain's rule. Each domain gets its own copy of each."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.compiled import inlined, specialised
from lspi.envs.uniforms import Stream, uniform

_advance: Any = None
_action_of: Any = None
_share: Any = None


def _advance_all(
    parameters: Any, actions: IntArray, noise: FloatArray, states: Array, rewards: FloatArray,
    ended: BoolArray, successes: BoolArray,
) -> None:  # fmt: skip
    for i in range(len(states)):
        rewards[i], ended[i], successes[i] = _advance(parameters, states[i], actions[i], noise[i])


def _advance_jointly(
    parameters: Any, state: Array, sizes: IntArray, packed: Any, stream: Stream, noise: FloatArray,
    shares: FloatArray, seen: Array,
) -> tuple[bool, float, bool]:  # fmt: skip
    """One step of a parallel env, from a joint action that is `packed` as the bytes of int64s.

    It draws the `noise`, and writes the local rewards to `shares` and the new state to each row of
    `seen`. Returns whether the action exists, the reward, and whether the episode ended.
    """
    actions = np.frombuffer(packed, np.int64)
    for agent in range(len(sizes)):
        if not 0 <= actions[agent] < sizes[agent]:
            return False, 0.0, False
    for j in range(len(noise)):
        noise[j] = uniform(stream)
    reward, ended, _ = _advance(parameters, state, actions, noise)
    _share(parameters, state, shares)
    for row in range(len(seen)):
        for j in range(len(state)):
            seen[row, j] = state[j]
    return True, reward, ended


def _share_all(parameters: Any, states: Array, shares: FloatArray) -> None:
    for i in range(len(states)):
        _share(parameters, states[i], shares[i])


@inlined
def _share_nothing(parameters: Any, state: Array, shares: FloatArray) -> None:
    pass


def _wander(
    parameters: Any, sizes: IntArray, noise: FloatArray, stream: Stream, live: Array,
    episodes: IntArray, age: int, limit: int, ages: IntArray, numbers: IntArray, before: Array,
    actions: IntArray, after: Array, rewards: FloatArray, ended: BoolArray,
) -> tuple[int, int, int]:  # fmt: skip
    """Fill rows with uniform steps, drawn in the order that NumPy draws them in lock step.

    `live` and `episodes` move on in place. Returns how many go on, their age, and the rows used.
    """
    used, going = 0, len(live)
    while going and age != limit and used + going <= len(ages):
        for row in range(used, used + going):
            for j in range(len(sizes)):
                actions[row, j] = int(uniform(stream) * sizes[j])
        running, going = going, 0
        for i in range(running):
            for j in range(len(noise)):
                noise[j] = uniform(stream)
            for j in range(live.shape[1]):
                before[used, j] = after[used, j] = live[i, j]
            action = _action_of(actions, used)
            rewards[used], ended[used], _ = _advance(parameters, after[used], action, noise)
            numbers[used], ages[used] = episodes[i], age
            for j in range(live.shape[1]):
                live[going, j] = after[used, j]
            episodes[going] = episodes[i]
            going, used = going + (not ended[used]), used + 1
        age += 1
    return going, age, used


@inlined
def _own_action(actions: IntArray, row: int) -> int:
    return actions[row, 0]


@inlined
def _joint_action(actions: IntArray, row: int) -> IntArray:
    return actions[row]


class Loops(NamedTuple):
    advance_all: Callable[..., None]
    advance_jointly: Callable[..., tuple[bool, float, bool]]
    share_all: Callable[..., None]
    wander_alone: Callable[..., tuple[int, int, int]]
    wander_jointly: Callable[..., tuple[int, int, int]]


def loops_around(advance: Any, share: Any) -> Loops:
    share = share or _share_nothing
    return Loops(
        specialised(_advance_all, _advance=advance),
        specialised(_advance_jointly, _advance=advance, _share=share),
        specialised(_share_all, _share=share),
        specialised(_wander, _advance=advance, _action_of=_own_action),
        specialised(_wander, _advance=advance, _action_of=_joint_action),
    )

"""Where rollouts start (thesis §8.3)."""

import math
from collections.abc import Callable

import numpy as np
from gymnasium import spaces
from numpy.random import Generator
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, floats
from lspi.envs.simulator import Simulator


def from_pool(pool: Array, count: int, rng: Generator) -> Array:
    """All of a pool as often as fits, then a sample of it."""
    return pool[np.resize(rng.permutation(len(pool)), count)]


def from_box(
    simulator: Simulator, box: spaces.Box | tuple[ArrayLike, ArrayLike], count: int, rng: Generator
) -> Array:
    """`box` is a Box space or (low, high), over anything that the simulator takes for a state."""
    low, high = (box.low, box.high) if isinstance(box, spaces.Box) else box
    low, high = floats("the box's low", low), floats("the box's high", high)
    if low.shape != high.shape or np.any(low > high):
        raise ValueError(f"a box needs low ≤ high, of one shape, not {low} and {high}")
    if simulator.start(1, rng).dtype.kind in "iu":
        return simulator.as_states(np.floor(rng.uniform(low, high + 1, (count, *low.shape))))
    return simulator.as_states(rng.uniform(low, high, (count, *low.shape)))


def discounted(
    simulator: Simulator,
    act: Callable[[Array], Array],
    gamma: float,
    count: int,
    rng: Generator,
    surplus: int = 1,
) -> Array:
    """From a policy's discounted distribution: the states of walks that stop with chance 1 − γ.

    With a `surplus`, that many times more are walked, so that fewer come from any one walk.
    """
    visited: list[Array] = []
    walks = steps = 0
    while (missing := surplus * count - steps) > 0:
        # Episodes may end long before the discount would stop them.
        width = min(missing * walks / steps, 8 * walks) if walks else missing * (1 - gamma)
        states = simulator.start(math.ceil(width), rng)
        walks += len(states)
        while len(states):
            visited.append(states)
            steps += len(states)
            step = simulator.step(
                states, act(states), rng.random((len(states), simulator.noise_size))
            )
            states = step.states[~step.terminated & (rng.random(len(states)) < gamma)]
    return from_pool(np.concatenate(visited), count, rng)

"""Acting at random: always, or some of the time."""

from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import Space, spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from numpy.random import Generator

from lspi._utils.arrays import BoolArray, FloatArray
from lspi.data.spaces import choices, is_discrete, is_structured, joint_masks
from lspi.policies.base import Policy, draw


def batch_size(observations: Any) -> int:
    while isinstance(observations, dict | tuple):
        parts = observations.values() if isinstance(observations, dict) else observations
        observations = next(iter(parts))
        if isinstance(observations, str):
            return len(parts)
    return len(observations)


def stacked(space: Space[Any] | None, values: list[Any]) -> Any:
    if space is None or not is_structured(space):
        return np.array(values)
    empty: Any = create_empty_array(space, len(values))
    return concatenate(space, values, empty)


class Uniform(Policy):
    """Every legal action is equally likely."""

    def __init__(self, action_space: Space[Any]) -> None:
        self.action_space = deepcopy(action_space)
        self._seeded = False
        self._first, self._size = (
            int(getattr(action_space, name)) if isinstance(action_space, spaces.Discrete) else 0
            for name in ("start", "n")
        )
        self._ranges = choices(action_space) if is_discrete(action_space) else None

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        rows = batch_size(observations)
        if self._ranges is None:
            space = self.action_space
            if isinstance(space, spaces.Box) and space.is_bounded() and space.dtype.kind == "f":
                return rng.uniform(space.low, space.high, (rows, *space.shape)).astype(space.dtype)
            return stacked(
                self.action_space, [self.choose_one(None, None, rng) for _ in range(rows)]
            )
        first, sizes = self._ranges
        if masks is None:
            picks = (rng.random((rows, len(sizes))) * sizes).astype(np.int64)
        else:
            parts = np.split(masks, np.cumsum(sizes)[:-1], axis=1)
            picks = np.column_stack([draw(part, rng) for part in parts])
        return (picks + first).reshape(rows, *self.action_space.shape or ())

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        if self._size and mask is None:
            return self._first + int(rng.random() * self._size)
        space = self.action_space
        if self._ranges is not None:
            return self.choose([0], None if mask is None else mask[None], rng)[0]
        if not self._seeded:
            space.seed(int(rng.integers(2**31)))
            self._seeded = True
        return space.sample()

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator | None
    ) -> FloatArray:
        sizes = choices(self.action_space)[1]
        if masks is None:
            masks = np.ones((batch_size(observations), sizes.sum()), np.bool_)
        legal = joint_masks(masks, sizes)
        return legal / np.maximum(legal.sum(axis=1, keepdims=True), 1)


class Exploring(Policy):
    """Follows `policy`, but acts uniformly at random with probability `epsilon`."""

    def __init__(self, policy: Policy, action_space: Space[Any], epsilon: float) -> None:
        if is_structured(action_space):
            raise ValueError(f"epsilon needs actions that fit an array, not {action_space}")
        self._policy, self._uniform, self._epsilon = policy, Uniform(action_space), epsilon
        self.action_space, self.has_memory = action_space, policy.has_memory

    def begin(self, starting: BoolArray) -> None:
        self._policy.begin(starting)

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        actions = np.array(self._policy.choose(observations, masks, rng))
        if isinstance(self.action_space, spaces.Box):  # A rule may answer in whole numbers.
            actions = actions.astype(np.result_type(actions, self.action_space.dtype))
        exploring = rng.random(len(actions)) < self._epsilon
        actions[exploring] = self._uniform.choose(observations, masks, rng)[exploring]
        return actions

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        chooser = self._uniform if rng.random() < self._epsilon else self._policy
        if self.has_memory and chooser is self._uniform:
            self._policy.choose_one(observation, mask, rng)
        return chooser.choose_one(observation, mask, rng)

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        own, even = (
            p.probabilities(observations, masks, rng) for p in (self._policy, self._uniform)
        )
        return own + self._epsilon * (even - own)

"""The policies that RCPI learns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.data.spaces import choices, joint_actions, joint_masks
from lspi.features.basis import as_points
from lspi.policies.base import Policy, as_policy, draw
from lspi.solvers.products import best_columns
from lspi.storage.registry import saved_type

_ONE_HOT = 1000


@saved_type
@dataclass(eq=False)
class ClassifierPolicy(Policy):
    """The legal action with the best score. Inputs are standardised or, if `labels`, one-hot."""

    scorer: Any
    centre: FloatArray
    scale: FloatArray
    labels: int
    action_space: Space[Any]

    def __post_init__(self) -> None:
        self._actions, self._sizes = joint_actions(self.action_space), choices(self.action_space)[1]

    @classmethod
    def untrained(
        cls, observations: Array, space: Space[Any] | None, action_space: Space[Any]
    ) -> Self:
        if isinstance(space, spaces.Discrete) and space.n <= _ONE_HOT:
            return cls(None, np.full(1, 1.0 * space.start), np.ones(1), int(space.n), action_space)
        points = as_points(observations)
        spread = np.where(np.ptp(points, axis=0) > 0, points.std(axis=0), np.inf)
        return cls(None, points.mean(axis=0), 1 / spread, 0, action_space)

    def inputs(self, observations: Array) -> FloatArray:
        points = (as_points(observations) - self.centre) * self.scale
        # So far apart that a Gaussian kernel treats each state on its own.
        return self.labels * (points == np.arange(self.labels)) * 1.0 if self.labels else points

    def indices(self, observations: Array, masks: BoolArray | None) -> Array:
        legal = None if masks is None else joint_masks(masks, self._sizes)
        return best_columns(self.scorer.scores(self.inputs(observations)), legal)

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        return self._actions[self.indices(observations, masks)]

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        return self.choose(np.array([observation]), None if mask is None else mask[None], rng)[0]


@saved_type
@dataclass(eq=False)
class Mixture(Policy):
    """At each step, one of `policies` by its share. None stands for the uniform policy."""

    policies: list[Any]
    shares: list[float]
    observation_space: Space[Any] | None
    action_space: Space[Any]

    def __post_init__(self) -> None:
        self._actors = [
            as_policy(p, self.observation_space, self.action_space) for p in self.policies
        ]

    def moved_toward(self, policy: Policy, alpha: float) -> Self:
        if alpha == 1:
            return replace(self, policies=[policy], shares=[1.0])
        shares = [(1 - alpha) * share for share in self.shares]
        return replace(self, policies=[*self.policies, policy], shares=[*shares, alpha])

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        options = [actor.choose(observations, masks, rng) for actor in self._actors]
        if len(options) == 1:
            return options[0]
        picks = draw(np.tile(self.shares, (len(observations), 1)), rng)
        return np.array(options)[picks, np.arange(len(picks))]

    def choose_one(self, observation: Any, mask: BoolArray | None, rng: Generator) -> Any:
        return self.choose(np.array([observation]), None if mask is None else mask[None], rng)[0]

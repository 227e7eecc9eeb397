"""The policies that RCPI learns."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.data.roles import SIDES
from lspi.data.schema import Schema
from lspi.data.spaces import choices, joint_actions, joint_masks
from lspi.features.basis import as_points
from lspi.policies.adapters import as_policy
from lspi.policies.base import Policy, draw
from lspi.policies.fitted import FittedPolicy
from lspi.solvers.products import best_columns
from lspi.storage.registry import saved_type
from lspi.values.scores import ClassScores, EstimatorScores, NetworkScores

_ONE_HOT = 1000


@saved_type
@dataclass(eq=False)
class ClassifierPolicy(Policy):
    """The legal action with the best score. Inputs are standardised or, if `labels`, one-hot."""

    scorer: NetworkScores | EstimatorScores | ClassScores | None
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
        assert self.scorer is not None
        legal = None if masks is None else joint_masks(masks, self._sizes)
        return best_columns(self.scorer.scores(self.inputs(observations)), legal)

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Array:
        return self._actions[self.indices(observations, masks)]


@saved_type
@dataclass(eq=False)
class Mixture(Policy):
    """At each step, one of `policies` by its share. None stands for the uniform policy."""

    policies: list[Any]
    shares: list[float]
    observation_space: Space[Any] | None
    action_space: Space[Any]

    def __post_init__(self) -> None:
        schema = Schema(None, self.observation_space, self.action_space)
        self._actors = [as_policy(policy, schema) for policy in self.policies]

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

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator
    ) -> FloatArray:
        each = [actor.probabilities(observations, masks, rng) for actor in self._actors]
        return np.average(each, axis=0, weights=self.shares)


@saved_type
@dataclass(eq=False)
class MixturePolicy(FittedPolicy):
    """A mixture of classifiers for each side, the maximiser's first."""

    schema: Schema
    players: list[Mixture]
    seed: int | None = None

    def _asked(self, masks: BoolArray | None, side: str) -> tuple[Mixture, BoolArray | None]:
        own = None if masks is None else masks[:, self.schema.roles.mask_columns(side)]
        return self.players[SIDES.index(side)], own

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        player, own = self._asked(masks, side)
        return player.choose(batch, own, rng or self.own_rng)

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        player, own = self._asked(masks, side)
        return player.probabilities(batch, own, self.own_rng)

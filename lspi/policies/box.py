"""Policies whose actions are amounts in a box."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from gymnasium import Space, spaces
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.data.action_boxes import limits, require_within
from lspi.data.schema import Schema
from lspi.features.basis import as_points
from lspi.policies.base import Policy, one_hot
from lspi.policies.fitted import MEDIANS, FittedPolicy
from lspi.storage.registry import saved_type
from lspi.values.box_q import BoxQ


class BoxLogger(Protocol):
    """A model of how a logger chose its amounts."""

    def bounds(self, points: FloatArray, is_wide: bool = False) -> FloatArray: ...

    def drawn(self, points: FloatArray, rng: Generator) -> FloatArray: ...

    def level_probabilities(self, points: FloatArray) -> FloatArray: ...


class Rounding:
    """From rows of numbers to the nearest actions that a schema allows."""

    def __init__(self, schema: Schema) -> None:
        self._space: Any = schema.action_space
        self._low, self._high = limits(self._space)
        self.levels = {
            column: np.array(own, float)
            for column, own in enumerate(schema.action_levels or ())
            if own
        }
        self.edges = {column: (own[1:] + own[:-1]) / 2 for column, own in self.levels.items()}

    def places(self, amounts: Array) -> IntArray:
        """Each amount's nearest level, if every column has levels."""
        return np.array([own.searchsorted(amounts[:, i]) for i, own in self.edges.items()]).T

    def __call__(self, amounts: FloatArray) -> Array:
        amounts = np.minimum(np.maximum(amounts, self._low), self._high)
        for column, own in self.levels.items():
            amounts[:, column] = own[self.edges[column].searchsorted(amounts[:, column])]
        if (dtype := self._space.dtype).kind != "f":
            amounts = np.rint(amounts)
        return amounts.astype(dtype, copy=False).reshape(-1, *self._space.shape)


@dataclass(eq=False)
class WithinSpace(Policy):
    """`policy`, with an error if it chooses an action outside the box."""

    policy: Policy
    action_space: Space[Any]

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        actions = self.policy.choose(observations, masks, rng)
        require_within("the policy's actions", actions, self.action_space)
        return actions


class BoxPolicy(FittedPolicy):
    """Its actions lie in the schema's box, and on the levels of any column that has them."""

    @abstractmethod
    def amounts(self, points: FloatArray, rng: Generator | None) -> FloatArray:
        """(rows, action columns), before rounding."""

    @cached_property
    def rounding(self) -> Rounding:
        return Rounding(self.schema)

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        return self.rounding(self.amounts(as_points(batch), rng))

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        """Of each combination of levels, if every column has levels."""
        counts = [len(own) for own in self.rounding.levels.values()]
        places = self.rounding.places(self.amounts(as_points(batch), None))
        return one_hot(places, spaces.MultiDiscrete(counts))


@saved_type
@dataclass(eq=False)
class BoxClone(BoxPolicy):
    """Draws as the logger does or, without `draws`, takes its median action."""

    schema: Schema
    logger: BoxLogger
    draws: bool = True
    seed: int | None = None

    def amounts(self, points: FloatArray, rng: Generator | None) -> FloatArray:
        return self.logger.drawn(points, (rng or self.own_rng) if self.draws else MEDIANS)

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        if self.draws:
            return self.logger.level_probabilities(as_points(batch))
        return super().side_probabilities(batch, masks, side)


@saved_type
@dataclass(eq=False)
class BoxQPolicy(BoxPolicy):
    """Maximises `q` over the actions that the logger might have taken.

    With `is_wide` those include its rarest ones, which suits a Q-function that is known exactly.
    """

    q: BoxQ
    logger: BoxLogger
    is_wide: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        self.schema = self.q.schema

    def amounts(self, points: FloatArray, rng: Generator | None) -> FloatArray:
        low, _, high = self.logger.bounds(points, self.is_wide)
        return self.q.best(self.q.along(points), low, high)

    def with_weights(self, weights: FloatArray) -> "BoxQPolicy":
        changed: Callable[[FloatArray], BoxQ] = self.q.with_weights  # type: ignore[attr-defined]
        return BoxQPolicy(changed(weights), self.logger, self.is_wide, self.seed)

"""Policies that lean on a model of the logger, so as to stay where its log is."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.data.schema import Schema
from lspi.policies.base import draw, one_hot
from lspi.policies.fitted import FittedPolicy
from lspi.policies.q_policy import LinearQPolicy
from lspi.storage.registry import saved_type
from lspi.values.region import Region

LEAST_SHARE = 0.01
"""An action is supported where the logger's chance of it is this share of its likeliest one's."""


class LoggerModel(Protocol):
    def probabilities(self, observations: Any, masks: BoolArray | None) -> FloatArray: ...


def supported_actions(logger: LoggerModel, batch: Array, masks: BoolArray | None) -> BoolArray:
    """The legal actions that the logger might have taken. There is always one."""
    probabilities = logger.probabilities(batch, masks)
    return probabilities >= LEAST_SHARE * probabilities.max(axis=1, keepdims=True)


class MayDraw(FittedPolicy):
    """With `deterministic`, its `predict` takes the likeliest action."""

    def predicted(self, batch: Array, masks: BoolArray | None, deterministic: bool) -> Array:
        if not deterministic or self.schema.is_continuous:
            return super().predicted(batch, masks, deterministic)
        likeliest = self.side_probabilities(batch, masks, "max").argmax(axis=1)
        return self.schema.named(self.schema.actions_at(likeliest))


@saved_type
@dataclass(eq=False)
class ClonePolicy(MayDraw):
    """Draws as the logger does or, without `draws`, takes its likeliest action."""

    schema: Schema
    logger: LoggerModel
    draws: bool = True
    seed: int | None = None

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        probabilities = self.logger.probabilities(batch, masks)
        picks = (
            draw(probabilities, rng or self.own_rng) if self.draws else probabilities.argmax(axis=1)
        )
        return self.schema.actions_at(picks)

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        if self.draws:
            return self.logger.probabilities(batch, masks)
        return one_hot(self.side_actions(batch, masks, side, None), self.action_space)


@saved_type
@dataclass(eq=False)
class SupportedPolicy(FittedPolicy):
    """`policy`, with only the actions that the logger might have taken."""

    policy: FittedPolicy
    logger: LoggerModel

    def __post_init__(self) -> None:
        self.schema, self.seed = self.policy.schema, self.policy.seed

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        return self.policy.side_actions(
            batch, supported_actions(self.logger, batch, masks), side, rng
        )

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        return self.policy.side_probabilities(
            batch, supported_actions(self.logger, batch, masks), side
        )


@saved_type
@dataclass(eq=False)
class GuardedPolicy(MayDraw):
    """Acts by `policy` where the log has been, and as the logger's `clone` elsewhere."""

    policy: FittedPolicy
    clone: FittedPolicy
    region: Region

    def __post_init__(self) -> None:
        self.schema, self.seed = self.policy.schema, self.policy.seed

    def _merged(self, ask: Callable[..., Array], batch: Array, masks: BoolArray | None) -> Array:
        inside, answers = self.region.contains(batch), ask(self.policy, batch, masks)
        if np.count_nonzero(inside) < len(batch):
            rows = np.flatnonzero(~inside)
            answers[rows] = ask(self.clone, batch[rows], None if masks is None else masks[rows])
        return answers

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        return self._merged(lambda own, *rows: own.side_actions(*rows, side, rng), batch, masks)

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        return self._merged(lambda own, *rows: own.side_probabilities(*rows, side), batch, masks)


@saved_type
@dataclass(eq=False)
class DeferringPolicy(MayDraw):
    """Acts by a safer policy, and keeps the one that was `learned` so that its Q can be read."""

    learned: Any
    """A policy that has a `q`."""
    acting: FittedPolicy

    def __post_init__(self) -> None:
        self.schema, self.seed, self.q = self.learned.schema, self.learned.seed, self.learned.q

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        return self.acting.side_actions(batch, masks, side, rng)

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        return self.acting.side_probabilities(batch, masks, side)

    def with_weights(self, weights: FloatArray) -> LinearQPolicy:
        return self.learned.with_weights(weights)

"""A policy that is a short list of rules, of which exactly one fits any observation."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, flags, floats
from lspi.data.schema import Schema
from lspi.features.basis import as_points
from lspi.policies.base import draw
from lspi.policies.box import BoxPolicy
from lspi.policies.supported import MayDraw
from lspi.policies.variables import Variable
from lspi.solvers.products import best_columns
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False)
class Conditions:
    """The leaves of a tree, each as the codes of each variable that lead to it."""

    variables: list[Variable]
    allowed: list[BoolArray]
    """For each variable, (codes, rules)."""
    count: int

    def __post_init__(self) -> None:
        self.allowed = [flags("a rule's codes", each) for each in self.allowed]
        if [each.shape for each in self.allowed] != [(v.size, self.count) for v in self.variables]:
            raise ValueError("the rules do not fit their variables")

    def fitting(self, points: FloatArray) -> IntArray:
        """Each row's rule."""
        fits = np.ones((len(points), self.count), np.bool_)
        for variable, allowed in zip(self.variables, self.allowed, strict=True):
            fits &= allowed[variable.codes(points)]
        return fits.argmax(axis=1)

    def phrases(self, rule: int) -> list[str]:
        pairs = zip(self.variables, self.allowed, strict=True)
        return [v.phrase(allowed[:, rule]) for v, allowed in pairs if not allowed[:, rule].all()]


@saved_type
@dataclass(eq=False)
class RulePolicy(MayDraw):
    """Each rule has a row of `answers`: scores, of which the best legal one is taken.

    If the policy `draws`, they are probabilities instead.
    """

    schema: Schema
    conditions: Conditions
    answers: FloatArray
    draws: bool = False
    seed: int | None = None

    def __post_init__(self) -> None:
        self.answers = floats("answers", self.answers)
        if self.answers.shape != (self.conditions.count, self.schema.joint_count):
            raise ValueError("each rule needs an answer for each action")

    def side_probabilities(self, batch: Array, masks: BoolArray | None, side: str) -> FloatArray:
        answers = self.answers[self.conditions.fitting(as_points(batch))]
        if not self.draws:
            return 1.0 * (best_columns(answers, masks)[:, None] == np.arange(answers.shape[1]))
        answers = answers if masks is None else (answers + 1e-300) * masks
        return answers / answers.sum(axis=1, keepdims=True)

    def side_actions(
        self, batch: Array, masks: BoolArray | None, side: str, rng: Generator | None
    ) -> Array:
        found = self.side_probabilities(batch, masks, side)
        picks = draw(found, rng or self.own_rng) if self.draws else found.argmax(axis=1)
        return self.schema.actions_at(picks)


@saved_type
@dataclass(eq=False)
class AmountRulePolicy(BoxPolicy):
    """Each rule has a row of `answers`, which is its amount in each action column."""

    schema: Schema
    conditions: Conditions
    answers: FloatArray
    seed: int | None = None

    def __post_init__(self) -> None:
        self.answers = floats("answers", self.answers)
        if self.answers.shape != (self.conditions.count, self.schema.action_size):
            raise ValueError("each rule needs an amount for each action column")

    def amounts(self, points: FloatArray, rng: Generator | None) -> FloatArray:
        return self.answers[self.conditions.fitting(points)]

"""Policies with discrete actions, each as its probabilities."""

from functools import singledispatch
from typing import Any

import numpy as np

from lspi.export.features import unknown
from lspi.export.graph import NotExportable, Tensor
from lspi.export.inputs import Points
from lspi.export.regions import contained
from lspi.export.values import habits, ranked
from lspi.policies.q_policy import QPolicy
from lspi.policies.recoded import RecodedPolicy
from lspi.policies.rules import Conditions, RulePolicy
from lspi.policies.selectors import Greedy, Softmax
from lspi.policies.supported import (
    LEAST_SHARE,
    ClonePolicy,
    DeferringPolicy,
    GuardedPolicy,
    SupportedPolicy,
)
from lspi.policies.variables import CategoryVariable, CycleVariable, NumberVariable

NEEDS_A_SOLVER = "it plays in a team or a game, which takes a solver at each step"


def _masked(values: Tensor, masks: Tensor | None) -> Tensor:
    return values if masks is None else masks.where(values, -np.inf)


def _certain(values: Tensor, count: int) -> Tensor:
    """Probability 1 for the first best action of each row."""
    best = values.argmax(keepdims=True)
    return best.op("Equal", np.arange(count)).astype(np.float64)


def _renormalised(probabilities: Tensor, masks: Tensor | None) -> Tensor:
    if masks is None:
        return probabilities
    kept = masks.where(probabilities + 1e-300, 0.0)
    return kept / kept.reduced("Sum")


@singledispatch
def probabilities(policy: Any, points: Points, masks: Tensor | None) -> Tensor:
    """(rows, actions)."""
    raise unknown(policy)


@probabilities.register
def _(policy: QPolicy, points: Points, masks: Tensor | None) -> Tensor:
    if policy.selector.is_joint:
        raise NotExportable(NEEDS_A_SOLVER)
    if type(policy.selector) not in (Greedy, Softmax):
        raise NotExportable("it values states, and chooses no actions")
    values, ranks = ranked(policy.q, points)
    if ranks is not None:
        ranks = _masked(ranks, masks)
        masks = ranks >= ranks.reduced("Max")
    if policy.selector.draws:
        return _masked(values, masks).op("Softmax")
    return _certain(_masked(values, masks), policy.schema.joint_count)


@probabilities.register
def _(policy: ClonePolicy, points: Points, masks: Tensor | None) -> Tensor:
    found = _renormalised(habits(policy.logger, points), masks)
    return found if policy.draws else _certain(found, policy.schema.joint_count)


@probabilities.register
def _(policy: SupportedPolicy, points: Points, masks: Tensor | None) -> Tensor:
    found = _renormalised(habits(policy.logger, points), masks)
    return probabilities(policy.policy, points, found >= found.reduced("Max") * LEAST_SHARE)


@probabilities.register
def _(policy: GuardedPolicy, points: Points, masks: Tensor | None) -> Tensor:
    own, clone = (probabilities(each, points, masks) for each in (policy.policy, policy.clone))
    return contained(policy.region, points).where(own, clone)


@probabilities.register
def _(policy: DeferringPolicy, points: Points, masks: Tensor | None) -> Tensor:
    return probabilities(policy.acting, points, masks)


@probabilities.register
def _(policy: RecodedPolicy, points: Points, masks: Tensor | None) -> Tensor:
    return probabilities(policy.policy, points, masks)


@singledispatch
def _codes(variable: Any, rows: Tensor) -> Tensor:
    raise unknown(variable)


@_codes.register
def _(variable: NumberVariable, rows: Tensor) -> Tensor:
    above = rows.columns([variable.position]) > variable.cuts
    codes = above.astype(np.int64).reduced("Sum", keepdims=False)
    if variable.missing_position is None:
        return codes
    return (rows.columns(variable.missing_position) > 0.5).where(variable.size - 1, codes)


@_codes.register
def _(variable: CategoryVariable, rows: Tensor) -> Tensor:
    if variable.indexed:
        return rows.columns(variable.position).astype(np.int64)
    own = rows.columns(variable.position + np.arange(len(variable.labels)))
    return own.op("Pad", rows.graph.constant([0, 0, 0, 1], np.int64), 1 - 1e-12).argmax()


@_codes.register
def _(variable: CycleVariable, rows: Tensor) -> Tensor:
    waves = rows.columns([variable.position, variable.position + 1])
    return waves.affine(variable.directions, variable.offsets).argmax()


def fitting(conditions: Conditions, points: Points) -> Tensor:
    """Each row's rule."""
    pairs = zip(conditions.variables, conditions.allowed, strict=True)
    fits = [_codes(v, points.rows).rows_of(allowed.astype(np.float32)) for v, allowed in pairs]
    return (fits[0].op("Min", *fits[1:]) if fits else points.rows.columns([0])).argmax()


@probabilities.register
def _(policy: RulePolicy, points: Points, masks: Tensor | None) -> Tensor:
    rule, answers = fitting(policy.conditions, points), policy.answers
    if not policy.draws:
        return _certain(_masked(rule.rows_of(answers), masks), policy.schema.joint_count)
    shares = answers / answers.sum(axis=1, keepdims=True)
    return _renormalised(rule.rows_of(shares), masks)

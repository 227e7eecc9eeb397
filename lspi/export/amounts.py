"""Policies whose actions are amounts: continuous ones, and those on a long ordered scale."""

from functools import singledispatch
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.data.action_boxes import limits
from lspi.data.schema import Schema
from lspi.export.box_q import best_actions
from lspi.export.features import unknown
from lspi.export.graph import Tensor, joined
from lspi.export.inputs import Points
from lspi.export.networks import outputs
from lspi.export.policies import fitting
from lspi.export.regions import contained
from lspi.offline.box_behaviour import BoxBehaviour
from lspi.offline.box_q_learning import GRID, BoxNetworkPolicy, Terms
from lspi.policies.box import BoxClone, BoxQPolicy, Rounding
from lspi.policies.recoded import Recoding
from lspi.policies.rules import AmountRulePolicy
from lspi.policies.supported import DeferringPolicy, GuardedPolicy
from lspi.solvers.losses import LEAST_LOG_SPREAD, MOST_LOG_SPREAD


def _gaussians(logger: BoxBehaviour, points: Points) -> tuple[Tensor, Tensor]:
    own = outputs(logger.network, logger.encoder, points)
    evens = 2 * np.arange(len(logger.centre))
    spreads = own.columns(evens + 1).op("Clip", LEAST_LOG_SPREAD, MOST_LOG_SPREAD).op("Exp")
    return own.columns(evens), spreads


def _in_range(logger: BoxBehaviour, places: Tensor) -> Tensor:
    return places.op("Clip", -1.0, 1.0) * logger.reach + logger.centre


def bounds(logger: BoxBehaviour, points: Points, is_wide: bool = False) -> list[Tensor]:
    """The least that the logger takes, its median, and the most."""
    (means, spreads), (offsets, margins) = _gaussians(logger, points), logger.widths[is_wide]
    places = [means + spreads * own for own in offsets]
    if margins.any():
        places = [places[0] - margins, places[1], places[2] + margins]
    return [_in_range(logger, own) for own in places]


def _drawn(logger: BoxBehaviour, points: Points) -> Tensor:
    (means, spreads), (count, size) = _gaussians(logger, points), logger.quantiles.shape
    # One source, since a runtime may seed two alike.
    source = means.columns([0] * (size + 1)).op("RandomUniformLike")
    uniforms = source.columns(range(size))
    ranks = (uniforms * count).op("Min", count - 1).astype(np.int64)
    places = means + spreads * (ranks * size + np.arange(size)).rows_of(logger.quantiles.ravel())
    follows = source.columns([size]) >= logger.exploration
    return _in_range(logger, follows.where(places, uniforms * 2 - 1))


@singledispatch
def amounts(policy: Any, points: Points, deterministic: bool) -> Tensor:
    """(rows, action columns), before rounding."""
    raise unknown(policy)


@amounts.register
def _(policy: BoxClone, points: Points, deterministic: bool) -> Tensor:
    logger: Any = policy.logger
    if policy.draws and not deterministic:
        return _drawn(logger, points)
    if logger.exploration > 0.5:  # Then even the middle draw is one of its uniform ones.
        return points.rows.affine(np.zeros((points.width, len(logger.centre))), logger.centre)
    return bounds(logger, points)[1]


def _best_on_grid(terms: Terms, weights: Tensor, starts: Tensor, pull: float) -> Tensor:
    """As `solvers.boxes.best_on_grid`, with its sweeps written out."""
    size, grid = len(terms.degrees), GRID.astype(np.float64)
    firsts = np.cumsum([1, *terms.degrees])
    places = [starts.columns([i]) for i in range(size)]
    for i in [*range(size)] * terms.sweeps:
        slope = starts.columns([i]) * (2 * pull)
        for j in sorted(set(range(size)) - {i}):
            pair = max(i, j) * (max(i, j) - 1) // 2 + min(i, j)
            slope += weights.columns([firsts[-1] + pair]) * places[j]
        own = joined([slope, weights.columns(range(firsts[i], firsts[i + 1]))])
        values = own.affine(np.vstack([grid, terms.table[: terms.degrees[i]]]), -pull * grid**2)
        places[i] = values.argmax(keepdims=True).rows_of(grid)
    return joined(places)


@amounts.register
def _(policy: BoxNetworkPolicy, points: Points, deterministic: bool) -> Tensor:
    q = policy.q
    low, median, high = bounds(q.logger, points)
    middle, reach = (low + high) / 2, (high - low) / 2
    starts = (median - middle) / (reach + 1e-300)
    weights = outputs(q.advantages, q.encoder, points)
    return middle + reach * _best_on_grid(q.terms, weights, starts, policy.pull)


@amounts.register
def _(policy: BoxQPolicy, points: Points, deterministic: bool) -> Tensor:
    logger: Any = policy.logger
    low, _, high = bounds(logger, points, policy.is_wide)
    return best_actions(policy.q, points, low, high)


@amounts.register
def _(policy: AmountRulePolicy, points: Points, deterministic: bool) -> Tensor:
    return fitting(policy.conditions, points).rows_of(policy.answers)


@amounts.register
def _(policy: GuardedPolicy, points: Points, deterministic: bool) -> Tensor:
    own, clone = (amounts(each, points, deterministic) for each in (policy.policy, policy.clone))
    return contained(policy.region, points).where(own, clone)


@amounts.register
def _(policy: DeferringPolicy, points: Points, deterministic: bool) -> Tensor:
    return amounts(policy.acting, points, deterministic)


def _level(found: Tensor, column: int, edges: FloatArray) -> Tensor:
    """(rows, 1): the place of that column's nearest level."""
    return (found.columns([column]) > np.append(edges, np.inf)).astype(np.int64).reduced("Sum")


def rounded(found: Tensor, schema: Schema) -> Tensor:
    """The nearest actions in the schema's box."""
    space: Any = schema.action_space
    (low, high), rounding = limits(space), Rounding(schema)
    found = found.op("Max", low).op("Min", high)
    if rounding.levels:
        columns = [found.columns([i]) for i in range(schema.action_size)]
        for i, levels in rounding.levels.items():
            columns[i] = _level(found, i, rounding.edges[i]).rows_of(levels)
        found = joined(columns)
    found = found if space.dtype.kind == "f" else found.op("Round")
    return found.astype(space.dtype).shaped("Reshape", [0, *space.shape])


def places(found: Tensor, recoding: Recoding, masks: Tensor | None) -> list[Tensor]:
    """For each action column, (rows, 1): the place of the nearest legal action."""
    first, chosen = 0, []
    for column, edges in Rounding(recoding.inner).edges.items():
        own = recoding._amounts[column]
        place = _level(found, column, edges).rows_of(own.argsort())
        if masks is not None:
            gaps = (place.rows_of(own) - own).op("Abs").op("Neg")
            is_legal = masks.columns(first + np.arange(len(own))) > 0
            place = is_legal.where(gaps, -np.inf).argmax(keepdims=True)
        chosen.append(place)
        first += len(own)
    return chosen

"""Q-functions of continuous actions, and the search for their best action."""

from collections.abc import Callable
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray, all_settings
from lspi.export.features import features, standardised, unknown, weighed
from lspi.export.graph import Tensor, joined
from lspi.export.inputs import Points
from lspi.export.values import forest_sums, network_scores
from lspi.features.actions import TimesActions
from lspi.features.basis import Basis
from lspi.solvers.boxes import PAST_THE_WALL, climb_limits
from lspi.solvers.forests import Forest
from lspi.values.box_q import GRID, LinearBoxQ, RegressorBoxQ, quadratic_probes
from lspi.values.scores import NetworkScores

Along = Callable[[Tensor, int], Tensor]
"""From that many candidate actions side by side in each row, to a column of Q for each."""


def _weighed(basis: Basis, points: Points, table: FloatArray) -> Tensor:
    return weighed(basis, features(basis, points), table)


def _of_joined_rows(q: Any, both: Points) -> Tensor:
    if isinstance(q, LinearBoxQ):
        return _weighed(q.basis, both, q.weights[:, None])
    if not isinstance(q, RegressorBoxQ):
        raise unknown(q)
    rows, model = standardised(q.standardiser, both), q.model
    if isinstance(model, Forest):
        return forest_sums({0: model}, rows, 1) / len(model.roots) + model.origin
    if isinstance(model, NetworkScores):
        return network_scores(model, rows)
    raise unknown(model)


def _along(q: Any, points: Points) -> Along:
    size = q.schema.action_size

    def repeated(rows: Tensor, count: int, width: int) -> Tensor:
        return rows.shaped("Tile", [1, count]).shaped("Reshape", [-1, width])

    def along(candidates: Tensor, count: int) -> Tensor:
        actions = candidates.shaped("Reshape", [-1, size])
        if type(getattr(q, "basis", None)) is TimesActions:
            width = q.basis.of_actions(np.zeros((1, size))).shape[1]
            own = _weighed(q.basis.features, points, q.weights.reshape(width, -1).T)
            monomials = features(q.basis.monomials, Points(actions, size, False))
            values = (repeated(own, count, width) * monomials).reduced("Sum")
        else:
            rows = joined([repeated(points.rows, count, points.width), actions])
            values = _of_joined_rows(q, Points(rows, points.width + size, False))
        return values.shaped("Reshape", [-1, count])

    return along


def _picked(values: Tensor, places: Tensor) -> Tensor:
    return values.op("GatherElements", places, axis=1)


def _peaks(values: Tensor) -> Tensor:
    """As `solvers.boxes.peaks`."""
    last = len(GRID) - 1
    outward = np.argsort(abs(2 * np.arange(last + 1) - last), kind="stable")
    best = values.columns(outward).argmax(keepdims=True).rows_of(outward)
    middle = best.op("Clip", 1, last - 1)
    before, at, after = (_picked(values, middle + shift) for shift in (-1, 0, 1))
    bend, best = before - at * 2 + after, best.astype(np.float64)
    place = (bend >= 0).where(best, middle.astype(np.float64) + (before - after) / (bend * 2))
    return place.op("Max", best - 0.5, 0.0).op("Min", best + 0.5, last) / last


def _best_on_grid(along: Along, size: int, low: Tensor, high: Tensor) -> Tensor:
    """As `BoxQ.best`."""
    best, span, count = (low + high) / 2, high - low, len(GRID)
    for column in [*range(size)] * (1 + (size > 1)):
        is_own = low.graph.constant(np.arange(size) == column)
        candidates = joined([is_own.where(low + span * share, best) for share in GRID])
        best = is_own.where(low + span * _peaks(along(candidates, count)), best)
    return best


def _toward_the_summit(
    slopes: Tensor, curvature: Tensor, size: int, low: Tensor, high: Tensor, x: Tensor
) -> Tensor:
    """As its namesake in `solvers.boxes`, by Gauss-Jordan elimination on all rows at once."""
    free, eye = ((x > low) & (high > x)).astype(np.float64), np.eye(size)
    rise = (slopes.unsqueezed(2) + curvature @ x.unsqueezed(2)) * free.unsqueezed(2)
    work = (curvature * -1 - eye) * (free.unsqueezed(2) * free.unsqueezed(1)) + eye
    work, pivots = work.op("Concat", rise, axis=2), []
    for i in range(size):
        column = work.shaped("Gather", [i], axis=2)
        pivots.append(pivot := column.columns([i]))
        work -= (column - eye[:, [i]]) * (work.columns([i]) / pivot)
    is_concave = (joined(pivots) > 0).astype(np.float64).reduced("Min", False) > 0
    step = is_concave.where(work.shaped("Gather", size, axis=2), 0.0)
    room = ((step > 0).where(high, low) - x) * PAST_THE_WALL / step
    share = step.op("Equal", 0.0).where(1.0, room).reduced("Min").op("Min", 1.0)
    return (x + share * step).op("Max", low).op("Min", high)


def _best_of_quadratics(
    slopes: Tensor, curvature: Tensor, size: int, low: Tensor, high: Tensor
) -> Tensor:
    """As `solvers.boxes.best_of_quadratics`. Steps that it skips leave the answer as it is."""
    sides = all_settings([2] * size)[:, ::-1] > 0
    corners = low.graph.constant(sides).where(high.unsqueezed(), low.unsqueezed())
    values = (corners * (slopes.unsqueezed() + corners @ curvature / 2)).reduced("Sum", False, 2)
    x, (rounds, steps) = values.argmax().rows_of(sides).where(high, low), climb_limits(size)
    middle = (low + high) / 2
    for _ in range(rounds):
        for i, is_own in enumerate(np.eye(size, dtype=bool)):
            row = curvature.columns(i)
            slope, bend = slopes.columns([i]) + (row * x * ~is_own).reduced("Sum"), row.columns([i])
            rise = slope + bend * middle
            at_an_end = (rise > 0).where(high, (rise >= 0).where(middle, low))
            inside = (slope * -1 / bend).op("Max", low).op("Min", high)
            x = low.graph.constant(is_own).where((bend >= 0).where(at_an_end, inside), x)
        for _ in range(steps):
            x = _toward_the_summit(slopes, curvature, size, low, high, x)
    return x


def best_actions(q: Any, points: Points, low: Tensor, high: Tensor) -> Tensor:
    along, size = _along(q, points), q.schema.action_size
    if not getattr(q, "is_quadratic", False):
        return _best_on_grid(along, size, low, high)
    probes, to_slopes, to_curvature = quadratic_probes(size)
    tried = (q.centre + q.reach * probes).ravel()
    values = along(low.affine(np.zeros((size, len(tried))), tried), len(probes))
    curvature = (values @ to_curvature).shaped("Reshape", [-1, size, size])
    low, high = ((end - q.centre) / q.reach for end in (low, high))
    return _best_of_quadratics(values @ to_slopes, curvature, size, low, high) * q.reach + q.centre

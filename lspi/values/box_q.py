"""Q-functions of continuous actions, and the search for their best action."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import combinations
from typing import Any, Self, TypeAlias

import numpy as np

from lspi._utils.arrays import Array, FloatArray, Matrix, floats
from lspi._utils.blocks import in_blocks
from lspi.data.schema import Schema
from lspi.features.actions import TimesActions, joined, outer
from lspi.features.basis import Basis, as_points
from lspi.features.scaling import Standardiser
from lspi.solvers.boxes import best_of_quadratics, peaks
from lspi.storage.registry import saved_type

Along: TypeAlias = Callable[[FloatArray], FloatArray]
"""Q in some fixed states: from (states, candidates, action columns) to (states, candidates)."""

GRID = np.linspace(0, 1, 11)


class BoxQ(ABC):
    """Q(s, a) for actions that lie in a box."""

    schema: Schema

    @abstractmethod
    def along(self, points: FloatArray) -> Along:
        """Q in these states, as a function of the action."""

    def __call__(self, observations: Array, actions: FloatArray) -> FloatArray:
        """(observations, candidates), from a row of candidate actions for each observation."""
        return self.along(as_points(observations))(actions)

    def best(self, along: Along, low: FloatArray, high: FloatArray) -> FloatArray:
        """Each column in turn moves to the best of a grid, refined by a parabola."""
        best, span, size = (low + high) / 2, high - low, low.shape[1]
        for column in [*range(size)] * (1 + (size > 1)):
            candidates = best[:, None].repeat(len(GRID), axis=1)
            candidates[:, :, column] = low[:, column, None] + span[:, column, None] * GRID
            best[:, column] = low[:, column] + span[:, column] * peaks(along(candidates))
        return best


def _by_blocks(values: Callable[[FloatArray], Array], points: FloatArray) -> Along:
    """From a function of joined rows, which never gets so many that their features fill memory."""

    def of_block(points: FloatArray, actions: FloatArray) -> FloatArray:
        return values(joined(points, actions)).reshape(len(points), -1)

    return partial(in_blocks, of_block, points)


@cache
def quadratic_probes(size: int) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Points whose values fix a quadratic, and the maps from those to its slopes and curvature."""
    eye = np.eye(size)
    pairs = [eye[i] + eye[j] for i, j in combinations(range(size), 2)]
    probes = np.array([np.zeros(size), *eye, *-eye, *pairs])
    halves = (probes[:, :, None] * probes[:, None]).reshape(len(probes), -1) / 2
    inverse = np.linalg.pinv(np.c_[np.ones(len(probes)), probes, halves]).T
    inverse = np.round(2 * inverse) / 2  # Its entries are exactly halves.
    return probes, inverse[:, 1 : 1 + size].copy(), inverse[:, 1 + size :].copy()


class Section:
    """A basis in some fixed states, as a function of the action."""

    def __init__(self, basis: Basis, points: FloatArray) -> None:
        self._basis, self._points = basis, points
        if isinstance(basis, TimesActions):
            self._own = basis.of_observations(points)

    def features(self, actions: FloatArray) -> Matrix:
        if isinstance(basis := self._basis, TimesActions):
            return outer(self._own, basis.of_actions(actions))
        return basis.transform(joined(self._points, actions))

    def along(self, weights: FloatArray) -> Along:
        if not isinstance(basis := self._basis, TimesActions):
            return _by_blocks(lambda rows: basis.transform(rows) @ weights, self._points)
        own = (self._own @ weights.reshape(-1, self._own.shape[1]).T)[:, :, None]

        def along(actions: FloatArray) -> FloatArray:
            monomials = basis.of_actions(actions.reshape(-1, actions.shape[-1]))
            return (monomials.reshape(*actions.shape[:2], -1) @ own)[:, :, 0]

        return along


@saved_type
@dataclass(eq=False)
class LinearBoxQ(BoxQ):
    """Linear in features of rows that hold an observation and then an action.

    `centre` and `reach` are the middle of the logged actions and half of their range.
    """

    schema: Schema
    basis: Basis
    weights: FloatArray
    centre: FloatArray
    reach: FloatArray
    is_quadratic: bool

    def __post_init__(self) -> None:
        self.weights, size = floats("weights", self.weights), self.schema.action_size
        if not (self.centre.shape == self.reach.shape == (size,) and self.weights.ndim == 1):
            raise ValueError("a Q-function's weights, centre and reach do not fit its actions")
        probes, self._to_slopes, self._to_curvature = quadratic_probes(size)
        self._probes = (self.centre + self.reach * probes)[None]

    @classmethod
    def zero(cls, schema: Schema, basis: Basis, points: FloatArray, actions: FloatArray) -> Self:
        """Features are quadratic if their third differences vanish along lines across the box."""
        low, high = actions.min(axis=0), actions.max(axis=0)
        section = Section(basis, points := points[:: len(points) // 64 + 1])
        start, end = np.random.default_rng(0).uniform(low, high, (2, len(points), len(low)))
        a, b, c, d = (section.features(start + (end - start) * k / 3) for k in range(4))
        is_quadratic = bool(abs(a - 3 * b + 3 * c - d).max() <= 1e-9 * abs(a).max())
        reach = np.where(high > low, (high - low) / 2, 1.0)
        return cls(schema, basis, np.zeros(a.shape[1]), (low + high) / 2, reach, is_quadratic)

    def with_weights(self, weights: FloatArray) -> Self:
        if weights.shape != self.weights.shape:
            raise ValueError(f"weights has shape {weights.shape}; expected {self.weights.shape}")
        return replace(self, weights=weights)

    def along(self, points: FloatArray) -> Along:
        return Section(self.basis, points).along(self.weights)

    def best(self, along: Along, low: FloatArray, high: FloatArray) -> FloatArray:
        if not self.is_quadratic:
            return super().best(along, low, high)
        values, (rows, size) = along(self._probes.repeat(len(low), axis=0)), low.shape
        best = best_of_quadratics(
            values @ self._to_slopes,
            (values @ self._to_curvature).reshape(rows, size, size),
            (low - self.centre) / self.reach,
            (high - self.centre) / self.reach,
        )
        return self.centre + self.reach * best


@saved_type
@dataclass(eq=False)
class RegressorBoxQ(BoxQ):
    """One regressor, on standardised rows that hold an observation and then an action."""

    schema: Schema
    standardiser: Standardiser
    model: Any

    def along(self, points: FloatArray) -> Along:
        def values(rows: FloatArray) -> FloatArray:
            return np.asarray(self.model.predict(self.standardiser.apply(rows)), np.float64)

        return _by_blocks(values, points)

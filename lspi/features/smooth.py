"""Dense bases for continuous observations. Each starts with the constant 1."""

import math
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, FloatArray, IntArray, all_settings, floats
from lspi._utils.checks import check_int
from lspi._utils.compiled import kernel
from lspi._utils.docstrings import documented_like
from lspi.features.basis import Basis, BoxBasis, as_points, limit_size
from lspi.storage.registry import saved_type


@kernel
def _monomials(points: FloatArray, parents: IntArray, variables: IntArray) -> FloatArray:
    features = np.empty((len(points), len(parents) + 1))
    for i in range(len(features)):
        features[i, 0] = 1.0
        for j in range(len(parents)):
            features[i, j + 1] = features[i, parents[j]] * points[i, variables[j]]
    return features


@documented_like(BoxBasis)
@saved_type
@dataclass(eq=False)
class Polynomial(BoxBasis):
    """All monomials up to a total degree, lowest first.

    The box is mapped to [−1, 1] beforehand. That spans the same functions as raw powers do, and
    keeps them apart numerically.

    Parameters
    ----------
    degree
        The largest total degree.
    constant
        Whether 1 is a feature. Without it the box is mapped to [0, 1], so that every feature is 0
        at `low`.
    """

    degree: int = 2
    constant: bool = True

    def __post_init__(self) -> None:
        self.degree = check_int("degree", self.degree, 0 if self.constant else 1)
        super().__post_init__()

    def _lay_out(self, dimensions: int) -> None:
        limit_size(self, math.comb(dimensions + self.degree, self.degree))
        terms = [
            term
            for degree in range(self.degree + 1)
            for term in combinations_with_replacement(range(dimensions), degree)
        ]
        column = {term: j for j, term in enumerate(terms)}
        self._parents = np.array([column[term[:-1]] for term in terms[1:]], np.int64)
        self._variables = np.array([term[-1] for term in terms[1:]], np.int64)

    def transform(self, observations: Array) -> FloatArray:
        points = self.unit_points(observations)
        if self.constant:
            return _monomials(2 * points - 1, self._parents, self._variables)
        return _monomials(points, self._parents, self._variables)[:, 1:].copy()


@documented_like(BoxBasis)
@saved_type
@dataclass(eq=False)
class Fourier(BoxBasis):
    """cos(π c·x) for whole numbers c, with x in the unit cube.

    Parameters
    ----------
    order
        The largest c: one number, or one for each dimension.
    """

    order: Any = 3

    def _lay_out(self, dimensions: int) -> None:
        sizes = [order + 1 for order in self._per_dimension("order", self.order, 0)]
        limit_size(self, math.prod(sizes))
        self._frequencies = math.pi * all_settings(sizes).T

    def transform(self, observations: Array) -> FloatArray:
        phases = self.unit_points(observations) @ self._frequencies
        return np.cos(phases, out=phases)


@kernel
def _exponents(points: FloatArray, centres: FloatArray, sharpness: FloatArray) -> FloatArray:
    """`centres` is (dimensions, count). Column 0 stays zero, for the constant."""
    exponents = np.zeros((len(points), centres.shape[1] + 1))
    for i in range(len(points)):
        row = exponents[i, 1:]
        for dimension in range(len(centres)):
            x, weight = points[i, dimension], sharpness[dimension]
            for j in range(len(row)):
                # The floor keeps products of features clear of slow subnormal numbers.
                row[j] = max(row[j] - weight * (x - centres[dimension, j]) ** 2, -300.0)
    return exponents


@saved_type
@dataclass(eq=False)
class RBF(Basis):
    """1, then exp(−‖(x − c)/width‖²/2) for each centre c.

    Parameters
    ----------
    centres
        A row for each Gaussian.
    width
        One number, or one for each dimension.
    """

    centres: Any
    width: ArrayLike = 1.0

    def __post_init__(self) -> None:
        self.centres = as_points(np.atleast_1d(floats("centres", self.centres)))
        limit_size(self, len(self.centres) + 1)
        widths = floats("width", self.width).ravel()
        if len(widths) not in (1, self.centres.shape[1]) or (widths <= 0).any():
            raise ValueError(f"width must be positive: one, or one a dimension; not {self.width}")
        self._sharpness = np.full(self.centres.shape[1], 0.5 / widths**2)
        self._by_dimension = self.centres.T.copy()

    def transform(self, observations: Array) -> FloatArray:
        points = as_points(observations, len(self._sharpness))
        exponents = _exponents(points, self._by_dimension, self._sharpness)
        return np.exp(exponents, out=exponents)


@documented_like(BoxBasis)
@saved_type
@dataclass(eq=False)
class RBFGrid(BoxBasis):
    """`RBF` with evenly spaced centres.

    Parameters
    ----------
    points
        Centres along each dimension: one number, or one for each.
    width
        By default the centres' spacing.
    """

    points: ArrayLike = 5
    width: ArrayLike | None = None

    def _lay_out(self, dimensions: int) -> None:
        sizes = np.array(self._per_dimension("points", self.points, 1))
        limit_size(self, math.prod(sizes.tolist()) + 1)
        spacing = self._span / np.maximum(sizes - 1, 1)
        steps = all_settings(sizes) + 0.5 * (sizes == 1)
        self._rbf = RBF(self._low + spacing * steps, spacing if self.width is None else self.width)

    def transform(self, observations: Array) -> FloatArray:
        if not self._ready:
            raise self._unfitted()
        return self._rbf.transform(observations)

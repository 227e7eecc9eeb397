"""Searching for the weights of a linear argmax by CMA-ES. Only their direction matters."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray


def whitened(features: FloatArray, starts: IntArray) -> tuple[FloatArray, FloatArray]:
    """Features less their state's mean, and the matrix that gives those unit covariance.

    Each row is one action; state i has rows `starts[i]` to `starts[i + 1]`. Only differences within
    a state decide an argmax, and whitening them spares the search learning their scales.
    """
    sizes = np.diff(starts)
    means = np.add.reduceat(features, starts[:-1]) / sizes[:, None]
    centred = features - means.repeat(sizes, axis=0)
    spread = centred.std(axis=0)
    spread[spread <= 1e-12 * abs(features).max(axis=0)] = np.inf
    variances, axes = np.linalg.eigh(centred.T @ centred / np.outer(spread, spread) / len(centred))
    varying = variances > 1e-9
    return centred, axes[:, varying] / np.sqrt(variances[varying]) / spread[:, None]


def best_direction(
    losses: Callable[[FloatArray], Any],
    start: FloatArray,
    *,
    population: int,
    generations: int,
    step: float,
    blur: float,
    rng: np.random.Generator,
) -> FloatArray:
    """A unit vector with a low loss. `losses` scores a row for each candidate.

    The search starts about `step` wide and never narrows below `blur`, since the loss's fine detail
    is noise. For the same reason the answer is the mean of its last positions.
    """
    with warnings.catch_warnings(action="ignore"):  # It warns that it cannot plot.
        import cma

    def unit(vector: FloatArray) -> FloatArray:
        return vector / (np.linalg.norm(vector) or 1.0)

    if len(start) == 1:  # CMA-ES needs two dimensions.
        signs = np.array([[1.0], [-1.0]])
        return signs[np.argmin(losses(signs))]
    root = len(start) ** 0.5
    options = {
        "popsize": population,
        "minstd": blur / root,
        "verbose": -9,
        "seed": np.nan,  # Leaves NumPy's global generator alone.
        "randn": lambda *shape: rng.standard_normal(shape),
    }
    search, means = cma.CMAEvolutionStrategy(unit(start), step / root, options), []
    for _ in range(generations):
        points = search.ask()
        scores = np.asarray(losses(np.array(points)))
        # Length changes no argmax, so it would otherwise grow until the blur meant nothing.
        stretch = np.ptp(np.percentile(scores, [25, 75])) or 1.0
        search.tell(points, (scores + stretch * (np.linalg.norm(points, axis=1) - 1) ** 2).tolist())
        means.append(unit(search.mean))
    return unit(np.mean(means[2 * generations // 3 :], axis=0))

"""The linear argmax with the least mean regret, by CMA-ES. The loss is a step function."""

import warnings
from functools import partial
from itertools import pairwise

import numpy as np

from lspi.arrays import Array, FloatArray, IntArray
from lspi.compiled import kernel
from lspi.threads import workers

_POPULATION = 32
_GENERATIONS = 60
_STATES_A_PRODUCT = 16
_PARTS = 4


@kernel
def _total_regrets(
    features: Array, regrets: Array, candidates: Array, starts: IntArray
) -> FloatArray:
    """`candidates` is (features, population). State i has rows `starts[i]` to `starts[i + 1]`."""
    population = candidates.shape[1]
    totals, (tops, paid) = np.zeros(population), np.empty((2, population), np.float32)
    for first in range(0, len(starts) - 1, _STATES_A_PRODUCT):
        last = min(first + _STATES_A_PRODUCT, len(starts) - 1)
        scores = np.dot(features[starts[first] : starts[last]], candidates)
        for state in range(first, last):
            tops[:] = -np.inf
            for row in range(starts[state], starts[state + 1]):
                at, regret = np.uint64(row - starts[first]), regrets[row]
                for p in range(population):
                    better = scores[at, p] > tops[p]
                    paid[p] = regret if better else paid[p]
                    tops[p] = scores[at, p] if better else tops[p]
            for p in range(population):
                totals[p] += paid[p]
    return totals


def least_regret(
    features: FloatArray, values: FloatArray, starts: IntArray, weights: FloatArray,
    rng: np.random.Generator,
) -> FloatArray:  # fmt: skip
    """Each row is an action of a state, with its features and value. It starts from `weights`."""
    with warnings.catch_warnings(action="ignore"):  # It warns that it cannot plot.
        import cma

    sizes = np.diff(starts)
    regrets = (np.maximum.reduceat(values, starts[:-1]).repeat(sizes) - values).astype(np.float32)
    # Only differences within a state matter. Whitening them spares CMA-ES learning their scale.
    centred = features - (np.add.reduceat(features, starts[:-1]) / sizes[:, None]).repeat(
        sizes, axis=0
    )
    spread = np.where(
        (spread := centred.std(axis=0)) > 1e-12 * abs(features).max(axis=0), spread, np.inf
    )
    variances, axes = np.linalg.eigh((centred / spread).T @ (centred / spread) / len(centred))
    varying = variances > 1e-9
    if not varying.any() or not regrets.any():
        return weights
    whiten = axes[:, varying] / np.sqrt(variances[varying]) / spread[:, None]
    white = (centred @ whiten).astype(np.float32)
    start = (centred @ weights) @ white / len(white)
    start = np.append(start / (np.linalg.norm(start) or 1.0), 0.0)  # CMA-ES needs two dimensions.
    options = {
        "popsize": _POPULATION,
        "verbose": -9,
        "seed": np.nan,
        "randn": lambda *shape: rng.standard_normal(shape),
    }
    search = cma.CMAEvolutionStrategy(start, 0.5 / np.sqrt(len(start)), options)
    cuts = np.linspace(0, len(sizes), _PARTS + 1).astype(int)
    parts = [starts[first : last + 1] for first, last in pairwise(cuts)]
    with workers(None, _PARTS) as run:
        for _ in range(_GENERATIONS + 2 * len(start)):
            points = search.ask()
            candidates = np.array(points, np.float32)[:, :-1].T.copy()
            score = partial(_total_regrets, white, regrets, candidates)
            search.tell(points, (np.sum(list(run(score, parts)), axis=0) / len(sizes)).tolist())
    # The mean averages over the noise that the single best point has fitted.
    return whiten @ search.mean[:-1] / np.linalg.norm(search.mean[:-1])

"""The linear argmax with the least mean regret, by CMA-ES. The loss is a step function."""

from functools import partial
from itertools import pairwise

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi._utils.compiled import kernel
from lspi._utils.threads import workers
from lspi.solvers.directions import best_direction, whitened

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
    sizes = np.diff(starts)
    regrets = (np.maximum.reduceat(values, starts[:-1]).repeat(sizes) - values).astype(np.float32)
    centred, whiten = whitened(features, starts)
    if not whiten.size or not regrets.any():
        return weights
    white = (centred @ whiten).astype(np.float32)
    cuts = np.linspace(0, len(sizes), _PARTS + 1).astype(int)
    parts = [starts[first : last + 1] for first, last in pairwise(cuts)]
    with workers(None, _PARTS) as run:

        def losses(candidates: FloatArray) -> FloatArray:
            score = partial(_total_regrets, white, regrets, candidates.astype(np.float32).T.copy())
            return np.sum(list(run(score, parts)), axis=0)

        return whiten @ best_direction(
            losses, (centred @ weights) @ white, population=32,
            generations=60 + 2 * whiten.shape[1], step=0.5, blur=0.3, rng=rng,
        )  # fmt: skip

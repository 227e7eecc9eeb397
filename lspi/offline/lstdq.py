"""LSTDQ's value of a policy on features that the user chose."""

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, FloatArray
from lspi.features.basis import Basis
from lspi.lstd.problem import Problem
from lspi.lstd.stores import InMemory
from lspi.lstd.summary import Summary
from lspi.offline.log import FEWEST_EPISODES, Log
from lspi.offline.readings import Outside, Reading
from lspi.policies.adapters import next_probabilities
from lspi.policies.base import Policy
from lspi.policies.q_policy import linear_policy


def lstdq_reading(
    policy: Policy, log: Log, basis: Basis, resamples: int, rng: Generator
) -> Reading:
    """Its error comes from a Bayesian bootstrap: over episodes, or over rows if those are few.

    The logger is not valued, so only `value`, `error` and `outside` mean anything.
    """
    dataset, gamma, tally, starts = log.data, log.gamma, log.tally, log.starts
    unit = log.episode if len(starts) >= 2 * FEWEST_EPISODES else np.arange(len(log))
    # Values are found as distances from the typical one, so that a ridge shrinks toward that.
    origin = tally.origin(gamma)
    shifted = dataset.replace(rewards=dataset.rewards - origin * (1 - dataset.discounts(gamma)))
    template = linear_policy(basis, log.schema, dataset.observations)
    layout = template.q.layout

    def opened(counts: FloatArray) -> Problem:
        data = shifted.replace(weights=log.weights * counts[unit])
        store = InMemory(layout, [data], gamma, map)
        problem = Problem(template, Summary(data, tally), store, gamma, cautious=False)
        problem.use_ridge(0.0)
        return problem

    def split(probabilities: FloatArray, observations: Array) -> tuple[FloatArray, FloatArray]:
        """The part that the data supports, and each row's probability of the rest."""
        known = support.known(layout, layout.features(observations))
        supported = probabilities if known is None else probabilities * known
        return supported, (probabilities - supported).sum(axis=1)

    def values(counts: FloatArray) -> FloatArray:
        """The value if the unknown is worth `origin`, and the discounted chance to reach it."""
        problem = opened(counts)
        (shard,) = problem.store.each(lambda shard: shard)
        products = shard.products(shard.pooled(later))
        factors = shard.weights * shard.rewards, shard.discounts * missing_later
        solved = [problem.solve_for(products, shard.feature_sum(each)) for each in factors]
        each_start = opening @ np.transpose(solved) + np.outer(missing_first, [0, 1])
        return np.average(
            each_start, axis=0, weights=log.start_weights * counts[unit[starts]]
        ) + np.array([origin, 0.0])

    even = np.ones(unit[-1] + 1)
    support, begun = opened(even).support, dataset[starts]
    first = policy.probabilities(begun.observations, begun.action_masks, rng)
    first, missing_first = split(first, begun.observations)
    later, missing_later = split(
        next_probabilities(policy, dataset, rng), dataset.next_observations
    )
    opening = layout.expanded(layout.features(begun.observations), first)
    value, missing = values(even)
    # Smooth weights drop no episode outright, so no resample loses a state that the rest need.
    error = float(
        np.std([values(rng.exponential(size=len(even)))[0] for _ in range(resamples)], ddof=1)
    )
    missing, (worst, best) = float(np.clip(missing, 0, 1)), log.allowed()
    value += missing * (log.typical - origin)
    outside = Outside(missing, missing * (log.typical - worst), missing * (best - log.typical))
    return Reading(value, error, np.nan, np.nan, np.nan, outside)

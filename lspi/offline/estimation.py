"""`lspi.estimate_value`: a policy's worth from a dataset alone."""

import warnings

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.checks import check_int
from lspi._utils.intervals import Estimate
from lspi._utils.threads import serial_blas
from lspi.data.dataset import Dataset
from lspi.features.automatic import default_basis
from lspi.features.custom import Features, as_basis
from lspi.features.kernel import Kernel
from lspi.learning.kinds import schema_for
from lspi.lstd.problem import Problem
from lspi.lstd.stores import InMemory
from lspi.lstd.summary import Summary
from lspi.offline.learned_model import first_rows
from lspi.policies.adapters import PolicyLike, as_policy, next_probabilities
from lspi.policies.q_policy import linear_policy
from lspi.values.support import Tally

_FEWEST_EPISODES = 10
_NOTABLE_SHARE = 0.01


class CoverageWarning(UserWarning):
    """A policy goes where the data has no evidence."""


def estimate_value(
    policy: PolicyLike,
    dataset: Dataset,
    *,
    features: Features | None = None,
    gamma: float | None = None,
    resamples: int = 200,
    seed: int | None = None,
) -> Estimate:
    """The policy's discounted return from the data's start states, with a 95% interval.

    It is LSTDQ's value, and the interval comes from resampling whole episodes. Where the policy
    takes an action that the data lacks, the interval's ends take the worst and the best return that
    the rewards allow, and a `CoverageWarning` says so. The error of features that cannot represent
    the policy's values is not covered.

    Parameters
    ----------
    policy
        An agent, or any other policy that `lspi.evaluate` takes.
    dataset
        At least ten episodes of one agent.
    features
        A basis, a transformer or a function. None chooses from the data.
    gamma
        The discount factor: by default the agent's, and then the dataset's.
    resamples
        How many resampled datasets the interval rests on.
    seed
        For the resampling.
    """
    schema, rng = schema_for("estimate_value", dataset), np.random.default_rng(seed)
    gamma = schema.discount(getattr(policy, "gamma_", None) if gamma is None else gamma)
    episode, starts = dataset.episode_numbers(), first_rows(dataset)
    if len(starts) < _FEWEST_EPISODES:
        raise ValueError(
            f"an interval needs at least {_FEWEST_EPISODES} episodes, and there are {len(starts)}"
        )
    basis = (default_basis(dataset, 0) if features is None else as_basis(features, seed)).fit(
        dataset
    )
    tally = Tally.of(dataset, schema)
    ridge = 1e-6 * tally.weight if features is None and isinstance(basis, Kernel) else 0.0
    worst, typical, best = tally.returns(gamma)
    if worst == best:  # One reward alone does not show how much another could differ.
        worst, best = min(worst, 0.0), max(best, 0.0)
    # Values are found as distances from the typical one, so that a ridge shrinks toward that.
    origin = tally.origin(gamma)
    shifted = dataset.replace(rewards=dataset.rewards - origin * (1 - dataset.discounts(gamma)))
    template = linear_policy(basis, schema, dataset.observations)
    layout, weights = template.q.layout, 1.0 if dataset.weights is None else dataset.weights

    def opened(counts: FloatArray) -> Problem:
        data = shifted.replace(weights=weights * counts[episode])
        store = InMemory(layout, [data], gamma, map)
        problem = Problem(template, Summary(data, tally), store, gamma, cautious=False)
        problem.use_ridge(ridge)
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
        return np.average(each_start, axis=0, weights=counts) + np.array([origin, 0.0])

    with serial_blas:
        support, actor, begun = (
            opened(np.ones(len(starts))).support,
            as_policy(policy, schema),
            dataset[starts],
        )
        first = actor.probabilities(begun.observations, begun.action_masks, rng)
        first, missing_first = split(first, begun.observations)
        later, missing_later = split(
            next_probabilities(actor, dataset, rng), dataset.next_observations
        )
        opening = layout.expanded(layout.features(begun.observations), first)
        # Smooth weights drop no episode outright, so no resample loses a state that the rest need.
        counts = rng.exponential(size=(check_int("resamples", resamples, 20), len(starts)))
        value, missing = np.array([values(each) for each in (np.ones(len(starts)), *counts)]).T
    missing = np.clip(missing, 0, 1)
    low = np.percentile((value + missing * (worst - origin))[1:], 2.5, method="weibull")
    high = np.percentile((value + missing * (best - origin))[1:], 97.5, method="weibull")
    mean, rounding = value[0] + missing[0] * (typical - origin), 1e-9 * max(abs(worst), abs(best))
    if missing[0] > _NOTABLE_SHARE:
        warnings.warn(
            f"the interval is wide because the policy has a discounted chance of {missing[0]:.0%} "
            "of taking an action in a state where the data never does. From there on it may earn "
            f"anything from {worst:.4g} to {best:.4g}",
            CoverageWarning,
            stacklevel=2,
        )
    return Estimate(
        float(mean), float(min(low, mean) - rounding), float(max(high, mean) + rounding)
    )

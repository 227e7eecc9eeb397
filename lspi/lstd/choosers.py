"""The next actions that a policy's products are summed over."""

from functools import partial, singledispatch
from typing import Any

import numpy as np

from lspi._utils.arrays import Array, FloatArray, floats
from lspi._utils.threads import users_code
from lspi.data.roles import SIDES
from lspi.data.spaces import members
from lspi.lstd.problem import Chooser, Problem
from lspi.lstd.shards import FactoredShard, Shard
from lspi.policies.adapters import as_policy, next_probabilities
from lspi.policies.base import Policy
from lspi.policies.q_policy import QPolicy
from lspi.policies.selectors import Greedy
from lspi.policies.sides import Match
from lspi.policies.uniform import Uniform
from lspi.values.factored import FactoredLayout


@singledispatch
def greedy(problem: Problem, weights: FloatArray) -> Chooser:
    """What the problem's selector makes of these weights."""
    selector, support = problem.policy.selector, problem.support
    if type(selector) is Greedy:
        return lambda shard: shard.greedy(weights, support)

    def choose(shard: Shard) -> Array:
        # A game is solved once for each distinct state.
        every = shard.next_features, shard.next_masks, slice(None)
        features, masks, spread = shard.distinct_next if selector.draws else every
        values = shard.layout.checked_values(features, weights)
        return selector.backup(values, support.ranks(shard.layout, features), masks)[spread]

    return choose


@singledispatch
def following(problem: Problem, given: Any, seed: int | None) -> Chooser:
    """From weights to act greedily on, any policy or, in a game, a policy for each side."""
    layout, schema = problem.layout, problem.layout.schema
    if isinstance(given, np.ndarray | list | tuple):
        weights = floats("the policy's weights", given)
        if weights.shape != (layout.size,):
            raise ValueError(
                f"a policy given as an array is {layout.size} weights, not shape {weights.shape}; "
                "for a table of actions, pass a function that looks them up"
            )
        return greedy(problem, weights)
    is_factored = isinstance(layout, FactoredLayout)
    if schema.is_game and not is_factored and not isinstance(given, dict):
        given = dict.fromkeys(SIDES, given)
    policy = Match(given, schema) if isinstance(given, dict) else as_policy(given, schema)
    if is_factored:
        return partial(_cell_probabilities, policy, seed or 0)
    return lambda shard: shard.pooled(
        next_probabilities(policy, shard.data, np.random.default_rng(seed))
    )


def _cell_probabilities(policy: Policy, seed: int, shard: FactoredShard) -> FloatArray:
    """Exact where that needs no list of joint actions. Otherwise one is drawn for each sample."""
    data, layout, masks = shard.data, shard.layout, shard.next_masks
    if isinstance(policy, Uniform):
        return layout.uniform(len(data), masks)
    if isinstance(policy, QPolicy) and policy.selector.is_factored:
        own = policy.selector.layout
        if (own.scopes, own.sizes) == (layout.scopes, layout.sizes):
            values, ranks = policy.q.ranked(data.next_observations)
            return policy.selector.backup(values, ranks, masks)
    going, joint = np.flatnonzero(~data.terminated), data.actions.copy()
    if len(going):
        seen, legal = data.next_observations[going], None if masks is None else masks[going]
        with users_code:
            chosen = policy.choose(seen, legal, np.random.default_rng(seed))
        joint[going] = members("the policy's actions", chosen, layout.schema.action_space)
    return layout.choice_of(joint)

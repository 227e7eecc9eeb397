"""A table's policy that leaves the logger's only as far as the counts show a reason to.

Each pair's mean outcome is drawn toward its state's, as if by some more rows. Its lead over the
state's mean, in standard errors, is t. The policy takes an action in proportion to
share² · exp(7 t), where the share is the logger's. With much evidence that is the best action, and
with little it is what the logger mostly did.
"""

import math
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import softmax

from lspi._utils.arrays import Array, FloatArray, Matrix
from lspi.features.automatic import default_basis
from lspi.offline.log import Log
from lspi.policies.q_policy import LinearQPolicy, linear_policy
from lspi.policies.selectors import Softmax
from lspi.values.support import Support

_MOST_PRIOR_ROWS = 10.0
_SHARPNESS, _SHARE_POWER = 7.0, 2.0
_NEGLIGIBLE_ODDS = 0.05
_MOST_STEPS, _TOL = 2000, 1e-4


def cautious_table(log: Log, prior_rows: float, seed: int | None) -> LinearQPolicy:
    data, count = log.data, log.schema.joint_count
    basis: Any = default_basis(data, 0).fit(data)
    state, reached = (
        basis.active(each).columns[:, 0] for each in (data.observations, data.next_observations)
    )
    pairs, shape = state * count + log.actions, (len(basis.cells), count)
    # The table has no clock, so with no endings a time limit can act only as a discount.
    gamma = log.gamma if log.gamma < 1 or log.tally.ending.rows else 1 - 1 / log.horizon
    worst, typical, _ = log.tally.returns(gamma, log.horizon)
    discounts = data.discounts(gamma)
    rewards = data.rewards - typical * (1 - discounts)

    def by_pair(values: FloatArray | float) -> Array:
        return np.bincount(pairs, log.weights * values, math.prod(shape)).reshape(shape)

    def by_move(values: FloatArray) -> Matrix:
        return sparse.csr_array(
            (log.weights * values, (pairs, reached)), (math.prod(shape), shape[0])
        )

    counts, paid, paid_squares = by_pair(1.0), by_pair(rewards), by_pair(rewards**2)
    moves, crossed, squared = map(by_move, (discounts, 2 * rewards * discounts, discounts**2))
    tried, totals = counts > 0, counts.sum(axis=1)
    # In proportion to the share of the outcomes' variance that is chance, so none if they are sure.
    prior = _MOST_PRIOR_ROWS * (1 - 1 / (1 + prior_rows))
    rows, freedom = np.where(tried, counts, 1.0), np.maximum(counts - 1, 0).sum(axis=1)
    shares = counts / np.where(totals > 0, totals, 1.0)[:, None]
    habit = _SHARE_POWER * np.log(np.where(tried, shares, 1.0)) - np.where(tried, 0.0, 1e30)
    values, policy = np.zeros(shape[0]), shares
    # The logger's values come first, since the first leads are measured against them.
    for improving in (False, True):
        for _ in range(_MOST_STEPS):
            means = (paid + (moves @ values).reshape(shape)) / rows
            usual = (shares * means).sum(axis=1)
            leads = (means - usual[:, None]) * counts / (rows + prior)
            if improving:
                squares = paid_squares + (crossed @ values + squared @ values**2).reshape(shape)
                within = np.maximum(squares - counts * means**2, 0).sum(axis=1)
                pooled = within.sum() / max(freedom.sum(), 1) + 1e-12 * leads.var() + 1e-300
                variances = (within + _MOST_PRIOR_ROWS * pooled) / (freedom + _MOST_PRIOR_ROWS)
                logits = habit + _SHARPNESS * leads * np.sqrt((rows + prior) / variances[:, None])
                policy = softmax(logits, axis=1)
            change = np.where(totals > 0, usual + (policy * leads).sum(axis=1), worst - typical)
            change -= values
            values += change / (1 + improving)  # Half steps, or the policy may swing for ever.
            if abs(change).max() <= _TOL * abs(values[totals > 0]).max() / log.steps_left():
                break
    kept = tried & (policy >= _NEGLIGIBLE_ODDS * policy.max(axis=1, keepdims=True))
    weights = np.log(np.where(kept, policy, 1.0)).T.ravel()
    found = linear_policy(basis, log.schema, data.observations, weights, Softmax, seed)
    found.q.support = Support(kept.T.ravel(), log.tally.action_weights, 0.0)
    return found

"""A policy's value in a log whose states recur, found exactly from the counts."""

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.rows import RowIndex
from lspi.offline.log import Log
from lspi.offline.readings import Outside, Reading
from lspi.policies.base import Policy

_FADED, _MOST_STEPS = 1e-12, 50_000
_POOLED = 1e12
_PRIOR_FREEDOM = 2.0
"""A pair's variance is blended with the whole log's, as if that came from this many more rows."""


class _Solved(NamedTuple):
    values: FloatArray
    """Of each state, at the first step. The last entry stands for an ending."""
    visits: Array
    """The discounted number, to each state."""
    late: float


class Table:
    """With few rows for a pair, its best-looking action is mostly a lucky one.

    So each pair's outcomes can be blended with `prior_rows` of its state's, whatever their action.
    That number is the empirical Bayes one: the variance within pairs, over the variance between a
    state's actions. As a posterior mean, the blend gains little from a choice on the same rows.
    """

    def __init__(self, log: Log) -> None:
        data, self._log = log.data, log
        going, self._actions = ~data.terminated, log.schema.joint_count
        seen = np.concatenate([data.observations, data.next_observations[going]])
        firsts, state = RowIndex(seen).groups()
        self._observations, self._size = seen[firsts], len(firsts)
        self._masks = None
        if data.action_masks is not None or data.next_action_masks is not None:
            legal = np.ones((len(log), self._actions), bool)
            now, later = (
                legal if m is None else m for m in (data.action_masks, data.next_action_masks)
            )
            self._masks = np.concatenate([now, later[going]])[firsts]
            self._masks[~self._masks.any(axis=1)] = True
        self.states, self.reached = state[: len(log)], np.full(len(log), self._size)
        self.reached[going] = state[len(log) :]
        self._starts = np.bincount(self.states[log.starts], log.start_weights, self._size)

        # Equal rows are merged, so that what follows does not grow with the log.
        pairs = self.states * self._actions + log.actions
        rows, group = RowIndex(np.c_[pairs, self.reached, data.rewards]).groups()
        self._pairs, self._next, self._rewards = pairs[rows], self.reached[rows], data.rewards[rows]
        self._from, self._weights = self.states[rows], np.bincount(group, log.weights)
        self._counts = self._by_pair(1.0)
        self._totals = self._counts.sum(axis=1)
        firsts, move = RowIndex(np.c_[self._pairs, self._next]).groups()
        self._repeats = np.zeros(self._counts.shape, bool)
        self._repeats.flat[self._pairs[firsts][np.bincount(move, self._weights) > 1]] = True
        self._steps = log.steps_until(_FADED, _MOST_STEPS)

        self._logger = self._solve(self._row_shares(np.zeros_like(self._counts), 0.0, 1.0))
        outcomes = self._outcomes(self._logger)
        self._logger_errors = outcomes - self._state_means(outcomes)[self._from]
        self.prior_rows = 0.0 if (log.weights % 1).any() else self._prior_rows(outcomes)
        self._cost = self._rare_action_cost(outcomes)

    def _by_pair(self, values: FloatArray | float) -> Array:
        sums = np.bincount(self._pairs, self._weights * values, self._size * self._actions)
        return sums.reshape(self._size, -1)

    def _state_means(self, values: FloatArray) -> FloatArray:
        return _ratio(self._by_pair(values).sum(axis=1), self._totals)

    def _outcomes(self, solved: _Solved) -> FloatArray:
        return self._rewards + self._log.gamma * solved.values[self._next]

    def _within_pairs(self, outcomes: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        """Each pair's mean and sum of squares, and the variance that they share."""
        means = _ratio(self._by_pair(outcomes), self._counts)
        squares = self._by_pair((outcomes - means.flat[self._pairs]) ** 2)
        freedom = np.maximum(self._counts - 1, 0).sum()
        return means, squares, squares.sum() / freedom if freedom >= 1 else float(outcomes.var())

    def _prior_rows(self, outcomes: FloatArray) -> float:
        (means, _, within), counts = self._within_pairs(outcomes), self._counts
        between = np.sum(counts * (means - self._state_means(outcomes)[:, None]) ** 2)
        freedom = np.count_nonzero(counts) - np.count_nonzero(self._totals)
        rows = np.sum(self._totals - _ratio((counts**2).sum(axis=1), self._totals))
        if not (freedom and within and counts.max() > 1):
            return 0.0
        # Only differences that the log clearly shows are believed.
        excess = between - within * (freedom + 2 * np.sqrt(2 * freedom))
        return float(within * rows / excess) if excess > 0 else _POOLED

    def _rare_action_cost(self, outcomes: FloatArray) -> float:
        """How much worse than their states the pairs that borrow from them are, on average.

        A logger that knows its business takes an action rarely because it is usually bad.
        """
        own = _ratio(self._counts, self._counts + self.prior_rows)
        costs = self._state_means(outcomes)[:, None] - self._within_pairs(outcomes)[0]
        weights = own * (1 - own)
        return max(float(np.average(costs, weights=weights)), 0.0) if weights.any() else 0.0

    def _penalties(self, probabilities: FloatArray, prior: float) -> FloatArray:
        """For each state, that cost on the share that is borrowed."""
        return (
            self._cost
            * _ratio(probabilities * prior, self._counts + prior).sum(axis=1)
            * (self._totals > 0)
        )

    def _row_shares(
        self, probabilities: FloatArray, prior: float, pooled: FloatArray | float
    ) -> FloatArray:
        """Each row's probability of being replayed from its state."""
        own = _ratio(probabilities, self._counts + prior).flat[self._pairs]
        return self._weights * (own + _ratio(pooled, self._totals)[self._from])

    def _moves(self, shares: FloatArray) -> sparse.csr_array:
        shape = (self._size, self._size + 1)
        return sparse.csr_array((self._log.gamma * shares, (self._from, self._next)), shape)[:, :-1]

    def _solve(self, shares: FloatArray, penalties: FloatArray | float = 0.0) -> _Solved:
        """Whatever probability the rows leave over earns the typical return."""
        moves, log = self._moves(shares), self._log
        rewards = np.bincount(self._from, shares * self._rewards, self._size)
        rewards = (
            rewards - penalties + log.typical * (1 - np.bincount(self._from, shares, self._size))
        )
        values, here, visits, back = np.zeros(self._size), self._starts, 0 * self._starts, moves.T
        reach, late = np.ones(self._size), 0.0
        for age in range(self._steps):
            late += float(here @ rewards) if 0 < log.possible_limit <= age else 0.0
            values = rewards + moves @ values
            visits, here, reach = visits + here, back @ here, moves @ reach
            if reach.max() < _FADED:
                break
        return _Solved(np.append(values, 0.0), visits, float(late))

    def _blend(self, probabilities: FloatArray, prior: float) -> tuple[FloatArray, FloatArray]:
        """Each pair's share that comes from its whole state, and the rows' shares."""
        borrowed = 1 - _ratio(self._counts, self._counts + prior)
        return borrowed, self._row_shares(
            probabilities, prior, (probabilities * borrowed).sum(axis=1)
        )

    def probabilities(self, policy: Policy, rng: Generator) -> FloatArray:
        return policy.probabilities(self._observations, self._masks, rng)

    def q_values(self, probabilities: FloatArray) -> FloatArray:
        """From the plain counts."""
        outcomes = self._outcomes(self._solve(self._blend(probabilities, 0.0)[1]))
        pooled = self._state_means(outcomes)[:, None]
        return np.where(self._counts > 0, self._within_pairs(outcomes)[0], pooled)

    def __call__(self, probabilities: FloatArray, prior: float) -> Reading:
        borrowed, shares = self._blend(probabilities, prior)
        solved, logger = self._solve(shares, self._penalties(probabilities, prior)), self._logger
        outcomes = self._outcomes(solved)
        means, squares, within = self._within_pairs(outcomes)
        spreads = (squares + _PRIOR_FREEDOM * within) / (
            np.maximum(self._counts - 1, 0) + _PRIOR_FREEDOM
        )
        taken = solved.visits[:, None] * probabilities
        errors = np.sqrt(_ratio(spreads, (self._counts + prior) * (self._counts > 0)))
        variance = np.sum((taken * errors) ** 2)
        variance += np.sum(_ratio((taken * borrowed).sum(axis=1) ** 2 * within, self._totals))
        doubt, hope = self._chance_effects(probabilities, prior, errors, outcomes) @ solved.visits
        # How each row sways the two values, which the same rows decide.
        sway = solved.visits[self._from] * shares * (outcomes - means.flat[self._pairs])
        logger_sway = _ratio(logger.visits, self._totals)[self._from] * self._logger_errors
        gain_variance = np.maximum(
            variance + (self._weights * logger_sway - 2 * sway) @ logger_sway, 0
        )
        first, log = self.states[self._log.starts], self._log
        values, logged = solved.values[first], logger.values[first]
        return Reading(
            float(log.start_weights @ values),
            float(np.sqrt(variance + log.start_variance(values))),
            float(log.start_weights @ logged),
            float(np.sqrt(self._weights @ logger_sway**2 + log.start_variance(logged))),
            float(np.sqrt(gain_variance + log.start_variance(values - logged))),
            self._outside(probabilities, prior, float(log.start_weights @ values)),
            solved.late,
            float(doubt),
            float(hope),
        )

    def _chance_effects(
        self, probabilities: FloatArray, prior: float, errors: FloatArray, outcomes: FloatArray
    ) -> FloatArray:
        """(2, states): what luck may have added through a policy's favoured actions, and withheld.

        If the blend is wrong, it errs the same way for all of them. And a pair's next row might be
        as bad or as good as any in the log or, if no state has followed it twice, ruinous.
        """
        counts, means = self._counts, self._within_pairs(outcomes)[0]
        favoured = np.maximum(probabilities - _ratio(counts, self._totals[:, None]), 0) * (
            counts > 0
        )
        borrowed = _ratio(prior, counts + prior)
        worst = np.where(self._repeats, outcomes.min(), self._log.allowed()[0])
        surprise = np.minimum(borrowed, 1 / (counts + prior + 1))
        added = np.maximum(borrowed * errors, surprise * (means - worst))
        withheld = np.minimum(borrowed, 1 / (counts + 1)) * (outcomes.max() - means)
        return (favoured * [added, withheld]).sum(axis=2)

    def _outside(self, probabilities: FloatArray, prior: float, value: float) -> Outside:
        """Follows the policy until it first takes a pair that the log lacks."""
        missing, log = probabilities * (self._counts == 0), self._log
        if not missing.any():
            return Outside()
        shares = self._blend(probabilities - missing, prior)[1]
        back, leaving = self._moves(shares).T, missing.sum(axis=1)
        here, visits = self._starts, 0 * self._starts
        left: list[float] = []
        while len(left) < self._steps and here.sum() > _FADED:
            left.append(here @ leaving)
            visits, here = visits + here, back @ here
        if not (share := sum(left)):
            return Outside()
        earned = visits[self._from] * shares @ self._rewards
        guessed = value - earned + visits @ self._penalties(probabilities - missing, prior)
        worst, best = log.allowed(np.arange(len(left)))
        return Outside(
            float(share),
            max(float(guessed - left @ worst), 0.0),
            max(float(left @ best - guessed), 0.0),
            int((visits @ missing).argmax()),
        )


def _ratio(above: FloatArray | float, below: FloatArray) -> FloatArray:
    """0 where `below` is."""
    return np.divide(above, below, out=np.zeros(np.broadcast(above, below).shape), where=below > 0)

"""Per-decision weighted importance sampling, and its doubly robust form (Thomas and Brunskill)."""

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi.offline.log import FEWEST_EPISODES, Log
from lspi.offline.readings import Reading

_FINISHED = 0.02
_MOST_UNFINISHED = 0.2
"""Leaving out more episodes than this share would favour the short ones."""


class Reweighted:
    """The log's finished episodes, weighted as if a policy had played them.

    A row's weight is the product of π(a|s) / b(a|s) over its episode so far, divided by the sum
    over all episodes at that age. An episode that has ended keeps its last weight.
    """

    def __init__(self, log: Log, probabilities: FloatArray, propensities: FloatArray) -> None:
        self._log, finished = log, log.unfinished < _FINISHED
        self.is_possible = (
            finished.sum() >= FEWEST_EPISODES and finished.mean() >= 1 - _MOST_UNFINISHED
        )
        self.effective_episodes = 0.0
        """How many equally weighted episodes they are worth, over the discounted steps."""
        if not self.is_possible:
            return
        self._rows = rows = np.flatnonzero(log.counted & finished[log.episode])
        self._ages, self._episodes = ages, episodes = log.ages[rows], log.episode[rows]
        self._shares = shares = finished * log.start_weights / (finished @ log.start_weights)
        ratios = probabilities[rows] / propensities[rows]
        lasts = np.diff(episodes, append=-1) != 0

        def so_far(values: FloatArray) -> FloatArray:
            running = np.append(0, values.cumsum())
            return running[1:] - running[np.arange(len(rows)) - ages]

        logs = so_far(np.log(np.where(ratios > 0, ratios, 1)))
        products = shares[episodes] * np.exp(logs.clip(-150, 150)) * (so_far(ratios == 0) == 0)

        def by_age(values: FloatArray) -> FloatArray:
            ended = np.bincount(ages[lasts] + 1, values[lasts], ages.max() + 2).cumsum()
            return np.bincount(ages, values) + ended[:-1]

        totals, self._lasts, self._products = by_age(products), lasts, products
        self._scales = np.divide(1, totals, out=np.zeros(len(totals)), where=totals > 0)
        self._discounts = log.gamma ** np.arange(len(totals))
        squares = np.where(totals > 0, by_age(products**2) * self._scales**2, 1)
        mass = self._discounts * np.bincount(ages, shares[episodes])
        # Weights add up to 1 only if the log holds every way in which the policy can act.
        self._missing = float(mass @ np.minimum(abs(1 - totals), 1) / mass.sum())
        self.effective_episodes = float(mass.sum() / (mass @ squares))

    def _mean(self, values: FloatArray) -> tuple[float, Array]:
        """The weighted sum of γᵗ · value, and how far each episode sways it."""
        ages, count = self._ages, len(self._shares)
        scaled = self._discounts * self._scales
        terms = self._products * scaled[ages] * values[self._rows]
        by_age = np.bincount(ages, terms)
        expected = by_age * self._scales
        afterwards = np.append(expected[:0:-1].cumsum()[::-1], 0)
        due = self._products * (expected[ages] + self._lasts * afterwards[ages])
        return float(by_age.sum()), np.bincount(self._episodes, terms - due, count)

    def _reading(self, value: float, sway: FloatArray) -> Reading:
        returns = self._log.episode_sums(self._log.data.rewards)
        logged = float(self._shares @ returns)
        # With the weight on few episodes, their spread about their own mean says little.
        spread = self._shares @ (returns - logged) ** 2
        unseen = max(1 / self.effective_episodes - float(self._shares @ self._shares), 0) * spread
        gain_sway = sway - self._shares * (returns - logged)
        bias = self._missing * np.ptp(returns)
        error, gain_error = (
            np.sqrt(max(each @ each, unseen) + bias**2) for each in (sway, gain_sway)
        )
        return Reading(
            value, float(error), logged, self._log.start_variance(returns) ** 0.5, float(gain_error)
        )

    def plain(self) -> Reading:
        return self._reading(*self._mean(self._log.data.rewards))

    def doubly_robust(self, start_values: FloatArray, td_errors: FloatArray) -> Reading:
        """A Q-function's value of the starts, corrected by its reweighted errors."""
        correction, sway = self._mean(td_errors)
        value = float(self._shares @ start_values)
        return self._reading(value + correction, sway + self._shares * (start_values - value))

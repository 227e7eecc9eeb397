"""A policy's value from its episodes on the ensemble, and how far they stay within the log."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri, stdtrit

from lspi._utils.arrays import FloatArray
from lspi.offline.behaviour import Behaviour
from lspi.offline.box_behaviour import BoxBehaviour
from lspi.offline.coverage import Coverage, Exits
from lspi.offline.dynamics import MEMBERS, Ensemble
from lspi.offline.log import Log
from lspi.offline.readings import Outside, Reading
from lspi.policies.base import Policy

_FADED, _MOST_STEPS = 0.02, 2000
_STEPS_PER_MEMBER, _FEWEST_STARTS, _MOST_STARTS = 16_000, 64, 10_000
_RELATIVE_BIAS = 0.05
"""The share of a gain allowed for errors that all the members have in common."""
_T = float(stdtrit(MEMBERS - 1, 0.975))
_FEW_MEMBERS = (_T / ndtri(0.975)) ** 2
"""Inflates a variance among so few, so that a normal interval is as wide as Student's."""


class _Played(NamedTuple):
    returns: FloatArray
    """(starts, members)."""
    outside: Outside
    late: float


class Simulation:
    """Every policy, and the logger's clone, plays from the same starts under the same noise."""

    def __init__(
        self, log: Log, learned_from: Log, behaviour: Behaviour | BoxBehaviour, rng: Generator
    ) -> None:
        self._log, self._behaviour = log, behaviour
        self.model = Ensemble(learned_from, behaviour.columns, rng)
        self.coverage = Coverage(learned_from, behaviour, self.model.encoder, rng)
        self._steps = log.steps_until(_FADED, _MOST_STEPS)
        count = int(np.clip(_STEPS_PER_MEMBER // self._steps, _FEWEST_STARTS, _MOST_STARTS))
        places = (np.arange(count) + rng.random()) / count
        episodes = np.searchsorted(log.start_weights.cumsum()[:-1], places, "right")
        self._starts = log.data.observations[log.starts[episodes].repeat(MEMBERS)]
        self._episodes = np.unique(episodes, return_inverse=True)[1]
        self._seeds = rng.integers(2**63, size=2)

    @cached_property
    def _logger(self) -> _Played:
        return self._play(self._behaviour)

    def __call__(self, policy: Policy) -> Reading:
        logger = self._logger
        own = logger if policy is self._behaviour else self._play(policy)
        return Reading(
            float(own.returns.mean()),
            self._error(own.returns),
            float(logger.returns.mean()),
            self._error(logger.returns),
            self._error(own.returns - logger.returns),
            own.outside,
            own.late,
            _RELATIVE_BIAS * float(abs(own.returns.mean() - logger.returns.mean())),
        )

    def _error(self, returns: FloatArray) -> float:
        """From the members' differences, the choice of starts, and the simulation's noise."""
        count, distinct = len(returns), self._episodes.max() + 1
        by_member = returns.mean(axis=0)
        centred = returns - by_member
        by_start = np.bincount(self._episodes, centred.mean(axis=1)) / np.bincount(self._episodes)
        noise = np.sum((centred - by_start[self._episodes, None]) ** 2) / (
            returns.size - distinct - MEMBERS + 1
        )
        members = max(by_member.var(ddof=1) - noise / count, 0) * _FEW_MEMBERS
        return float(np.sqrt(members + max(by_start.var() / distinct, noise / returns.size)))

    def _play(self, policy: Policy) -> _Played:
        log, count = self._log, len(self._starts)
        rewards, alive = np.zeros((2, self._steps + 1, count))
        exits = Exits(self.coverage, count, log.points.shape[1])
        chance, acting = map(np.random.default_rng, self._seeds)
        for step in self.model.rollouts([policy], self._starts, self._steps, chance, acting):
            alive[step.age, step.paths] = step.alive
            alive[step.age + 1, step.paths] = step.surviving
            rewards[step.age, step.paths] = step.alive * step.rewards
            exits.follow(step)
        # What is still going carries on at its recent rate.
        recent = slice(self._steps * 3 // 4, self._steps)
        rate = rewards[recent].sum(axis=0) / np.maximum(alive[recent].sum(axis=0), 1e-300)
        rewards[-1] = alive[-1] * rate * log.steps_left(self._steps)
        discounts = log.gamma ** np.arange(len(rewards))[:, None]
        to_come = np.cumsum((discounts * rewards)[::-1], axis=0)[::-1]
        returns, paths = to_come[0].copy(), np.flatnonzero(exits.left)
        limit = min(log.possible_limit, self._steps)
        late = float(to_come[limit].mean()) if limit else 0.0
        if not len(paths):
            return _Played(returns.reshape(-1, MEMBERS), Outside(), late)
        ages = exits.ages[paths]
        shares, guessed = log.gamma**ages * alive[ages, paths], to_come[ages, paths]
        # The bounds answer for what lies outside, so the members' quarrels there are not counted.
        returns[paths] += shares * guessed.sum() / max(shares.sum(), 1e-300) - guessed
        outside = self._outside(exits, shares / count, guessed / count)
        return _Played(returns.reshape(-1, MEMBERS), outside, late)

    def _outside(self, exits: Exits, shares: FloatArray, guessed: FloatArray) -> Outside:
        ages, actions, points = (
            each[exits.left] for each in (exits.ages, exits.actions, exits.points)
        )
        (worst, best), drifted = self._log.allowed(ages), actions < 0
        # An untried action may be the best of all. A path that drifts off by tried ones is credited
        # with what the members' spread makes plausible, up to the best that was earned near there.
        best[drifted] = np.minimum(best[drifted], self.coverage.best_nearby(points[drifted]))
        room = shares * best - guessed
        members = np.flatnonzero(exits.left)[drifted] % MEMBERS
        reached, earned = (
            np.bincount(members, each[drifted], MEMBERS) for each in (shares, guessed)
        )
        hope = room[drifted].sum()
        if reached.all():
            hope = min(hope, _T * reached.sum() * np.std(earned / reached, ddof=1))
        down, up = max(guessed.sum() - shares @ worst, 0), max(room[~drifted].sum() + hope, 0)
        outside = Outside(float(shares.sum()), float(down), float(up))
        if way := int(np.bincount(actions + 1, shares).argmax()):
            return outside._replace(action=way - 1)
        if not drifted.any():
            return outside
        column = self.coverage.strangest_column(points[drifted])
        return outside._replace(column=column, place=float(np.median(points[drifted, column])))

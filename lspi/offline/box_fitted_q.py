"""Fitted Q evaluation for continuous actions."""

from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.data.dataset import Dataset
from lspi.features.actions import outer
from lspi.features.basis import as_points
from lspi.offline.box_behaviour import BoxBehaviour
from lspi.offline.box_q_learning import Terms, positions_in
from lspi.offline.columns import Encoder
from lspi.offline.fitted_q import FittedQ, Successors
from lspi.offline.log import Log
from lspi.policies.base import Policy

_ROWS = 1024


class BoxFittedQ(FittedQ):
    """Q is quadratic in the action's position within the logger's support.

    The quadratic's terms stand where discrete actions have their probabilities.
    """

    def __init__(self, log: Log, behaviour: BoxBehaviour, encoder: Encoder, rng: Generator) -> None:
        self._behaviour, self._terms = behaviour, Terms(np.full(log.schema.action_size, 2))
        self._own = self._terms_of(log.points, log.actions)
        super().__init__(log, behaviour, encoder, rng)

    def _terms_of(self, points: FloatArray, actions: FloatArray) -> FloatArray:
        low, _, high = self._behaviour.bounds(points)
        return self._terms(positions_in(low, high, actions).clip(-1, 1))

    @property
    def _count(self) -> int:
        return self._terms.size

    def probabilities(
        self, policy: Policy, observations: Array, masks: BoolArray | None, rng: Any
    ) -> FloatArray:
        return self._terms_of(
            as_points(observations), as_points(policy.choose(observations, None, rng))
        )

    def next_probabilities(self, policy: Policy, data: Dataset, rng: Generator) -> FloatArray:
        found = np.zeros((len(data), self._count))
        if (going := ~data.terminated).any():
            found[going] = self.probabilities(policy, data.next_observations[going], None, rng)
        return found

    def taken(self, values: FloatArray) -> FloatArray:
        return (self._own * values).sum(axis=1)

    def _gram(self) -> FloatArray:
        shared = np.eye(1, self._count)
        paid = self._log.data.rewards
        return self._ridge(shared.T @ shared) + self._sums(Successors(paid, self.now, self._own))[0]

    def _sums(self, successors: Successors) -> tuple[FloatArray, FloatArray]:
        size, (rewards, features, later) = self._count * self.now.shape[1], successors
        products, paid = np.zeros((size, size)), np.zeros(size)
        for first in range(0, len(rewards), _ROWS):
            rows = slice(first, first + _ROWS)
            weighted = outer(self._weighted(rows), self._own[rows])
            products += weighted.T @ outer(features[rows], later[rows])
            paid += rewards[rows] @ weighted
        return products, paid

"""Fitted Q evaluation, on the last layer of a network that has learned the logger's values."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.blocks import in_blocks
from lspi.data.dataset import Dataset
from lspi.offline.columns import Encoder
from lspi.offline.log import Log
from lspi.offline.readings import Reading
from lspi.policies.adapters import next_probabilities
from lspi.policies.base import Policy
from lspi.solvers.losses import MEAN, Head
from lspi.solvers.network import Network
from lspi.solvers.training import Split, train, training_steps

_EPOCHS, _MOST_WEIGHTS = 5, 320
_LONG_LOG = 100_000
_FADED, _MOST_STEPS = 1e-4, 5000
_SHARED_RIDGE, _ACTION_RIDGE = 0.01, 1.0
"""In rows: on what the actions' weights have in common, and on how they differ."""


class Successors(NamedTuple):
    """What follows each logged row, in the log itself or on a model."""

    rewards: FloatArray
    features: FloatArray
    discounted_probabilities: FloatArray
    """γ π(a | s′), and 0 after an ending."""


class QFit(NamedTuple):
    weights: FloatArray
    """(actions, features)."""
    starts: FloatArray
    """The value of each episode's start."""
    sway: FloatArray
    """How far each row's temporal-difference error moves the mean of those."""


def q_values(features: Array, weights: FloatArray) -> FloatArray:
    return in_blocks(lambda block: block @ weights.T, features)


class FittedQ:
    """Q is linear in the features, so each regression on r + γQ′ is one product of matrices.

    It is repeated to the horizon. Without one it converges to LSTDQ's solution, if at all.
    """

    def __init__(self, log: Log, behaviour: Policy, encoder: Encoder, rng: Generator) -> None:
        self._log, self._encoder, data = log, encoder, log.data
        inputs = encoder(log.points)
        gammas = (log.gamma, log.gamma**4, 0.0)
        returns = np.column_stack([log.returns_to_go(gamma) for gamma in gammas])
        targets = (returns - returns.mean(axis=0)) / (returns.std(axis=0) + 1e-300)
        untrained = Network.random(inputs.shape[1], [Head(MEAN)] * len(gammas), rng, 48)
        steps = training_steps(len(log), _EPOCHS)
        self._network = train(untrained, inputs, targets, Split.of(log.weights, rng), steps, rng)
        units = self._network.last_layer(inputs[:: len(log) // 20_000 + 1]).astype(np.float64)
        self._centre = units.mean(axis=0)
        sizes, axes = np.linalg.eigh((units - self._centre).T @ (units - self._centre) / len(units))
        # More weights than the rows can settle would fit their noise.
        most = max(min(_MOST_WEIGHTS, len(log) // 30) // self._count - 1, 0)
        kept = np.flatnonzero(sizes > 1e-7 * sizes[-1] + 1e-12)[::-1][:most]
        self._whitening = axes[:, kept] / np.sqrt(sizes[kept])

        self.now, self.later = self.features(log.points), self.features(log.next_points)
        self._inverse = np.linalg.inv(self._gram())
        probabilities = self.probabilities(behaviour, data.observations, data.action_masks, rng)
        self._logger = self.fit(
            probabilities, self.logged(self.next_probabilities(behaviour, data, rng))
        )

    @property
    def _count(self) -> int:
        """How many blocks of weights there are."""
        return self._log.schema.joint_count

    @cached_property
    def _by_action(self) -> list[tuple[int, IntArray]]:
        return [
            (action, part)
            for action in range(self._count)
            for own in [np.flatnonzero(self._log.actions == action)]
            for part in np.array_split(own, len(own) // _LONG_LOG + 1)
        ]

    def probabilities(
        self, policy: Policy, observations: Array, masks: BoolArray | None, rng: Any
    ) -> FloatArray:
        """What each block's value counts for, in the value of each state under the policy."""
        return policy.probabilities(observations, masks, rng)

    def next_probabilities(self, policy: Policy, data: Dataset, rng: Generator) -> FloatArray:
        return next_probabilities(policy, data, rng)

    def taken(self, values: FloatArray) -> FloatArray:
        """From each row's value of each block, to that of its logged action."""
        return values[np.arange(len(values)), self._log.actions]

    def _ridge(self, shared: FloatArray) -> FloatArray:
        """`shared` projects the blocks onto what all actions have in common."""
        ridge = _SHARED_RIDGE * shared + _ACTION_RIDGE * (np.eye(self._count) - shared)
        sizes = np.append(np.ones(self.now.shape[1] - 1), 1e-3)
        return np.kron(ridge * self._log.weights.mean(), np.diag(sizes))

    def _gram(self) -> FloatArray:
        width, gram = self.now.shape[1], self._ridge(np.full((self._count,) * 2, 1 / self._count))
        for action, own in self._by_action:
            block = slice(action * width, (action + 1) * width)
            gram[block, block] += self._weighted(own).T @ self.now[own]
        return gram

    def _sums(self, successors: Successors) -> tuple[FloatArray, FloatArray]:
        """γΦᵀΦ′ and Φᵀr."""
        width, (rewards, features, later) = self.now.shape[1], successors
        products = np.zeros((self._count, width, self._count, width))
        paid = np.zeros((self._count, width))
        for action, own in self._by_action:
            weighted, reached, shares = self._weighted(own), features[own], later[own]
            paid[action] += rewards[own] @ weighted
            for following in np.flatnonzero(shares.any(axis=0)):
                products[action, :, following] += (weighted.T * shares[:, following]) @ reached
        return products.reshape(paid.size, -1), paid.ravel()

    def _weighted(self, rows: IntArray | slice) -> FloatArray:
        return self.now[rows] * self._log.weights[rows, None]

    def features(self, points: Array) -> FloatArray:
        """For a long log they are kept in single precision. Their sums never are."""

        def whitened(block: Array) -> Array:
            units = self._network.last_layer(self._encoder(block))
            found = np.c_[(units - self._centre) @ self._whitening, np.ones(len(block))]
            return found.astype(np.float32) if len(points) > _LONG_LOG else found

        return in_blocks(whitened, points)

    def logged(self, next_probabilities: FloatArray) -> Successors:
        return Successors(self._log.data.rewards, self.later, self._log.gamma * next_probabilities)

    def fit(self, probabilities: FloatArray, successors: Successors) -> QFit | None:
        """From a policy's probabilities at each row. None if it diverges."""
        log, (rewards, features, later) = self._log, successors
        first, opening = probabilities[log.starts], self.now[log.starts]
        backup, paid = (self._inverse @ each for each in self._sums(successors))
        here = ((first.T * log.start_weights) @ opening).ravel()
        weights, visits = np.zeros((2, len(paid)))
        limit = 100 * np.abs(log.allowed()).max() + 1
        for _ in range(log.steps_until(_FADED, _MOST_STEPS)):
            previous, weights = weights, paid + backup @ weights
            visits, here = visits + here, here @ backup
            if not abs(weights).max() < limit:
                return None
        weights, previous, ratios = (
            w.reshape(self._count, -1) for w in (weights, previous, visits @ self._inverse)
        )
        errors = (
            rewards
            + (later * q_values(features, previous)).sum(axis=1)
            - self.taken(q_values(self.now, weights))
        )
        values = (first * (opening @ weights.T)).sum(axis=1)
        return QFit(weights, values, log.weights * self.taken(q_values(self.now, ratios)) * errors)

    def __call__(self, fit: QFit, bias: float) -> Reading | None:
        if (logger := self._logger) is None:
            return None
        log = self._log

        def error(starts: FloatArray, sway: FloatArray) -> float:
            return float(np.sqrt(log.start_variance(starts) + sway @ sway + bias**2))

        return Reading(
            float(log.start_weights @ fit.starts),
            error(fit.starts, fit.sway),
            float(log.start_weights @ logger.starts),
            error(logger.starts, logger.sway),
            error(fit.starts - logger.starts, fit.sway - logger.sway),
        )

"""Models of how the logger chose its actions."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import Space
from numpy.random import Generator
from scipy.special import softmax

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.rows import RowIndex
from lspi.data.schema import Schema
from lspi.features.basis import as_points
from lspi.features.indicators import as_float32
from lspi.offline.columns import Encoder, correlated, telling_columns
from lspi.offline.log import Log
from lspi.policies.base import Policy, draw
from lspi.solvers.losses import CLASSES, Head
from lspi.solvers.network import Network
from lspi.solvers.training import Split, train, training_steps
from lspi.storage.registry import saved_type

_EPOCHS, _HIDDEN, _RATE = 6, 32, 0.02
_MOST_EXPLORATION = 0.9
_AMPLE_HELD_OUT = 2000
_PRIOR_ROWS = np.geomspace(1e-3, 1e3, 19)


class Behaviour(Policy):
    """A clone of the logger, which draws its actions."""

    schema: Schema

    @property
    def action_space(self) -> Space[Any]:  # type: ignore[override]
        return self.schema.action_space

    @property
    def columns(self) -> IntArray:
        """The observation's columns that it looks at, if it tells them apart."""
        return np.empty(0, np.int64)

    @abstractmethod
    def unmasked(self, points: Array) -> FloatArray:
        """The probabilities if every action is legal."""

    def probabilities(
        self, observations: Any, masks: BoolArray | None, rng: Generator | None = None
    ) -> FloatArray:
        found = self.unmasked(as_points(observations))
        if masks is None:
            return found
        found = (found + 1e-300) * masks
        return found / np.maximum(found.sum(axis=1, keepdims=True), 1e-300)

    def choose(self, observations: Any, masks: BoolArray | None, rng: Generator) -> Any:
        return self.schema.actions_at(draw(self.probabilities(observations, masks), rng))


@saved_type
@dataclass(eq=False)
class CountedBehaviour(Behaviour):
    """Each state's shares of the actions, drawn toward the whole log's."""

    schema: Schema
    states: FloatArray
    table: FloatArray
    """A row for each state, and a last for any other."""

    def __post_init__(self) -> None:
        if self.table.shape != (len(self.states) + 1, self.schema.joint_count):
            raise ValueError("a behaviour's table does not fit its states and actions")
        self._index = RowIndex(as_float32(self.states))  # As a table tells states apart.

    @classmethod
    def of(cls, log: Log) -> Self:
        """How far to draw them is chosen by the likelihood of each row when it is left out."""
        firsts, states = RowIndex(log.points).groups()
        counts = np.zeros((len(firsts) + 1, log.schema.joint_count))
        np.add.at(counts, (states, log.actions), log.weights)
        totals, shares = counts.sum(axis=1, keepdims=True), counts.sum(axis=0) / counts.sum()
        state, action = np.nonzero(counts)
        seen = counts[state, action]
        own, rows = np.minimum(seen, 1), _PRIOR_ROWS[:, None]
        left_out = (seen - own + rows * shares[action]) / (totals[state, 0] - own + rows)
        prior = _PRIOR_ROWS[(np.log(left_out) @ seen).argmax()]
        return cls(log.schema, log.points[firsts], (counts + prior * shares) / (totals + prior))

    def unmasked(self, points: Array) -> FloatArray:
        return self.table[self._index.find(as_float32(points))]


@saved_type
@dataclass(eq=False)
class NetworkBehaviour(Behaviour):
    """A network's softmax, mixed with a share `exploration` of uniformly random actions."""

    schema: Schema
    encoder: Encoder
    network: Network
    exploration: float

    @property
    def columns(self) -> IntArray:
        return self.encoder.columns

    def unmasked(self, points: Array) -> FloatArray:
        own = softmax(self.network(self.encoder(points)).astype(np.float64), axis=1)
        return (1 - self.exploration) * own + self.exploration / own.shape[1]


def correlated_columns(encoder: Encoder, log: Log, taken: FloatArray) -> IntArray:
    """Those that go with a column of `taken`. A few held-out rows would miss what all rows show."""
    owners = encoder.owners[correlated(encoder(log.points), taken, log.weights)]
    return owners[owners >= 0]


def cloned_by_network(log: Log, rng: Generator) -> NetworkBehaviour:
    """The candidate under which held-out actions are likeliest.

    One ignores the observation. The others see only the columns that a first, rough network
    relied on. The last allows for random actions, without which a network blurs a sharp rule.
    """
    from scipy.optimize import minimize_scalar

    split, count = Split.of(log.weights, rng), log.schema.joint_count
    targets, held, masks = log.actions[:, None], split.held_out, log.data.action_masks
    steps = training_steps(len(log), _EPOCHS)

    def trained(used: BoolArray | None) -> NetworkBehaviour:
        encoder = Encoder.of(log.points, used)
        network = Network.random(len(encoder.owners), [Head(CLASSES, count)], rng, _HIDDEN)
        network.start_from_shares(targets)
        if len(encoder.columns):
            network = train(network, encoder(log.points), targets, split, steps, rng, _RATE)
        return NetworkBehaviour(log.schema, encoder, network, 0.0)

    def likelihood(model: Behaviour) -> Any:
        found = model.probabilities(log.points[held], None if masks is None else masks[held])
        return (
            np.log(found[np.arange(len(held)), log.actions[held]] + 1e-12) @ split.held_out_weights
        )

    used = np.zeros(log.points.shape[1], bool)
    constant, plain = trained(used), trained(None)
    used[
        telling_columns(
            plain.network, plain.encoder, plain.encoder(log.points[held]), targets[held], rng
        )
    ] = True
    if len(held) < _AMPLE_HELD_OUT:
        used[correlated_columns(plain.encoder, log, np.eye(count)[log.actions])] = True
    if not used.any():
        return constant
    if not used[plain.columns].all():
        plain = trained(used)
    # How often the least likely action is taken shows how often the logger explores.
    oddest = np.average(
        plain.unmasked(log.points).argmin(axis=1) == log.actions, weights=log.weights
    )
    heads = [Head(CLASSES, count, min(oddest * count, _MOST_EXPLORATION))]
    sharp = Network(plain.network.sizes, heads, plain.network.parameters.copy())
    sharp = train(sharp, plain.encoder(log.points), targets, split, 2 * steps, rng, _RATE)
    taken = NetworkBehaviour(log.schema, plain.encoder, sharp, 0.0).unmasked(log.points)[
        np.arange(len(log)), log.actions
    ]
    exploration = minimize_scalar(
        lambda share: -np.log((1 - share) * taken + share / count) @ log.weights,
        bounds=(0, _MOST_EXPLORATION), method="bounded",
    ).x  # fmt: skip
    return max(
        [constant, plain, NetworkBehaviour(log.schema, plain.encoder, sharp, exploration)],
        key=likelihood,
    )

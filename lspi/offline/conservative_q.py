"""A small Q-network that learns from a log, or from short rollouts of its learned model.

It bootstraps only from actions that the logger might have taken. Two terms steady it further. The
conservative penalty (Kumar and others, 2020) lowers the actions that the log did not take. The gap
term (Bellemare and others, 2016) lowers each action by a share of how far it trails the best. That
leaves the best action as it is, and lifts its lead above the network's errors.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.data.schema import Schema
from lspi.features.basis import as_points
from lspi.offline.behaviour import Behaviour
from lspi.offline.columns import Encoder
from lspi.offline.dynamics import Ensemble
from lspi.offline.log import Log
from lspi.policies.fitted import FittedPolicy
from lspi.policies.q_policy import QPolicy
from lspi.policies.selectors import Greedy
from lspi.policies.supported import SupportedPolicy, supported_actions
from lspi.solvers.losses import Q_VALUES, Head
from lspi.solvers.network import Network
from lspi.solvers.products import best_columns
from lspi.solvers.training import BATCH, Trainer
from lspi.storage.registry import saved_type
from lspi.values.q_functions import QFunction
from lspi.values.region import Neighbourhood

_ROUNDS, _STEPS_A_ROUND, _RATE = 200, 40, 2e-3
_ROWS = _STEPS_A_ROUND * BATCH
_ROLLOUT_STEPS, _ROLLOUT_EXPLORATION = 10, 0.5
_ROUNDS_A_ROLLOUT = 4


@saved_type
@dataclass(eq=False)
class NetworkQ(QFunction):
    """The network overstates each action's distance from the best, and `gap` undoes that."""

    schema: Schema
    encoder: Encoder
    network: Network
    origin: float
    scale: float
    gap: float

    def __post_init__(self) -> None:
        if self.network.sizes[-1] != self.schema.joint_count:
            raise ValueError("the network needs an output for each action")

    def ranked(self, observations: Array) -> tuple[FloatArray, None]:
        outputs = self.network(self.encoder(as_points(observations))).astype(np.float64)
        outputs += self.gap * (outputs.max(axis=1, keepdims=True) - outputs)
        return self.origin + self.scale * outputs, None


@saved_type
@dataclass(eq=False)
class MeanQ(QFunction):
    """The mean of several networks' values, in which their errors partly cancel."""

    members: list[NetworkQ]

    def __post_init__(self) -> None:
        self.schema = self.members[0].schema

    def ranked(self, observations: Array) -> tuple[FloatArray, None]:
        return np.mean([member(observations) for member in self.members], axis=0), None


class Settings(NamedTuple):
    penalty: float
    gap: float
    """The gap term's share."""
    on_model: bool = False
    """Whether it learns from rollouts."""
    is_fenced: bool = False
    """Whether one that leaves the log ends there, with the worst return that any row went on to."""


class _Rows(NamedTuple):
    inputs: Array
    actions: IntArray
    rewards: FloatArray
    discounts: FloatArray
    next_inputs: Array
    next_allowed: BoolArray

    def taken(self, rows: IntArray) -> "_Rows":
        return _Rows._make(each[rows] for each in self)


class QLearner:
    """What all the networks on one log share."""

    def __init__(self, log: Log, behaviour: Behaviour, model: Ensemble) -> None:
        self._log, self._behaviour, self._model, data = log, behaviour, model, log.data
        encoder, discounts = model.encoder, data.discounts(min(log.gamma, 1 - 1 / log.horizon))
        self._logged = _Rows(
            encoder(log.points), log.actions, data.rewards, discounts, encoder(log.next_points),
            supported_actions(behaviour, data.next_observations, data.next_action_masks),
        )  # fmt: skip
        # Values are learned as distances from the typical return, in units of that walk's spread.
        stopping = max(1 - np.average(discounts, weights=log.weights), 1 / len(log))
        self._gamma = float(discounts.max())
        self._origin = float(np.average(data.rewards, weights=log.weights) / stopping)
        squares = (data.rewards - self._origin * (1 - discounts)) ** 2
        spread = np.sqrt(np.average(squares, weights=log.weights) / stopping)
        self._scale = float(max(spread, 1e-6 * abs(self._origin))) or 1.0
        self._fence = Neighbourhood.of(data.observations, encoder.columns, margin=0)
        self._worst = float(log.returns_to_go(self._gamma).min())

    def _simulated(self, network: Network, is_fenced: bool, rng: Generator) -> _Rows:
        """Rollouts from logged states, by the network's own actions and by random ones."""
        model, seen, parts = self._model, self._log.data.observations, []
        paths = np.arange(2 * _ROWS // _ROLLOUT_STEPS)
        states = seen[self._log.drawn_rows(len(paths), rng)]
        inputs, allowed = self._seen(states)
        for _ in range(_ROLLOUT_STEPS):
            exploring = rng.random((len(paths), 1)) < _ROLLOUT_EXPLORATION
            actions = best_columns(
                np.where(exploring, rng.random(allowed.shape), network(inputs)), allowed
            )
            noise = rng.random((len(paths), model.noise_size))
            states, rewards, ending, _ = model.step(states, actions, noise, paths)
            if is_fenced:
                left = (1 - ending) * ~self._fence.contains(states)
                rewards, ending = rewards + self._gamma * left * self._worst, ending + left
            after = self._seen(states)
            parts.append(_Rows(inputs, actions, rewards, self._gamma * (1 - ending), *after))
            inputs, allowed = (each.copy() for each in after)
            if len(ended := np.flatnonzero(rng.random(len(paths)) < ending)):
                states[ended] = seen[self._log.drawn_rows(len(ended), rng)]
                inputs[ended], allowed[ended] = self._seen(states[ended])
        return _Rows(*map(np.concatenate, zip(*parts, strict=True)))

    def _seen(self, states: Array) -> tuple[Array, BoolArray]:
        allowed = supported_actions(self._behaviour, states, self._model.masks_at(states))
        return self._model.encoder(as_points(states)), allowed

    def learn(self, settings: Settings, rng: Generator) -> NetworkQ:
        penalty, gap, on_model, is_fenced = settings
        schema, encoder = self._log.schema, self._model.encoder
        heads = [Head(Q_VALUES, schema.joint_count, penalty)]
        trainer = Trainer(target := Network.random(len(encoder.owners), heads, rng))
        order = np.arange(_ROWS)
        for number in range(_ROUNDS):
            if on_model and number % _ROUNDS_A_ROLLOUT == 0:
                simulated = self._simulated(target, is_fenced, rng)
            if on_model:
                rows = simulated.taken(rng.permutation(len(simulated.actions))[:_ROWS])
            else:
                rows = self._logged.taken(self._log.drawn_rows(_ROWS, rng))
            now, later = target(rows.inputs), target(rows.next_inputs)
            rewards = (rows.rewards - self._origin * (1 - rows.discounts)) / self._scale
            values = rewards + rows.discounts * later[order, best_columns(later, rows.next_allowed)]
            values += gap * (now[order, rows.actions] - now[order, best_columns(now, None)])
            targets, rate = (
                np.column_stack([rows.actions, values]),
                _RATE * min(1, 2 - 2 * number / _ROUNDS),
            )
            target = trainer.descend(rows.inputs, targets, order.reshape(-1, BATCH), rate)
        return NetworkQ(schema, encoder, target, self._origin, self._scale, gap)

    def policy(self, q: QFunction) -> FittedPolicy:
        return SupportedPolicy(QPolicy(q, Greedy(q.schema)), self._behaviour)

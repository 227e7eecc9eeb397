"""Policy iteration with two small networks, for continuous actions, on a log or on its model.

One network holds V(s). The other holds the advantage A(s, a), as the weights of a polynomial in the
action's position within the logger's support. So one pass values every action, and neighbouring
actions share what they show. A is fitted to r + γV(s′) − V(s), on a scale of its own: one step's
choice of an amount is worth too little beside V for a single network to resolve it. V is fitted to
λ-returns, in which each action's advantage is exchanged for that of the policy's own action
(Harutyunyan and others, 2016).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.polynomial.legendre import legvander
from numpy.random import Generator

from lspi._utils.arrays import Array, FloatArray, IntArray, integers
from lspi.data.schema import Schema
from lspi.offline.box_behaviour import BoxBehaviour
from lspi.offline.columns import Encoder
from lspi.offline.dynamics import Ensemble
from lspi.offline.log import Log
from lspi.policies.box import BoxPolicy, Rounding
from lspi.solvers.boxes import best_on_grid
from lspi.solvers.losses import MEAN, WEIGHTS, Head
from lspi.solvers.network import Network
from lspi.solvers.training import BATCH, Trainer
from lspi.storage.registry import saved_type
from lspi.values.box_q import Along, BoxQ

_ROUNDS, _FIRST_ROUNDS, _STEPS_A_ROUND, _RATE = 80, 15, 40, 3e-3
_ROWS = _STEPS_A_ROUND * BATCH
_STRETCH = 20
_NOISE, _ANYWHERE = 0.3, 0.3
"""On the model: the noise on the policy's positions, and the share of uniformly random ones."""
_LONE_DEGREE, _DEGREE = 4, 2
"""Of each column's polynomial: if it is the only one, and otherwise."""
_HIDDEN = 64
GRID = np.linspace(-1, 1, 65, dtype=np.float32)


class Settings(NamedTuple):
    pull: float
    """Toward the logger's median action, as a share of the advantages' usual size."""
    trace: float
    """λ."""
    on_model: bool = False


def _curves(positions: Array, degree: int) -> Array:
    """Legendre's polynomials from the first on, the higher ones smaller so that they learn last."""
    return legvander(positions, degree)[..., 1:] / np.arange(1, degree + 1) ** 0.5


class Terms:
    """1, a polynomial in each position, and the product of each two positions."""

    def __init__(self, degrees: IntArray) -> None:
        self.degrees, self._pairs = degrees, np.tril_indices(len(degrees), -1)
        self.size = 1 + int(degrees.sum()) + len(self._pairs[0])
        self.table = np.ascontiguousarray(_curves(GRID, degrees.max()).T, np.float32)
        self.sweeps = min(len(degrees), 3)

    def __call__(self, positions: FloatArray) -> Array:
        curves = [_curves(positions[..., i], degree) for i, degree in enumerate(self.degrees)]
        products = positions[..., self._pairs[0]] * positions[..., self._pairs[1]]
        return np.concatenate([np.ones((*positions.shape[:-1], 1)), *curves, products], axis=-1)

    def best(self, weights: Array, medians: FloatArray, pull: float) -> FloatArray:
        return best_on_grid(weights, self.degrees, self.table, GRID, medians, pull, self.sweeps)


def positions_in(low: FloatArray, high: FloatArray, actions: FloatArray) -> FloatArray:
    """From −1 at `low` to 1 at `high`, and 0 where the two are one."""
    return (2 * actions - low - high) / (high - low + 1e-300) * (high > low)


@saved_type
@dataclass(eq=False)
class BoxNetworkQ(BoxQ):
    """origin + scale · values(s) + advantage_scale · advantages(s)ᵀ terms(position)."""

    schema: Schema
    encoder: Encoder
    values: Network
    advantages: Network
    logger: BoxBehaviour
    degrees: IntArray
    origin: float
    scale: float
    advantage_scale: float

    def __post_init__(self) -> None:
        self.degrees = integers("degrees", self.degrees)
        if self.degrees.shape != (self.schema.action_size,) or self.degrees.min() < 1:
            raise ValueError("the network needs a degree for each action column")
        self.terms = Terms(self.degrees)
        if self.advantages.sizes[-1] != self.terms.size:
            raise ValueError("the network needs an output for each term of its polynomial")

    def along(self, points: FloatArray) -> Along:
        """An action outside the logger's support has the value of the nearest one within."""
        inputs, (low, _, high) = self.encoder(points), self.logger.bounds(points)
        values = self.origin + self.scale * self.values(inputs).astype(np.float64)
        weights = self.advantage_scale * self.advantages(inputs)[:, :, None]

        def along(actions: FloatArray) -> FloatArray:
            positions = positions_in(low[:, None], high[:, None], actions).clip(-1, 1)
            return values + (self.terms(positions) @ weights)[:, :, 0]

        return along


@saved_type
@dataclass(eq=False)
class BoxNetworkPolicy(BoxPolicy):
    """Takes the best position on a grid, less `pull` times its squared distance from the median."""

    q: BoxNetworkQ
    pull: float

    def __post_init__(self) -> None:
        self.schema, self.seed, self.pull = self.q.schema, None, float(self.pull)

    def amounts(self, points: FloatArray, rng: Generator | None) -> FloatArray:
        q = self.q
        low, median, high = q.logger.bounds(points)
        medians = positions_in(low, high, median)
        best = q.terms.best(q.advantages(q.encoder(points)), medians, self.pull)
        return low + (high - low) * (best + 1) / 2


class _Rows(NamedTuple):
    """Stretches of consecutive steps: the first of each, then the second of each, and so on."""

    inputs: Array
    medians: FloatArray
    terms: Array
    rewards: FloatArray
    discounts: FloatArray
    next_inputs: Array
    continues: FloatArray
    """Whether the stretch's next step follows from this one."""


class BoxQLearner:
    """What all the networks on one log share."""

    def __init__(self, log: Log, behaviour: BoxBehaviour, model: Ensemble) -> None:
        self._log, self._behaviour, self._model, data = log, behaviour, model, log.data
        self._rounding, size = Rounding(log.schema), log.schema.action_size
        degrees = np.full(size, _LONE_DEGREE if size == 1 else _DEGREE)
        for column, levels in self._rounding.levels.items():
            degrees[column] = np.clip(len(levels) - 1, 1, degrees[column])
        self._terms, self._gamma = Terms(degrees), min(log.gamma, 1 - 1 / log.horizon)
        inputs, medians, low, high = self._seen(log.points)
        terms = self._terms(positions_in(low, high, log.actions).clip(-1, 1)).astype(np.float32)
        self._logged = _Rows(
            inputs, medians, terms, data.rewards, data.discounts(self._gamma),
            model.encoder(log.next_points), 1.0 * ~log.breaks,
        )  # fmt: skip
        self._returns = log.returns_to_go(self._gamma)
        self._origin = float(self._returns.mean())
        self._scale = (
            float(max(self._returns.std(), data.rewards.std(), 1e-6 * abs(self._origin))) or 1.0
        )

    def _seen(self, points: FloatArray) -> list[Array]:
        """The network's inputs, the median's position, and the support's ends."""
        low, median, high = self._behaviour.bounds(points)
        return [self._model.encoder(points), positions_in(low, high, median), low, high]

    def _recorded(self, rng: Generator) -> _Rows:
        rows = self._log.drawn_rows(_ROWS // _STRETCH, rng) + np.arange(_STRETCH)[:, None]
        return _Rows._make(each.take(rows.ravel(), axis=0, mode="wrap") for each in self._logged)

    def _simulated(self, network: Network, pull: float, rng: Generator) -> _Rows:
        """Rollouts from logged states, by the policy's actions with noise, and by random ones."""
        model, logged, parts = self._model, self._log.points, []
        paths = np.arange(_ROWS // _STRETCH)
        states = logged[self._log.drawn_rows(len(paths), rng)]
        for _ in range(_STRETCH):
            inputs, medians, low, high = self._seen(states)
            best = self._terms.best(network(inputs), medians, pull)
            anywhere = rng.random((len(paths), 1)) < _ANYWHERE
            near = (best + _NOISE * rng.normal(size=best.shape)).clip(-1, 1)
            positions = np.where(anywhere, rng.uniform(-1, 1, best.shape), near)
            actions = self._rounding(low + (high - low) * (positions + 1) / 2).reshape(best.shape)
            noise = rng.random((len(paths), model.noise_size))
            states, rewards, ending, _ = model.step(states, actions, noise, paths)
            ended, discounts = rng.random(len(paths)) < ending, self._gamma * (1 - ending)
            parts.append(
                _Rows(inputs, medians, positions, rewards, discounts, model.encoder(states), ~ended)
            )
            states[ended] = logged[self._log.drawn_rows(ended.sum(), rng)]
        rows = _Rows(*map(np.concatenate, zip(*parts, strict=True)))
        return rows._replace(terms=self._terms(rows.terms).astype(np.float32))

    def learn(self, settings: Settings, rng: Generator) -> BoxNetworkPolicy:
        pull, trace, on_model = settings
        encoder, terms, logged = self._model.encoder, self._terms, self._logged
        value_trainer, advantage_trainer = (
            Trainer(Network.random(len(encoder.owners), [head], rng, _HIDDEN))
            for head in (Head(MEAN), Head(WEIGHTS, terms.size))
        )
        first = self._log.drawn_rows(_FIRST_ROUNDS * _ROWS, rng).reshape(-1, BATCH)
        returns = (self._returns[:, None] - self._origin) / self._scale
        values, advantages = (
            value_trainer.descend(logged.inputs, returns, first, _RATE),
            advantage_trainer.network,
        )
        spread, size = 0.0, 0.0
        for number in range(_ROUNDS):
            rows = (
                self._simulated(advantages, pull * size, rng) if on_model else self._recorded(rng)
            )
            now, later = (values(each)[:, 0] for each in (rows.inputs, rows.next_inputs))
            rewards = (rows.rewards - self._origin * (1 - rows.discounts)) / self._scale
            errors = rewards + rows.discounts * later - now
            spread = 0.9 * spread + 0.1 * errors.std() if spread else errors.std() + 1e-9
            rate, batches = (
                _RATE * min(1, 2 - 2 * number / _ROUNDS),
                rng.permutation(_ROWS).reshape(-1, BATCH),
            )
            if not on_model:
                weights = advantages(rows.inputs)
            advantages = advantage_trainer.descend(
                rows.inputs, np.c_[errors / spread, rows.terms], batches, rate
            )
            if on_model:
                weights = advantages(rows.inputs)
            size = float(np.sqrt(np.mean(weights[:, 1:] ** 2, axis=0).sum())) + 1e-3
            best = terms.best(weights, rows.medians, pull * size)
            gains = np.einsum("nk,nk->n", terms(best) - rows.terms, weights)
            gains -= pull * size * ((best - rows.medians) ** 2).sum(axis=1)
            errors = (errors + spread * gains).reshape(_STRETCH, -1)
            carried = (trace * rows.discounts * rows.continues).reshape(_STRETCH, -1)
            for step in reversed(range(_STRETCH - 1)):
                errors[step] += carried[step] * errors[step + 1]
            values = value_trainer.descend(
                rows.inputs, (now + errors.ravel())[:, None], batches, rate
            )
        q = BoxNetworkQ(
            self._log.schema, encoder, values, advantages, self._behaviour, terms.degrees,
            self._origin, self._scale, self._scale * spread,
        )  # fmt: skip
        return BoxNetworkPolicy(q, pull * size)

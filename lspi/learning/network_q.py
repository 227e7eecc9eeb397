"""Fitted Q-iteration for games and teams, on a network whose last layer is the linear Q.

A cell of Q is a sum of outputs: one for the state, one for each agent's action, and one for the
joint action. What is common to many joint actions is then learned from all their samples.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse

from lspi._utils.arrays import Array, FloatArray, IntArray
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.features.basis import Basis
from lspi.features.factored import Factor, Factored
from lspi.features.learned import Inputs, NetworkBasis
from lspi.policies.q_policy import LinearQPolicy, linear_policy
from lspi.policies.selectors import Selector
from lspi.policies.team_selectors import TeamGreedy, TeamMinimax
from lspi.policies.turns import Alternating
from lspi.solvers.elimination import cells_of
from lspi.solvers.losses import MEAN, Q_VALUES, Head
from lspi.solvers.network import Network
from lspi.solvers.summed_network import SumTrainer
from lspi.solvers.training import BATCH
from lspi.values.factored import FactoredLayout
from lspi.values.layouts import chosen_values
from lspi.values.support import Support, Tally

_RATE, _DECAY, _ROUNDS = 0.004, 0.1, 60
_FEWEST_STEPS, _MOST_STEPS, _SHORT_EFFORT = 3000, 30_000, 0.15
_SATURATED = 0.05
SHORTEST_GAMMA = 0.7
"""No horizon is cut below this."""
_MOST_WORK = 6e10
"""Multiplications in the forward passes of one fit."""
_ROUND_CELLS, _TEAM_GAMES_A_ROUND = 10_000_000, 4000


class Design(NamedTuple):
    """What the network sees, and which agents each of its views has tables for."""

    name: str
    views: IntArray
    scopes: list[list[tuple[int, ...]]]


class _Wiring(NamedTuple):
    """`sums` is (outputs of all views, cells). `outputs` is how many one view has."""

    sums: Any
    outputs: int


def _wired(design: Design, sizes: Sequence[int]) -> _Wiring:
    """The nth table of each view has the same outputs, so alike agents learn from each other."""
    places: dict[Any, int] = {}
    entries, count = [], 0
    for view, scopes in enumerate(design.scopes):
        agents = list(dict.fromkeys(agent for scope in scopes for agent in scope))
        done: set[tuple[int, ...]] = set()
        for scope in scopes:
            cells = count + np.arange(math.prod(sizes[agent] for agent in scope))
            count += len(cells)
            for part in dict.fromkeys([(), *((agent,) for agent in scope), scope]):
                if part not in done:
                    done.add(part)
                    key = tuple((agents.index(agent), sizes[agent]) for agent in part)
                    own = cells_of(scope, part, sizes).tolist()
                    outputs = [places.setdefault((key, cell), len(places)) for cell in own]
                    entries.append(np.stack([np.full(len(cells), view), outputs, cells]))
    views, outputs, cells = np.hstack(entries)
    shape = len(design.views) * len(places), count
    sums = sparse.csc_array((np.ones(len(cells)), (views * len(places) + outputs, cells)), shape)
    return _Wiring(sums, len(places))


def _spread_of_returns(data: Dataset, gamma: float) -> float:
    """Roughly, as if the rewards over an episode's length were independent."""
    steps = min(len(data) / data.n_episodes, 1 / max(1 - gamma**2, 1e-9))
    return float(data.rewards.std() * math.sqrt(steps)) or float(abs(data.rewards).max()) or 1.0


class NetworkLearner:
    """`data` and `schema` are as `selector` takes them: for turns, as `by_mover` makes them.

    The network then gives the mover's own value, so that both sides can learn from each other.
    """

    def __init__(
        self, data: Dataset, schema: Schema, selector: type[Selector], design: Design,
        rng: Generator, seed: int | None = None,
    ) -> None:  # fmt: skip
        self._data, self._schema, self._design, self._rng = data, schema, design, rng
        self._kind, self._seed, sizes = selector, seed, schema.action_counts.tolist()
        if movers := selector is Alternating and schema.metadata["movers"]:
            sizes = [movers, sizes[0] // movers]
        self._inputs, self._wiring = (
            Inputs.of(data.observations, design.views),
            _wired(design, sizes),
        )
        self._signs = schema.metadata["signs"] if movers else np.ones(self._wiring.sums.shape[1])
        self._network = Network.random(
            self._inputs.size, [Head(Q_VALUES, self._wiring.outputs)], rng
        )
        self._trainer, self._centre, self._scale = SumTrainer(self._network, _DECAY), 0.0, 1.0
        self._selector = self._policy().selector
        if isinstance(layout := self._selector.layout, FactoredLayout):
            self._cells = layout.cells_of(data.actions - schema.first_actions)
        else:
            self._cells = schema.action_indices(data.actions)[:, None]
        self._weights = np.ones(len(data)) if data.weights is None else data.weights
        counts = np.bincount(self._cells[self._weights > 0].ravel(), minlength=len(self._signs))
        self._tried, views = counts > 0, len(design.views)
        self._batch = max(BATCH // views, 32) if views > 2 else BATCH
        widest = max(views * self._network.sizes[[0, 3]].max(), len(self._signs))
        self._most_rows = max(_ROUND_CELLS // widest, BATCH)
        wanted = np.clip(80 * math.sqrt(len(data)), _FEWEST_STEPS, _MOST_STEPS)
        self._steps = min(
            wanted, _MOST_WORK / (self._batch * views * len(self._network.parameters))
        )

    def _values(self, network: Network, inputs: Array) -> FloatArray:
        """(rows, cells), in the network's own units."""
        outputs = network(inputs).reshape(-1, self._wiring.sums.shape[0])
        return np.ascontiguousarray(outputs @ self._wiring.sums) * self._signs

    def _next_values(self, rows: IntArray, earlier: Network) -> FloatArray:
        """One network chooses and another values, so that errors are not sought out."""
        data, inputs = self._data, self._inputs(self._data.next_observations[rows])
        masks = None if data.next_action_masks is None else data.next_action_masks[rows]
        ranks = None if self._tried.all() else np.tile(self._tried, (len(rows), 1))
        choice = self._selector.backup(self._values(self._network, inputs), ranks, masks)
        return self._centre + self._scale * chosen_values(self._values(earlier, inputs), choice)

    def _draw(self, pool: IntArray, steps: int) -> IntArray:
        count = min(steps * self._batch, self._most_rows)
        return pool if len(pool) <= count else pool[self._rng.integers(len(pool), size=count)]

    def _train(self, rows: IntArray, targets: FloatArray, steps: int, rate: float) -> None:
        running, cells = np.cumsum(self._weights[rows]), self._cells[rows]
        places = self._rng.random((steps, self._batch)) * running[-1]
        self._network = self._trainer.descend(
            self._inputs(self._data.observations[rows]),
            self._wiring.sums[:, cells.ravel()].indices.reshape(len(rows), -1),
            (targets - self._centre) / self._scale * self._signs[cells[:, 0]],
            np.searchsorted(running[:-1], places, "right"),
            rate,
        )

    def held_out_errors(self, targets: FloatArray, held_out: IntArray) -> FloatArray:
        """The squared errors in those rows, after a short regression on the others."""
        pool, rates = (
            np.setdiff1d(np.arange(len(targets)), held_out),
            _RATE * np.arange(5, 0, -1) / 5,
        )
        self._centre, self._scale = targets.mean(), targets.std() or 1.0
        steps = math.ceil(_SHORT_EFFORT * self._steps / len(rates))
        for rate in rates:
            self._train(rows := self._draw(pool, steps), targets[rows], steps, rate)
        values = self._values(self._network, self._inputs(self._data.observations[held_out]))
        taken = np.take_along_axis(values, self._cells[held_out], axis=1).sum(axis=1)
        return (self._centre + self._scale * taken - targets[held_out]) ** 2

    def iterate(self, gamma: float, advance: Callable[[int], Any]) -> tuple[LinearQPolicy, float]:
        """The policy, and the γ that it ended with.

        A team's errors all push its values up. Where they reach the most that is possible, no
        action looks better than another, so the horizon is then cut.
        """
        data, tally, earlier = self._data, Tally.of(self._data, self._schema), self._network
        self._centre = 0.0 if self._kind is Alternating else tally.returns(gamma).typical
        self._scale, steps = _spread_of_returns(data, gamma), math.ceil(self._steps / _ROUNDS)
        if self._kind is TeamMinimax:
            self._most_rows = min(self._most_rows, _TEAM_GAMES_A_ROUND)
        for rate in np.linspace(_RATE, _RATE / 20, _ROUNDS):
            rows, (low, high) = self._draw(np.arange(len(data)), steps), tally.value_range(gamma)
            targets, going = data.rewards[rows].copy(), ~data.terminated[rows]
            if going.any():
                later = self._next_values(rows[going], earlier)
                targets[going] += gamma * later.clip(low, high)
                is_saturated = np.mean(later > high - 0.05 * (high - low)) > _SATURATED
                if self._kind is TeamGreedy and is_saturated and gamma > SHORTEST_GAMMA:
                    gamma = max(1 - 1.3 * max(1 - gamma, 0.003), SHORTEST_GAMMA)
            earlier = self._network
            self._train(rows, targets, steps, rate)
            advance(1)
        policy = self._policy()
        touched = None if self._tried.all() else self._tried.repeat(self._network.sizes[2] + 1)
        policy.q.support = Support.of(tally, gamma, self._kind.is_cautious, touched)
        return policy, gamma

    def _policy(self) -> LinearQPolicy:
        network, wiring, schema = self._network, self._wiring, self._schema
        width = int(network.sizes[2]) + 1
        trunk, last = np.split(network.parameters, [-width * wiring.outputs])
        body = Network(np.append(network.sizes[:3], 1), [Head(MEAN)], np.append(trunk, [0] * width))
        bases = [NetworkBasis(self._inputs, body, view) for view in range(len(self._design.views))]
        weights = (np.tile(last.reshape(width, -1), len(bases)) @ wiring.sums).T
        weights = self._scale * self._signs[:, None] * weights
        basis: Basis = bases[0]
        tables = [
            (own, scope)
            for own, each in zip(bases, self._design.scopes, strict=True)
            for scope in each
        ]
        if self._kind.is_factored:
            names = schema.roles.agents
            basis = Factored([Factor([names[a] for a in scope], own) for own, scope in tables])
        weights[:, -1] += self._centre / len(tables)
        seen = self._data.observations
        return linear_policy(basis, schema, seen, weights.ravel(), self._kind, self._seed)

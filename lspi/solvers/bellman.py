"""Finite MDPs and zero-sum games as arrays, and their Bellman operators."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, Matrix
from lspi._utils.compiled import inlined, kernel
from lspi._utils.threads import workers
from lspi.solvers.matrix_games import GameSolutions, solve_checked, solve_restricted

_CHUNK_STATES = 8192


@inlined
def _expected(
    starts: Array, targets: Array, probabilities: FloatArray, values: FloatArray, row: Any
) -> float:
    total = 0.0
    for entry in range(np.uint64(starts[row]), np.uint64(starts[row + np.uint64(1)])):
        total += probabilities[entry] * values[np.uint64(targets[entry])]
    return total


@kernel
def _look_ahead(
    starts: Array, targets: Array, probabilities: FloatArray, rewards: FloatArray, gamma: float,
    values: FloatArray, states: IntArray,
) -> FloatArray:  # fmt: skip
    q = np.empty((len(states), rewards.shape[1]))
    for i in range(len(states)):
        state = np.uint64(states[i])
        for action in range(rewards.shape[1]):
            row = np.uint64(states[i] * rewards.shape[1] + action)
            q[i, action] = rewards[state, action] + gamma * _expected(
                starts, targets, probabilities, values, row
            )
    return q


@kernel
def _greedy(
    starts: Array, targets: Array, probabilities: FloatArray, rewards: FloatArray, gamma: float,
    values: FloatArray, legal: BoolArray | None, best: FloatArray, actions: IntArray,
) -> None:  # fmt: skip
    for state in range(len(values)):
        top, choice = -np.inf, 0
        for action in range(rewards.shape[1]):
            row = np.uint64(state * rewards.shape[1] + action)
            q = rewards[state, action] + gamma * _expected(
                starts, targets, probabilities, values, row
            )
            if legal is not None:
                q = q if legal[state, action] else -np.inf
            choice, top = action if q > top else choice, max(q, top)
        best[state], actions[state] = top, choice


@kernel
def _follow(
    starts: Array, targets: Array, probabilities: FloatArray, rewards: FloatArray, gamma: float,
    values: FloatArray, actions: IntArray, sweeps: int,
) -> FloatArray:  # fmt: skip
    # The policy's rows are copied together first, so that each sweep reads them in order.
    rows = np.arange(len(values)) * rewards.shape[1] + actions
    own_starts = np.zeros(len(values) + 1, starts.dtype)
    for state in range(len(values)):
        own_starts[state + 1] = own_starts[state] + starts[rows[state] + 1] - starts[rows[state]]
    own_targets, discounted = np.empty(own_starts[-1], targets.dtype), np.empty(own_starts[-1])
    own_rewards = rewards.ravel()[rows]
    for state in range(len(values)):
        shift = starts[rows[state]] - own_starts[state]
        for entry in range(own_starts[state], own_starts[state + 1]):
            own_targets[entry] = targets[entry + shift]
            discounted[entry] = gamma * probabilities[entry + shift]
    values, spare = values.copy(), np.empty_like(values)
    for _ in range(sweeps):
        for state in range(len(values)):
            spare[state] = own_rewards[state] + _expected(
                own_starts, own_targets, discounted, values, np.uint64(state)
            )
        values, spare = spare, values
    return values


@kernel
def _reach(starts: Array, targets: Array, actions: int) -> int:
    reach = 0
    for state in range((len(starts) - 1) // actions):
        for entry in range(starts[state * actions], starts[(state + 1) * actions]):
            reach = max(reach, abs(targets[entry] - state))
    return reach


@kernel
def _bands(
    starts: Array, targets: Array, probabilities: FloatArray, rewards: FloatArray, gamma: float,
    actions: IntArray, reach: int,
) -> FloatArray:  # fmt: skip
    bands = np.zeros((2 * reach + 1, len(actions)))
    bands[reach] = 1.0
    for state in range(len(actions)):
        row = state * rewards.shape[1] + actions[state]
        for entry in range(starts[row], starts[row + 1]):
            bands[reach + state - targets[entry], targets[entry]] -= gamma * probabilities[entry]
    return bands


class Backup(NamedTuple):
    values: FloatArray
    policy: Any
    """An MDP's greedy actions, or a game's pair of strategies."""


@dataclass(eq=False)
class Tables:
    """`rewards` is (states, actions), or (states, rows, columns) for a game whose rows maximise.

    `transitions` is a CSR array with a row for each entry of `rewards`. What a row's sum lacks of 1
    is the chance that the episode ends. `legal` has each side's masks side by side.
    """

    transitions: Matrix
    rewards: FloatArray
    legal: BoolArray | None = None

    @property
    def size(self) -> int:
        return len(self.rewards)

    @property
    def is_game(self) -> bool:
        return self.rewards.ndim == 3

    @cached_property
    def reach(self) -> int:
        """How far apart, in their order, a state and a next state can be."""
        return _reach(self.transitions.indptr, self.transitions.indices, self.rewards[0].size)

    def bands(self, gamma: float, actions: IntArray) -> FloatArray:
        """I − γP for a deterministic policy, by diagonals."""
        return _bands(*self._arrays(), gamma, actions, self.reach)

    def _arrays(self) -> tuple[Array, Array, FloatArray, FloatArray]:
        matrix = self.transitions
        return matrix.indptr, matrix.indices, matrix.data, self.rewards.reshape(self.size, -1)

    def q_values(self, values: FloatArray, gamma: float, states: IntArray) -> FloatArray:
        q = _look_ahead(*self._arrays(), gamma, values, states)
        return q.reshape(len(states), *self.rewards.shape[1:])

    def equilibria(self, values: FloatArray, gamma: float, states: IntArray) -> GameSolutions:
        games = self.q_values(values, gamma, states)
        if self.legal is None:
            return solve_checked(games)
        return solve_restricted(games, *np.split(self.legal[states], [games.shape[1]], axis=1))

    def backup(self, values: FloatArray, gamma: float, with_policy: bool = True) -> Backup:
        """One step of the optimality operator."""
        if not self.is_game:
            found = Backup(np.empty(self.size), np.empty(self.size, np.int64))
            _greedy(*self._arrays(), gamma, values, self.legal, *found)
            return found

        def part(first: int) -> tuple[FloatArray, ...]:
            states = np.arange(first, min(first + _CHUNK_STATES, self.size))
            return self.equilibria(values, gamma, states)[: 3 if with_policy else 1]

        firsts = range(0, self.size, _CHUNK_STATES)
        with workers(None, len(firsts)) as run:
            best, *strategies = map(np.concatenate, zip(*run(part, firsts), strict=True))
        return Backup(best, strategies)

    def follow(
        self, values: FloatArray, gamma: float, actions: IntArray, sweeps: int
    ) -> FloatArray:
        """`sweeps` steps of one deterministic policy's operator."""
        return _follow(*self._arrays(), gamma, values, actions, sweeps)

    def _mixed(
        self, rows: IntArray, weights: FloatArray, shape: tuple[int, ...], used: Array
    ) -> "Tables":
        """Tables whose row `rows[i]` has `weights[i]` of this one's row `used[i]`."""
        kind = self.transitions.indices.dtype  # A wider index would copy the transitions.
        mix = sparse.csr_array(
            (weights, (rows.astype(kind), used.astype(kind))),
            (int(np.prod(shape)), self.rewards.size),
        )
        return Tables(mix @ self.transitions, (mix @ self.rewards.ravel()).reshape(shape))

    def under(self, probabilities: FloatArray) -> "Tables":
        """The Markov chain, as an MDP of one action, of a policy shaped like `rewards`."""
        used = np.flatnonzero(probabilities)
        return self._mixed(
            used // probabilities[0].size, probabilities.ravel()[used], (self.size, 1), used
        )

    def against(self, strategy: FloatArray, side: str) -> "Tables":
        """The MDP of replying to `side`'s fixed strategy, in the replier's own rewards."""
        _, rows, columns = self.rewards.shape
        replies = np.arange(columns if side == "max" else rows)
        state, action = (each[:, None] for each in np.nonzero(strategy))
        pair = action * columns + replies if side == "max" else replies * columns + action
        mdp = self._mixed(
            (state * len(replies) + replies).ravel(),
            strategy[state, action].repeat(len(replies)),
            (self.size, len(replies)),
            (state * rows * columns + pair).ravel(),
        )
        if side == "max":
            mdp.rewards *= -1
        if self.legal is not None:
            mdp.legal = (self.legal[:, rows:] if side == "max" else self.legal[:, :rows]).copy()
        return mdp

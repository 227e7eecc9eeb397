"""A learned model of how a move changes a state's variables.

Values vary sharply from state to state, but rules seldom do: a step to the left is the same change
everywhere. So a few samples for each state and action teach the rules long before the values.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import softmax

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.rows import RowIndex
from lspi.solvers.losses import CLASSES, Head
from lspi.solvers.network import Network
from lspi.solvers.training import BATCH, Trainer

MOST_CLASSES = 300
_BEAM, _LEAST_SHARE, _HIDDEN = 8, 0.02, 96
_STEPS_A_ROUND, _FEWEST_STEPS, _MOST_STEPS, _RATE = 50, 3000, 24_000, 0.01
_DECAY_OF_RULES, _DECAY_UNDER_CHANCE = 0.03, 0.3
"""Without much weight decay, the network would learn each toss of a coin by heart."""


class Moves(NamedTuple):
    """The distinct outcomes in the data."""

    before: IntArray
    """(outcomes, variables), as is `after`."""
    actions: IntArray
    """(outcomes, action columns), counted from 0."""
    after: IntArray
    rewards: FloatArray
    terminated: BoolArray
    weights: FloatArray
    cells: IntArray
    """The same number for the outcomes of one state and action."""


class Forecast(NamedTuple):
    endings: FloatArray
    """(rows, kinds): the probability of each row of the model's `kinds`."""
    after: IntArray
    """(rows, candidates, variables), if play goes on."""
    shares: FloatArray
    """(rows, candidates). They sum to less than 1 where other outcomes are likely too."""


def _encoded(values: IntArray, sizes: IntArray) -> list[Array]:
    """Each column as a number, and as flags. So is the gap between any two with the same range."""
    parts = [(3 * values / np.maximum(sizes - 1, 1) - 1.5).astype(np.float32)]
    parts += [
        np.eye(n, dtype=np.float32)[own] for own, n in zip(values.T, sizes, strict=True) if n > 2
    ]
    alike = [(i, j) for i, j in combinations(range(len(sizes)), 2) if sizes[i] == sizes[j] > 3]
    for i, j in alike if len(alike) <= 2 * len(sizes) else ():
        parts.append(2 * np.eye(2 * sizes[i] - 1, dtype=np.float32)[values[:, i] - values[:, j]])
    return parts


def _distinct(rows: Array) -> tuple[Array, IntArray]:
    firsts, group = RowIndex(rows).groups()
    return rows[firsts], group


class ChangeModel:
    """Variables lie from 0 to below `sizes`.

    Those that chance moves are forecast together, as one change, and each of the rest by itself.
    """

    def __init__(self, moves: Moves, sizes: IntArray, action_counts: IntArray) -> None:
        self._moves, self._sizes, self._action_counts = moves, sizes, action_counts
        going = ~moves.terminated
        changes, cells = (moves.after - moves.before)[going], moves.cells[going]
        firsts, group = RowIndex(cells).groups()
        chancy = (changes != changes[firsts][group]).any(axis=0)
        self._blocks = [np.array([each]) for each in np.flatnonzero(~chancy)]
        self._blocks += [np.flatnonzero(chancy)] * bool(chancy.any())
        self.kinds, self._kind = _distinct(np.column_stack([moves.rewards, moves.terminated]))
        """The pairs of a reward and whether play ends."""
        self._changes, classes = zip(*(_distinct(changes[:, b]) for b in self._blocks), strict=True)
        self._classes = np.column_stack(classes)
        widths = [len(each) for each in (self.kinds, *self._changes)]
        self.is_feasible = max(widths) <= MOST_CLASSES and sum(widths) <= 3 * MOST_CLASSES
        self._is_certain = len(np.unique(moves.cells)) == len(moves.cells)

    def _inputs(self, states: IntArray, actions: IntArray) -> Array:
        moved = [2 * part for part in _encoded(actions, self._action_counts)]
        return np.hstack([*_encoded(states, self._sizes), *moved])

    def _trained(
        self,
        inputs: Array,
        classes: Array,
        kinds: Sequence[Array],
        weights: FloatArray,
        effort: float,
        rng: Generator,
    ) -> Network:
        heads = [Head(CLASSES, len(own)) for own in kinds]
        trainer = Trainer(Network.random(inputs.shape[1], heads, rng, _HIDDEN))
        decay = _DECAY_OF_RULES if self._is_certain else _DECAY_UNDER_CHANCE
        # A rule is as true for having been seen once. Chance is known only as well as it was seen.
        running = np.cumsum(np.ones(len(inputs)) if self._is_certain else weights)
        steps = effort * np.clip(len(inputs), _FEWEST_STEPS, _MOST_STEPS)
        batches = np.arange(_STEPS_A_ROUND * BATCH).reshape(-1, BATCH)
        for rate in np.linspace(_RATE, 0, int(steps) // _STEPS_A_ROUND, endpoint=False):
            rows = np.searchsorted(running[:-1], rng.random(batches.size) * running[-1], "right")
            trainer.network.parameters *= 1 - _STEPS_A_ROUND * rate * decay
            network = trainer.descend(inputs[rows], classes[rows], batches, rate)
        return network

    def train(self, rng: Generator) -> None:
        moves, going = self._moves, ~self._moves.terminated
        inputs = self._inputs(moves.before, moves.actions)
        self._rules = self._trained(
            inputs[going], self._classes, self._changes, moves.weights[going], 1, rng
        )
        self._free_rules = self._rules
        if self._is_certain:
            # Moves over an edge that end the game are missing here, which would teach that there
            # are none. So where a move leads is also learned from the interior alone.
            inside = (moves.before[going] % (self._sizes - 1) > 0) | (self._sizes <= 2)
            classes = np.where(inside, self._classes, np.nan)
            self._free_rules = self._trained(
                inputs[going], classes, self._changes, moves.weights[going], 0.5, rng
            )
        arrivals = self._arrivals(inputs, moves.before)
        inputs, kinds = self._with_arrivals(inputs, arrivals), self._kind[:, None]
        self._endings = self._trained(inputs, kinds, [self.kinds], moves.weights, 0.4, rng)
        self._beyond = {
            edge: np.bincount(self._kind[over], minlength=len(self.kinds)) / over.sum()
            for edge, over in enumerate(self._edges(arrivals))
            if over.any() and moves.terminated[over].all() and self._is_certain
        }
        """What follows a move over an edge, for those over which every move ended the game."""

    def _logits(self, rules: Network, inputs: Array) -> list[Array]:
        ends = np.cumsum([len(own) for own in self._changes])
        return np.split(rules(inputs), ends[:-1], axis=1)

    def _arrivals(self, inputs: Array, states: IntArray) -> IntArray:
        """Where each move most likely leads, which may be one place off the board."""
        after, logits = states.copy(), self._logits(self._free_rules, inputs)
        for block, changes, own in zip(self._blocks, self._changes, logits, strict=True):
            after[:, block] += changes[own.argmax(axis=1)]
        return after.clip(-1, self._sizes)

    def _edges(self, arrivals: IntArray) -> BoolArray:
        return np.vstack([(arrivals < 0).T, (arrivals == self._sizes).T])

    def _with_arrivals(self, inputs: Array, arrivals: IntArray) -> Array:
        """A game mostly ends because of where a move leads, so those flags are made large."""
        pairs = zip(arrivals.T, self._sizes, strict=True)
        return np.hstack([inputs, *(4 * np.eye(n + 2, dtype=np.float32)[own] for own, n in pairs)])

    def forecast(self, states: IntArray, actions: IntArray) -> Forecast:
        """The likeliest next states, by a beam search over the blocks."""
        logits = self._logits(self._rules, inputs := self._inputs(states, actions))
        arrivals = self._arrivals(inputs, states)
        endings = softmax(
            self._endings(self._with_arrivals(inputs, arrivals)) * np.float64(1), axis=1
        )
        for edge, over in enumerate(self._edges(arrivals)):
            endings[over] = self._beyond.get(edge, endings[over])
        after: Array = states[:, None].astype(np.int16)
        shares: Array = np.ones((len(states), 1), np.float32)
        rows, known = np.arange(len(states))[:, None], RowIndex(states).groups()
        for block, changes, own in zip(self._blocks, self._changes, logits, strict=True):
            reached = states[known[0]][:, None, block] + changes
            possible = ((reached >= 0) & (reached < self._sizes[block])).all(axis=2)[known[1]]
            probabilities = softmax(np.where(possible, own, -1e9), axis=1) * possible
            joint = (shares[:, :, None] * probabilities[:, None]).reshape(len(states), -1)
            width = np.clip((joint >= _LEAST_SHARE).sum(axis=1).max(), 1, _BEAM)
            best = np.argpartition(-joint, width - 1, axis=1)[:, :width]
            after, shares = after[rows, best // len(changes)], joint[rows, best]
            after[:, :, block] += changes[best % len(changes)]
        endings[endings < np.minimum(_LEAST_SHARE, endings.max(axis=1, keepdims=True))] = 0
        shares = np.where(shares >= _LEAST_SHARE, shares, 0.0).astype(np.float64)
        return Forecast(endings / endings.sum(axis=1, keepdims=True), after, shares)

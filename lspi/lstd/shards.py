"""The sums over one part of the data, for each way of storing features."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, Matrix
from lspi._utils.rows import RowIndex
from lspi._utils.threads import interruptible
from lspi.data.dataset import Dataset
from lspi.solvers import sparse_rows
from lspi.solvers.products import (
    add_products,
    as_square,
    best_blocks,
    best_columns,
    block_sums,
    moved_terms,
    zero_sums,
)
from lspi.solvers.sparse_rows import Rows
from lspi.values.factored import FactoredLayout
from lspi.values.layouts import Layout, Shared, chosen_features
from lspi.values.support import Support, top_actions

DIRECT_WEIGHTS = 2500
"""Every two factors share samples, so A is full. Past this size it is never formed."""

_FEATURE_COST = 50
"""Arithmetic operations, roughly."""


class Moments(NamedTuple):
    """The sums that no policy changes."""

    gram: Matrix
    target: FloatArray
    stranded: FloatArray | float
    """Σ γφ over the samples that lead to a state which the table has no cell for."""


def _next_state_groups(data: Dataset) -> tuple[IntArray, IntArray]:
    """An ending is kept apart from the same state in play, where a policy has to choose."""
    parts = [data.next_observations.reshape(len(data), -1), data.terminated[:, None]]
    if data.next_action_masks is not None:
        parts.append(data.next_action_masks)
    return RowIndex(np.hstack(parts)).groups()


class Shard(ABC):
    """A choice gives each of the shard's next states an action, or a probability for each action.

    `next_rows` are the rows of the data that those next states come from.
    """

    merges_next_states = False

    def __init__(self, layout: Layout, data: Dataset, gamma: float) -> None:
        self.layout = layout
        self.actions = layout.choice_of(data.actions)
        self.weights = np.ones(len(data)) if data.weights is None else data.weights.copy()
        self.rewards = data.rewards
        self.discounts = self.weights * data.discounts(gamma)
        self.features = self._features_of(data.observations)
        self.next_rows: IntArray | slice = slice(None)
        self.successors: IntArray | None = None
        masks = data.next_action_masks
        if self.merges_next_states:
            self.next_rows, self.successors = _next_state_groups(data)
        self.next_features = self._features_of(data.next_observations[self.next_rows])
        self.next_masks = None if masks is None else masks[self.next_rows]
        self.data = data
        self._allowed: tuple[BoolArray | None] | None = None

    def _features_of(self, observations: Array) -> Matrix:
        return self.layout.features(observations)

    @cached_property
    def distinct_next(self) -> tuple[Matrix, BoolArray | None, IntArray | slice]:
        """Features and masks of the distinct next states, and the index that spreads them back."""
        if self.merges_next_states:
            return self.next_features, self.next_masks, slice(None)
        firsts, group = _next_state_groups(self.data)
        masks = None if self.next_masks is None else self.next_masks[firsts]
        return self.next_features[firsts], masks, group

    def next_allowed(self, support: Support) -> BoolArray | None:
        # Not in the constructor: which actions have support is known only once all are summed.
        if self._allowed is None:
            ranks = support.ranks(self.layout, self.next_features)
            self._allowed = (top_actions(ranks, self.next_masks),)
        return self._allowed[0]

    def pooled(self, probabilities: FloatArray) -> Array:
        """The choice for a policy that has these probabilities after each row of the data."""
        choice, groups = probabilities[self.next_rows], self.successors
        if groups is not None and not np.array_equal(choice[groups], probabilities):
            # Each row holds a draw of its own, so a next state gets their mean.
            totals = np.maximum(np.bincount(groups, self.discounts), 1e-300)
            sums = [np.bincount(groups, self.discounts * each) for each in probabilities.T]
            return np.column_stack(sums) / totals[:, None]
        ended = self.data.terminated[self.next_rows]
        is_certain = np.count_nonzero(choice == 1) == np.count_nonzero(~ended)
        return choice.argmax(axis=1) if is_certain else choice

    def greedy(self, weights: FloatArray, support: Support) -> IntArray:
        """In each next state, the best of the actions that are legal and have the most support."""
        return best_columns(
            self.layout.values(self.next_features, weights), self.next_allowed(support)
        )

    def moments(self) -> Moments:
        stranded: Any = 0.0
        if (outside := self.layout.stranded(self.next_features)) is not None:
            stranded = self.feature_sum(self.discounts * outside[self.successors])
        return Moments(self._gram(), self.feature_sum(self.weights * self.rewards), stranded)

    @abstractmethod
    def _gram(self) -> Matrix: ...

    @abstractmethod
    def feature_sum(self, factors: FloatArray) -> FloatArray:
        """Φᵀ · factors."""

    @abstractmethod
    def products(self, choice: Array) -> Matrix:
        """γΦᵀΦ′."""


class DenseBlockShard(Shard):
    """A sample touches one d × d block, and is summed again only if its next action changed."""

    def __init__(self, layout: Layout, data: Dataset, gamma: float) -> None:
        super().__init__(layout, data, gamma)
        self._sums = zero_sums(layout.actions**2, layout.width)
        self._summed = np.full(len(data), -1)

    def _features_of(self, observations: Array) -> Matrix:
        work = _FEATURE_COST * len(observations) * self.layout.width
        return interruptible(work, self.layout.features, observations)

    def greedy(self, weights: FloatArray, support: Support) -> IntArray:
        blocks = weights.reshape(self.layout.actions, -1)
        return best_blocks(self.next_features, blocks, self.next_allowed(support))

    def _gram(self) -> FloatArray:
        layout, rows = self.layout, np.arange(len(self.actions))
        gram = zero_sums(layout.actions, layout.width)
        add_products(gram, self.features, self.features, rows, self.actions, self.weights)
        return gram[:, : layout.width, : layout.width].copy()

    def feature_sum(self, factors: FloatArray) -> FloatArray:
        return block_sums(self.features, self.actions, factors, self.layout.actions).ravel()

    def products(self, choice: Array) -> FloatArray:
        count, width = self.layout.actions, self.layout.width
        if choice.ndim == 1:
            rows, keys, factors, afresh = moved_terms(
                self.actions, self._summed, choice, self.discounts, count
            )
            self._summed = choice
            if not (afresh or len(rows)):
                return self._products
        else:
            rows, targets = np.nonzero(choice * self.discounts[:, None])
            rows, keys = rows.copy(), self.actions[rows] * count + targets
            factors, afresh = self.discounts[rows] * choice[rows, targets], True
            self._summed = np.full(len(choice), -1)
        if afresh:
            self._sums.fill(0.0)
        add_products(self._sums, self.features, self.next_features, rows, keys, factors)
        self._products: FloatArray = as_square(self._sums, count, width)
        return self._products


class SparseBlockShard(Shard):
    """Samples are summed by next state once, so an iteration's cost does not grow with repeats."""

    merges_next_states = True

    def __init__(self, layout: Layout, data: Dataset, gamma: float) -> None:
        super().__init__(layout, data, gamma)
        self._taken = layout.expanded(self.features, self.actions)
        self._transposed = self._taken.T.tocsr()
        arrivals = sparse.csr_array(
            (self.discounts, self.successors, np.arange(len(data) + 1)),
            (len(data), self.next_features.shape[0]),
        )
        self._flow = self._transposed @ arrivals

    def _gram(self) -> Matrix:
        return self._transposed @ (sparse.diags_array(self.weights) @ self._taken)

    def feature_sum(self, factors: FloatArray) -> FloatArray:
        return self._transposed @ factors

    def products(self, choice: Array) -> Matrix:
        return self._flow @ self.layout.expanded(self.next_features, choice)


class SharedShard(Shard):
    """Features depend on the action, and all actions share the weights."""

    def __init__(self, layout: Layout, data: Dataset, gamma: float) -> None:
        super().__init__(layout, data, gamma)
        self.features = chosen_features(self.features, self.actions)
        self._discounted = self.features * self.discounts[:, None]

    def _gram(self) -> FloatArray:
        return ((self.features * self.weights[:, None]).T @ self.features)[None]

    def feature_sum(self, factors: FloatArray) -> FloatArray:
        return factors @ self.features

    def products(self, choice: Array) -> FloatArray:
        return self._discounted.T @ chosen_features(self.next_features, choice)


class FactoredShard(Shard):
    """A team's. Its sums are dense if they are small, and otherwise known by their products."""

    layout: FactoredLayout

    def __init__(self, layout: FactoredLayout, data: Dataset, gamma: float) -> None:
        super().__init__(layout, data, gamma)
        self._taken = layout.rows(self.features, self.actions)
        del self.features, self.actions

    def diagonal(self) -> FloatArray:
        starts, columns, values = self._taken
        squares = None if values is None else values**2
        return sparse_rows.transposed_times(
            starts, columns, squares, self.weights, self.layout.size
        )

    def feature_sum(self, factors: FloatArray) -> FloatArray:
        return sparse_rows.transposed_times(*self._taken, factors, self.layout.size)

    def _times(self, factors: FloatArray, right: Rows) -> Matrix:
        """Φᵀ · diag(factors) · right."""
        size = self.layout.size
        if size <= DIRECT_WEIGHTS:
            work = 10 * len(self._taken.columns) * len(right.columns) / len(factors)
            return interruptible(work, sparse_rows.outer_sum, *self._taken, factors, *right, size)
        return LinearOperator(
            (size, size),
            lambda v: self.feature_sum(factors * sparse_rows.times(*right, v.ravel())),
            dtype=np.float64,
        )

    def _gram(self) -> Matrix:
        return self._times(self.weights, self._taken)

    def products(self, choice: Array) -> Matrix:
        return self._times(self.discounts, self.layout.rows(self.next_features, choice))


def shard_of(layout: Layout, data: Dataset, gamma: float) -> Shard:
    if isinstance(layout, FactoredLayout):
        return FactoredShard(layout, data, gamma)
    if isinstance(layout, Shared):
        return SharedShard(layout, data, gamma)
    return (SparseBlockShard if layout.is_sparse else DenseBlockShard)(layout, data, gamma)

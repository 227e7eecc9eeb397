"""The sums over one part of the data, for each way of storing features."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, Matrix
from lspi._utils.rows import RowIndex
from lspi._utils.threads import interruptible
from lspi.data.dataset import Dataset
from lspi.solvers.products import (
    add_products,
    best_blocks,
    best_columns,
    block_sums,
    moved_terms,
    zero_sums,
)

if TYPE_CHECKING:
    from lspi.agents.least_squares.layouts import Layout


class Moments(NamedTuple):
    """The sums that no policy changes."""

    gram: Matrix
    target: FloatArray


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

    def __init__(self, layout: "Layout", data: Dataset, gamma: float) -> None:
        self.layout = layout
        self.actions = layout.action_indices(data.actions)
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

    def next_allowed(self) -> BoolArray | None:
        # Not in the constructor: which actions have support is known only once all are summed.
        if self._allowed is None:
            self._allowed = (self.layout.allowed(self.next_features, self.next_masks),)
        return self._allowed[0]

    def greedy(self, weights: FloatArray) -> IntArray:
        return best_columns(self.layout.values(self.next_features, weights), self.next_allowed())

    def moments(self) -> Moments:
        return Moments(self._gram(), self.feature_sum(self.weights * self.rewards))

    @abstractmethod
    def _gram(self) -> Matrix: ...

    @abstractmethod
    def feature_sum(self, factors: FloatArray) -> FloatArray:
        """Φᵀ · factors."""

    @abstractmethod
    def products(self, choice: Array) -> Matrix:
        """γΦᵀΦ′."""


_FEATURE_COST = 50
"""Arithmetic operations, roughly."""


def _add(sums: FloatArray, left: FloatArray, right: FloatArray, *terms: Array) -> None:
    interruptible(len(terms[0]) * left.shape[1] ** 2, add_products, sums, left, right, *terms)


class DenseBlockShard(Shard):
    """A sample touches one d × d block, and is summed again only if its next action changed."""

    def __init__(self, layout: "Layout", data: Dataset, gamma: float) -> None:
        super().__init__(layout, data, gamma)
        self._sums = zero_sums(layout.actions**2, layout.width)
        self._summed = np.full(len(data), -1)

    def _features_of(self, observations: Array) -> Matrix:
        work = _FEATURE_COST * len(observations) * self.layout.width
        return interruptible(work, self.layout.features, observations)

    def greedy(self, weights: FloatArray) -> IntArray:
        blocks = weights.reshape(self.layout.actions, -1)
        return best_blocks(self.next_features, blocks, self.next_allowed())

    def _gram(self) -> FloatArray:
        layout, rows = self.layout, np.arange(len(self.actions))
        gram = zero_sums(layout.actions, layout.width)
        _add(gram, self.features, self.features, rows, self.actions, self.weights)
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
        _add(self._sums, self.features, self.next_features, rows, keys, factors)
        blocks = self._sums[:, :width, :width].reshape(count, count, width, width)
        self._products: FloatArray = blocks.swapaxes(1, 2).copy().reshape(-1, count * width)
        return self._products


def as_rows(features: Matrix) -> Matrix:
    """As a CSR array. A dense one keeps its zeros, since SciPy takes far longer to find them."""
    if not isinstance(features, np.ndarray):
        return features
    return in_blocks(features, np.zeros(len(features), np.int32), 1)


def in_blocks(features: Matrix, choice: Array, blocks: int) -> Matrix:
    """The sparse (n, blocks · d) matrix with each row's features in its chosen blocks."""
    rows, width = features.shape
    if choice.ndim == 2:
        row, block = np.nonzero(choice)
        mix = sparse.csr_array((choice[row, block], (row, np.arange(len(row)))), (rows, len(row)))
        return mix @ in_blocks(features[row], block, blocks)
    if isinstance(features, np.ndarray):
        kind = np.int32 if max(rows, blocks) * width < 2**31 else np.int64
        columns = np.add.outer(choice * width, np.arange(width), dtype=kind).ravel()
        values, starts = features.ravel(), np.arange(rows + 1, dtype=kind) * width
    else:
        columns = features.indices + np.repeat(choice * width, np.diff(features.indptr))
        values, starts = features.data, features.indptr
    return sparse.csr_array((values, columns, starts), (rows, blocks * width))


class SparseBlockShard(Shard):
    """Samples are summed by next state once, so an iteration's cost does not grow with repeats."""

    merges_next_states = True

    def __init__(self, layout: "Layout", data: Dataset, gamma: float) -> None:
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


def chosen_features(features: FloatArray, choice: Array) -> FloatArray:
    """(n, k) from (n, actions, k)."""
    if choice.ndim == 2:
        return np.einsum("na,nak->nk", choice, features)
    return features[np.arange(len(choice)), choice]


class SharedShard(Shard):
    """Features depend on the action, and all actions share the weights."""

    def __init__(self, layout: "Layout", data: Dataset, gamma: float) -> None:
        super().__init__(layout, data, gamma)
        self.features = chosen_features(self.features, self.actions)
        self._discounted = self.features * self.discounts[:, None]

    def _gram(self) -> FloatArray:
        return ((self.features * self.weights[:, None]).T @ self.features)[None]

    def feature_sum(self, factors: FloatArray) -> FloatArray:
        return factors @ self.features

    def products(self, choice: Array) -> FloatArray:
        return self._discounted.T @ chosen_features(self.next_features, choice)

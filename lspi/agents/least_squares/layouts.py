"""How features and weights make Q-values, and which of those the data supports."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, Matrix, floats
from lspi._utils.threads import Mapper
from lspi.agents.base import Task
from lspi.agents.least_squares.shards import (
    DenseBlockShard,
    Shard,
    SharedShard,
    SparseBlockShard,
    as_rows,
    chosen_features,
    in_blocks,
)
from lspi.data.dataset import Dataset
from lspi.features.basis import MAX_SPARSE_FEATURES, Active, Basis
from lspi.features.factored import Factored
from lspi.features.kernel import Kernel
from lspi.solvers.linear import DenseSolver, Solver, SparseSolver, require_dense_fit
from lspi.solvers.products import best_columns, top_ranked
from lspi.solvers.sparse_rows import Wiring, block_values

_FEW_CELLS = 4096


class Layout(ABC):
    """Actions are counted from 0 here. Several agents' joint action counts as one, row-major."""

    needs_memory = False
    """Whether its sums hold on to their shards."""
    size: int
    """The number of weights."""
    touched: BoolArray | None = None
    """Which weights some sample bears on; None if all."""
    witness: tuple[bytes, Any] | None = None
    """An observation and the features of a batch that began with it, until they are checked."""

    def __init__(self, basis: Basis, task: Task, example: Matrix) -> None:
        self.basis = basis
        self.task = task
        self._row_shape = example.shape[1:]
        self._storage = type(example)
        self.is_sparse = sparse.issparse(example)
        self.width: int = example.shape[-1]
        self.actions = math.prod(task.action_counts.tolist())

    @property
    def shard_rows(self) -> int:
        """Enough rows to dwarf a shard's own k × k sums."""
        return max(16_384, 4 * self.size * self.actions)

    def total(self, parts: Iterable[Matrix], run: Mapper) -> Matrix:
        """The sum of the shards' matrices."""
        return reduce(add, parts)

    def as_products(self, matrix: Matrix) -> Matrix:
        """A sparse k × k matrix, in the form that the shards' products have."""
        return matrix if self.is_sparse else matrix.toarray()

    def magnitudes(self, features: Matrix) -> FloatArray:
        """Σ |feature| for each row."""
        return abs(features).sum(axis=1).reshape(features.shape[0], -1).sum(axis=1)

    def action_indices(self, actions: Array) -> Any:
        task = self.task
        if actions.ndim == 1:
            return actions - task.first_actions[0]
        return np.ravel_multi_index(tuple((actions - task.first_actions).T), task.action_counts)

    def features(self, observations: Array) -> Matrix:
        features = self.basis.transform(observations)
        if features.shape[1:] != self._row_shape or type(features) is not self._storage:
            raise ValueError(
                f"features changed form between calls: rows of shape {self._row_shape}, "
                f"then {features.shape[1:]}. Each row must depend on its observation alone"
            )
        if self.witness is not None:
            self._cross_check(observations, features)
        return features

    def _cross_check(self, observations: Array, features: Any) -> None:
        """Features that use the batch, as by its mean, would differ between `fit` and `predict`."""
        if (witness := self.witness) is None or observations[0].tobytes() != witness[0]:
            return
        before, now = self._first_row(witness[1]), self._first_row(features)
        # Loosely, since a float32 product's rounding depends on the batch's size.
        if before.tobytes() != now.tobytes() and abs(before - now).max() > 1e-4 * abs(now).max():
            raise ValueError(
                "the features of one observation changed with the batch around it. Each row must "
                "depend on its observation alone: compute any means and scales beforehand"
            )
        self.witness = None

    def _first_row(self, features: Any) -> FloatArray:
        return features[:1].toarray() if self.is_sparse else features[0]

    def expanded_few(self, features: Matrix, choice: Array) -> Matrix:
        """`expanded`, in whichever form is faster for a few rows."""
        return self.expanded(features, choice)

    def taken(self, data: Dataset) -> Matrix:
        """φ(s, a) of each row."""
        return self.expanded(self.features(data.observations), self.action_indices(data.actions))

    def allowed(self, features: Matrix, masks: BoolArray | None) -> BoolArray | None:
        """The actions that a greedy policy may take; None if all."""
        return masks

    def glance(self, observations: Array) -> Any:
        """Features in the cheapest form that `values` and `allowed` take."""
        return self.features(observations)

    def checked_values(self, features: Any, weights: FloatArray) -> FloatArray:
        return floats("Q-values, from the features of observation", self.values(features, weights))

    def greedy(self, observations: Array, weights: FloatArray, masks: BoolArray | None) -> IntArray:
        basis = self.basis
        if type(basis) is Kernel and self.touched is None and len(observations) > self.actions:
            folded = basis.whitening @ weights.reshape(self.actions, -1).T
            return best_columns(basis.raw(observations) @ folded, masks)
        features = self.glance(observations)
        return best_columns(self.checked_values(features, weights), self.allowed(features, masks))

    def solver(self, gram: Matrix, ridge: float, each_shard: Any) -> Solver:
        return DenseSolver(gram, ridge)

    @abstractmethod
    def values(self, features: Matrix, weights: FloatArray) -> FloatArray:
        """(n, actions)."""

    @abstractmethod
    def expanded(self, features: Matrix, choice: Array) -> Matrix:
        """φ(s, a) in full, (n, size), for each row's action or mix of actions."""

    @abstractmethod
    def wired(self, features: Matrix) -> tuple[Matrix, Wiring]:
        """The features as a CSR array, and how a kernel turns one of its rows into `values`."""

    @abstractmethod
    def shard(self, data: Dataset, gamma: float) -> Shard: ...


class Blocks(Layout):
    """Each action has its own block of weights, unless the basis ties them."""

    def __init__(self, basis: Basis, task: Task, example: Matrix) -> None:
        super().__init__(basis, task, example)
        self._ties = basis.ties(self.actions)
        self._marks: tuple[Any, ...] = (None,)
        self.size = self.actions * self.width if self._ties is None else int(self._ties.max()) + 1
        if not self.is_sparse:
            require_dense_fit(self.size)
        elif self.size > MAX_SPARSE_FEATURES:
            raise ValueError(
                f"{self.actions:,} actions with {self.width:,} features each are over the limit "
                f"of {MAX_SPARSE_FEATURES:,} weights"
            )

    def values(self, features: Any, weights: FloatArray) -> FloatArray:
        if type(features) is Active:
            if weights.shape != (self.size,):  # The kernel would read past them.
                raise ValueError(f"these features need {self.size} weights, not {weights.shape}")
            return block_values(
                features.columns, features.values, weights, self._ties, self.actions
            )
        return features @ self._by_block(weights).T

    def _by_block(self, values: Array) -> Array:
        return values.reshape(self.actions, -1) if self._ties is None else values[self._ties]

    def expanded(self, features: Matrix, choice: Array) -> Matrix:
        rows = in_blocks(features, choice, self.actions)
        if self._ties is None:
            return rows
        columns = self._ties.ravel()[rows.indices]
        return sparse.csr_array((rows.data, columns, rows.indptr), (rows.shape[0], self.size))

    def expanded_few(self, features: Matrix, choice: Array) -> Matrix:
        if self.is_sparse or len(choice) * self.size > _FEW_CELLS:
            return self.expanded(features, choice)
        chances = choice if choice.ndim == 2 else choice[:, None] == np.arange(self.actions)
        return (chances[:, :, None] * features[:, None]).reshape(len(choice), -1)

    def wired(self, features: Matrix) -> tuple[Matrix, Wiring]:
        places = self._by_block(np.arange(self.size)).T.ravel()
        counts = np.full(self.width, self.actions)
        return as_rows(features), Wiring.of(0 * counts, counts, places)

    def glance(self, observations: Array) -> Any:
        return (
            self.basis.active(observations) if self.basis.has_slots else self.features(observations)
        )

    def support(self, features: Any) -> Array | None:
        """2 where samples bear on Q, 1 where the action was taken only elsewhere, else 0."""
        if self.touched is None:
            return None
        if self._marks[0] is not self.touched:
            self._marks = (
                self.touched,
                1.0 * self.touched,
                1.0 * self._by_block(self.touched).any(axis=1),
            )
        if isinstance(features, Active):
            sizes = (
                features
                if features.values is None
                else features._replace(values=abs(features.values))
            )
        else:
            sizes = abs(features)
        return np.sign(self.values(sizes, self._marks[1])) + self._marks[2]

    def allowed(self, features: Matrix, masks: BoolArray | None) -> BoolArray | None:
        """The legal actions with most support: an unsupported Q is 0 for want of data."""
        rank = self.support(features)
        return masks if rank is None else top_ranked(rank, masks)

    def solver(self, gram: Matrix, ridge: float, each_shard: Any) -> Solver:
        diagonal = gram.diagonal() if self.is_sparse else gram.diagonal(axis1=1, axis2=2)
        self.touched = None if np.count_nonzero(diagonal) == self.size else diagonal.ravel() > 0
        return (SparseSolver if self.is_sparse else DenseSolver)(gram, ridge)

    def shard(self, data: Dataset, gamma: float) -> Shard:
        return (SparseBlockShard if self.is_sparse else DenseBlockShard)(self, data, gamma)


class Shared(Layout):
    """Features of each state-action pair, with one set of weights."""

    def __init__(self, basis: Basis, task: Task, example: Matrix) -> None:
        super().__init__(basis, task, example)
        self.size = self.width
        require_dense_fit(self.size)
        if example.shape[1] != self.actions:
            raise ValueError(
                f"the features are for {example.shape[1]} actions, but the data's action space is "
                f"{task.action_space}: if the data lacks some, give the Dataset its action_space"
            )

    def values(self, features: Matrix, weights: FloatArray) -> FloatArray:
        return (features.reshape(-1, self.size) @ weights).reshape(len(features), -1)

    def allowed(self, features: Matrix, masks: BoolArray | None) -> BoolArray | None:
        return top_ranked(features.any(axis=2), masks) if self.basis.zero_comes_last else masks

    def expanded(self, features: Matrix, choice: Array) -> Matrix:
        return chosen_features(features, choice)

    def wired(self, features: Matrix) -> tuple[Matrix, Wiring]:
        cells, places = np.divmod(np.arange(self.actions * self.size), self.size)
        wiring = Wiring.of(cells, np.ones_like(cells), places)
        return sparse.csr_array(features.reshape(len(features), -1)), wiring

    def shard(self, data: Dataset, gamma: float) -> Shard:
        return SharedShard(self, data, gamma)


def layout_for(basis: Basis, task: Task, observations: Array) -> Layout:
    if isinstance(basis, Factored):
        raise ValueError("factors are for TeamLSPI and TeamMinimaxLSPI")
    # Two rows, since a function that squeezes its result would garble one.
    example = basis.transform(observations.take((0, -1), axis=0))
    layout = (Shared if example.ndim == 3 else Blocks)(basis, task, example)
    layout.witness = None if basis.has_slots else (observations[0].tobytes(), example)
    return layout

"""The layout and the sums for a factored basis. Nothing here lists joint actions.

A choice gives each next state a probability for every cell of every factor's table.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import LinearOperator, aslinearoperator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, Matrix
from lspi._utils.threads import Mapper, interruptible
from lspi.agents.base import Task
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.shards import Shard
from lspi.data.dataset import Dataset
from lspi.features.basis import MAX_SPARSE_FEATURES
from lspi.features.factored import Factored, Slots
from lspi.solvers import sparse_rows
from lspi.solvers.elimination import cells_of, require_room
from lspi.solvers.iterative import IterativeSolver
from lspi.solvers.linear import Solver, SparseSolver
from lspi.solvers.sparse_rows import Rows, Shapes, Wiring

DIRECT_WEIGHTS = 2500
"""Every two factors share samples, so A is full. Past this size it is never formed."""


class FactoredLayout(Layout):
    def __init__(self, basis: Factored, task: Task, example: Slots, names: Sequence[Any]) -> None:
        self.basis, self.task = basis, task
        self.sizes = sizes = task.action_counts.tolist()
        scopes = [factor.scope(names) for factor in basis.factors]
        # An agent in no factor gets a table without weights, to carry its masks.
        idle = sorted(set(range(len(sizes))).difference(*scopes))
        self.scopes = scopes = scopes + [[agent] for agent in idle]
        self._widths = example.widths.tolist()
        widths = [*example.widths.tolist(), *[0] * len(idle)]
        cells = [math.prod(sizes[agent] for agent in scope) for scope in scopes]
        widest = max(scopes, key=len)
        require_room(sum(cells), widest, names, len(widest) - 1)
        self.shapes = Shapes(
            np.array(widths), np.cumsum([0, *np.multiply(widths, cells)]), np.cumsum([0, *cells])
        )
        self.size = int(self.shapes.weight_starts[-1])
        if self.size > MAX_SPARSE_FEATURES:
            raise ValueError(f"{self.size:,} weights are over the limit of {MAX_SPARSE_FEATURES:,}")
        self.is_direct = self.size <= DIRECT_WEIGHTS
        self.needs_memory = not self.is_direct
        self.cell_factors = np.repeat(np.arange(len(scopes)), cells)
        self._strides = sparse.csr_array(
            (
                [math.prod(sizes[b] for b in s[i + 1 :]) for s in scopes for i in range(len(s))],
                [agent for scope in scopes for agent in scope],
                np.cumsum([0, *map(len, scopes)]),
            ),
            (len(scopes), len(sizes)),
            dtype=np.int64,
        )
        # (actions side by side, cells): 1 where the cell has that agent take that action.
        firsts = np.cumsum([0, *sizes])
        pairs = [
            np.stack([firsts[a] + cells_of(scope, [a], sizes), start + np.arange(count)])
            for scope, start, count in zip(scopes, self.shapes.table_starts, cells, strict=False)
            for a in scope
        ]
        action, cell = np.hstack(pairs)
        self._takes = sparse.csr_array(
            (np.ones(len(cell)), (action, cell)), (firsts[-1], sum(cells))
        )
        self._uneven: tuple[Any, bool] = (None, False)

    @property
    def shard_rows(self) -> int:
        return 4096

    def action_indices(self, actions: Array) -> FloatArray:
        return self.certain(actions.reshape(len(actions), -1) - self.task.first_actions)

    def certain(self, joint: IntArray) -> FloatArray:
        """The choice that takes these joint actions, counted from 0."""
        starts = self.shapes.table_starts
        chances = np.zeros((len(joint), starts[-1]))
        np.put_along_axis(chances, (self._strides @ joint.T).T + starts[:-1], 1.0, axis=1)
        return chances

    def uniform(self, rows: int, masks: BoolArray | None) -> FloatArray:
        legal = (
            np.ones((rows, len(self.cell_factors))) if masks is None else self.barred(masks) == 0
        )
        return self.even(legal)

    def barred(self, masks: BoolArray, signs: Any = 1.0) -> FloatArray:
        """For each cell, the sum of `signs` over its agents whose action there is illegal."""
        return (~masks * signs) @ self._takes

    def by_factor(self, reduction: np.ufunc, cells: Array) -> Array:
        """Each cell's value replaced by the reduction over its table."""
        reduced = reduction.reduceat(cells, self.shapes.table_starts[:-1], axis=1)
        return reduced.take(self.cell_factors, axis=1)

    def even(self, chosen: Array) -> FloatArray:
        """Equal chances for each table's chosen cells."""
        return np.ascontiguousarray(chosen / np.maximum(self.by_factor(np.add, 1.0 * chosen), 1))

    def features(self, observations: Array) -> Slots:
        slots: Slots = self.basis.transform(observations)
        if slots.widths.tolist() != self._widths:
            raise ValueError("a factor's features changed in number between calls")
        if self.witness is not None:
            self._cross_check(observations, slots)
        return slots

    def _first_row(self, features: Slots) -> FloatArray:
        return self.wired(features[:1])[0].toarray()

    def magnitudes(self, features: Slots) -> FloatArray:
        return (
            np.zeros(len(features)) if features.values is None else abs(features.values).sum(axis=1)
        )

    def values(self, features: Slots, weights: FloatArray) -> FloatArray:
        """(n, cells): each factor's part of Q, for each joint action of its agents."""
        return sparse_rows.factor_tables(
            self.shapes, features.factors, features.active, features.values, weights
        )

    def supported(self, features: Slots) -> BoolArray | None:
        """False for a cell that no sample bears on while one does on another in its table."""
        if self.touched is not self._uneven[0]:
            assert self.touched is not None
            parts = np.split(self.touched, self.shapes.weight_starts[1:-1])
            blocks = [p.reshape(-1, w) for p, w in zip(parts, self.shapes.widths, strict=True) if w]
            self._uneven = self.touched, any((block != block[0]).any() for block in blocks)
        if not self._uneven[1]:
            return None
        values = None if features.values is None else abs(features.values)
        known = (
            sparse_rows.factor_tables(
                self.shapes, features.factors, features.active, values, 1.0 * self._uneven[0]
            )
            > 0
        )
        return known | ~self.by_factor(np.logical_or, known)

    def rows(self, features: Slots, chances: FloatArray) -> Rows:
        used = np.count_nonzero(chances, axis=0)
        per_factor = np.add.reduceat(used, self.shapes.table_starts[:-1])
        room = int(per_factor[features.factors].sum()) + 1
        all_ones = features.values is None and used.sum() == np.count_nonzero(chances == 1)
        columns = np.empty(room, np.uint16 if self.size <= 2**16 else np.uint32)
        amounts = None if all_ones else np.empty(room)
        starts = sparse_rows.expand(
            self.shapes,
            features.factors,
            features.active,
            features.values,
            chances,
            columns,
            amounts,
        )
        return Rows(
            starts, columns[: starts[-1]], None if amounts is None else amounts[: starts[-1]]
        )

    def expanded(self, features: Slots, choice: Array) -> Matrix:
        starts, columns, values = self.rows(features, choice)
        values = np.ones(len(columns)) if values is None else values
        return sparse.csr_array(
            (values, columns.astype(np.int64), starts), (len(choice), self.size)
        )

    def wired(self, features: Slots) -> tuple[Matrix, Wiring]:
        widths, weight_starts, table_starts = self.shapes
        used = features.active >= 0
        columns = (features.active + (np.cumsum(widths) - widths)[features.factors])[used]
        values = np.ones(len(columns)) if features.values is None else features.values[used]
        starts = np.append(0, np.cumsum(used.sum(axis=1)))
        blocks = np.split(np.arange(self.size), weight_starts[1:-1])
        places = [b.reshape(-1, w).T.ravel() for b, w in zip(blocks, widths, strict=True) if w]
        wiring = Wiring.of(
            table_starts[:-1].repeat(widths),
            np.diff(table_starts).repeat(widths),
            np.concatenate(places),
        )
        return sparse.csr_array((values, columns, starts), (len(used), widths.sum())), wiring

    def open_cells(self, features: Slots, masks: BoolArray | None) -> BoolArray | None:
        """The cells that are legal and have data; None if all."""
        known = self.supported(features)
        if masks is None:
            return known
        return (self.barred(masks) == 0) & (True if known is None else known)

    def total(self, parts: Iterable[Matrix], run: Mapper) -> Matrix:
        if self.is_direct:
            return super().total(parts, run)
        parts = list(parts)
        return LinearOperator(
            (self.size, self.size),
            lambda v: sum(run(lambda part: part @ v, parts)),
            dtype=np.float64,
        )

    def as_products(self, matrix: Matrix) -> Matrix:
        return matrix.toarray() if self.is_direct else aslinearoperator(matrix)

    def solver(self, gram: Matrix, ridge: float, each_shard: Any) -> Solver:
        diagonal: Any = (
            gram.diagonal() if self.is_direct else sum(each_shard(FactoredShard.diagonal))
        )
        self.touched = None if diagonal.all() else diagonal > 0
        return (
            SparseSolver(gram, ridge) if self.is_direct else IterativeSolver(gram, diagonal, ridge)
        )

    def shard(self, data: Dataset, gamma: float) -> Shard:
        return FactoredShard(self, data, gamma)


class FactoredShard(Shard):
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

    def _with(self, factors: FloatArray, right: Rows) -> Matrix:
        size = self.layout.size
        if self.layout.is_direct:
            work = 10 * len(self._taken.columns) * len(right.columns) / len(factors)
            return interruptible(work, sparse_rows.outer_sum, *self._taken, factors, *right, size)
        return LinearOperator(
            (size, size),
            lambda v: self.feature_sum(factors * sparse_rows.times(*right, v.ravel())),
            dtype=np.float64,
        )

    def _gram(self) -> Matrix:
        return self._with(self.weights, self._taken)

    def products(self, choice: Array) -> Matrix:
        return self._with(self.discounts, self.layout.rows(self.next_features, choice))

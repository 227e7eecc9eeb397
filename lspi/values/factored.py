"""The layout of a factored basis. Nothing here lists joint actions.

Each factor has a table with a cell for each joint action of its agents. A choice gives each row a
probability for every cell.
"""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import Space
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, Matrix
from lspi.data.schema import Schema
from lspi.data.spaces import choices
from lspi.features.basis import MAX_SPARSE_FEATURES, Active
from lspi.features.factored import Factored, Slots
from lspi.solvers import sparse_rows
from lspi.solvers.elimination import cells_of, require_room
from lspi.solvers.sparse_rows import Rows, Shapes, Wiring
from lspi.values.layouts import Layout, constant_in

_LISTED_ACTIONS = 4096
UNFACTORED_ACTIONS = 256
"""The most joint actions that one ordinary basis may give weights to."""


def _ties(basis: Factored, widths: list[int], cells: list[int]) -> IntArray | None:
    if all(factor.shared is None for factor in basis.factors):
        return None
    groups: dict[Any, tuple[int, int]] = {}
    parts, size = [], 0
    for factor, width, count in zip(basis.factors, widths, cells, strict=False):
        own = None if factor.shared is None else factor.features.ties(count)
        own = np.arange(width * count) if own is None else own.reshape(width * count)
        name = factor if factor.shared is None else factor.shared
        first, needed = groups.setdefault(name, (size, int(own.max()) + 1))
        if needed != own.max() + 1:
            raise ValueError(
                f"the factors that share {name!r} are not alike: one needs {needed:,} weights, and "
                f"that of {factor.agents} needs {own.max() + 1:,}. Give each kind its own name"
            )
        parts.append(first + own)
        size = max(size, first + needed)
    return np.concatenate(parts)


class FactoredLayout(Layout):
    def __init__(self, basis: Factored, schema: Schema, example: Slots) -> None:
        self.basis, self.schema, names = basis, schema, schema.roles.agents
        self.sizes = sizes = schema.action_counts.tolist()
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
        self.ties = _ties(basis, self._widths, cells)
        """If factors share weights: for each place in their blocks, the number of its weight."""
        self.size = self.size if self.ties is None else int(self.ties.max()) + 1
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

    def cells_per_row(self, observation: Array) -> int:
        return 2 * self.features(observation).active.size + len(self.cell_factors)

    def choice_of(self, actions: Array) -> FloatArray:
        return self.certain(actions.reshape(len(actions), -1) - self.schema.first_actions)

    def certain(self, joint: IntArray) -> FloatArray:
        """The choice that takes these joint actions, counted from 0."""
        probabilities = np.zeros((len(joint), len(self.cell_factors)))
        np.put_along_axis(probabilities, self.cells_of(joint), 1.0, axis=1)
        return probabilities

    def cells_of(self, joint: IntArray) -> IntArray:
        """(rows, tables): the cells that these joint actions, counted from 0, fall in."""
        return (self._strides @ joint.T).T + self.shapes.table_starts[:-1]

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
        """Equal probabilities for each table's chosen cells."""
        return np.ascontiguousarray(chosen / np.maximum(self.by_factor(np.add, 1.0 * chosen), 1))

    def features(self, observations: Array) -> Slots:
        slots: Slots = self.basis.transform(observations)
        if slots.widths.tolist() != self._widths:
            raise ValueError("a factor's features changed in number between calls")
        if self._unchecked is not None:
            self._cross_check(observations, slots)
        return slots

    def _first_row(self, features: Slots) -> FloatArray:
        return self.wired(features[:1])[0].toarray()

    def absolute(self, features: Slots) -> Slots:
        return (
            features if features.values is None else replace(features, values=abs(features.values))
        )

    def constant_weights(self, observations: Array) -> FloatArray | None:
        """Each factor that can give a constant gives an equal share."""
        slots, blocks, sharing = self.features(observations), [], 0
        for factor, width in enumerate(self._widths):
            own = slots.factors == factor
            values = None if slots.values is None else slots.values[:, own]
            block = constant_in(Active(slots.active[:, own], values, width))
            cells = self.shapes.table_starts[factor + 1] - self.shapes.table_starts[factor]
            blocks.append(np.tile(np.zeros(width) if block is None else block, cells))
            sharing += block is not None
        if not sharing:
            return None
        weights, ones = np.zeros(self.size), np.concatenate(blocks) / sharing
        weights[slice(None) if self.ties is None else self.ties] = ones
        return weights if np.array_equal(self._by_block(weights), ones) else None

    def _by_block(self, weights: Array) -> Array:
        return weights if self.ties is None else weights[self.ties]

    def varies_by_cell(self, marks: BoolArray) -> bool:
        """Whether the marks on the weights differ between two cells of any one table."""
        marks = self._by_block(marks)
        parts = zip(np.split(marks, self.shapes.weight_starts[1:-1]), self._widths, strict=False)
        return any((part.reshape(-1, width) != part[:width]).any() for part, width in parts)

    def values(self, features: Slots, weights: FloatArray) -> FloatArray:
        """(n, cells): each factor's part of Q, for each joint action of its agents."""
        return sparse_rows.factor_tables(
            self.shapes, features.factors, features.active, features.values, self._by_block(weights)
        )

    def rows(self, features: Slots, probabilities: FloatArray) -> Rows:
        used = np.count_nonzero(probabilities, axis=0)
        per_factor = np.add.reduceat(used, self.shapes.table_starts[:-1])
        room = int(per_factor[features.factors].sum()) + 1
        all_ones = features.values is None and used.sum() == np.count_nonzero(probabilities == 1)
        columns = np.empty(room, np.uint16 if self.shapes.weight_starts[-1] <= 2**16 else np.uint32)
        amounts = None if all_ones else np.empty(room)
        starts = sparse_rows.expand(
            self.shapes,
            features.factors,
            features.active,
            features.values,
            probabilities,
            columns,
            amounts,
        )
        columns, amounts = columns[: starts[-1]], None if amounts is None else amounts[: starts[-1]]
        if self.ties is None:
            return Rows(starts, columns, amounts)
        return sparse_rows.merged(Rows(starts, columns, amounts), self.ties, self.size)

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
        blocks = np.split(self._by_block(np.arange(self.size)), weight_starts[1:-1])
        places = [b.reshape(-1, w).T.ravel() for b, w in zip(blocks, widths, strict=True) if w]
        wiring = Wiring.of(
            table_starts[:-1].repeat(widths),
            np.diff(table_starts).repeat(widths),
            np.concatenate(places),
        )
        return sparse.csr_array((values, columns, starts), (len(used), widths.sum())), wiring


def require_listable(space: Space[Any], advice: str = "") -> None:
    if math.prod(choices(space)[1].tolist()) > _LISTED_ACTIONS:
        raise ValueError(f"there are too many joint actions to list{advice}")

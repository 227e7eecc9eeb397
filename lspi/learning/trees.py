"""Small trees whose loss differs from row to row.

A greedy split seldom changes which action is cheapest, so greed on the loss itself stalls. So a
tree is grown too large on a smooth loss, and cut back to the best subtree of the wanted size. Each
test is then chosen again with the rest held fixed.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.policies.rules import Conditions
from lspi.policies.variables import Variable

_OVERGROWTH, _ROUNDS = 3, 3

Leaf: TypeAlias = Callable[[FloatArray], FloatArray]
"""From the sums of rows' statistics, weight last, to c such that a row's loss is c · statistics."""


def cheapest(sums: FloatArray) -> FloatArray:
    """The statistics are costs, and a leaf pays the least of them."""
    return 1.0 * (sums[..., :-1].argmin(axis=-1)[..., None] == np.arange(sums.shape[-1]))


def mean(sums: FloatArray) -> FloatArray:
    """The statistics are weighted targets, and the loss is their squared error less a constant."""
    means = sums[..., :-1] / np.where(sums[..., -1:] > 0, sums[..., -1:], np.inf)
    return np.concatenate([-2 * means, (means**2).sum(axis=-1, keepdims=True)], axis=-1)


class Loss(NamedTuple):
    statistics: FloatArray
    leaf: Leaf

    @classmethod
    def of(cls, values: FloatArray, weights: FloatArray, leaf: Leaf) -> "Loss":
        return cls(np.column_stack([values * weights[:, None], weights]), leaf)

    def of_sums(self, sums: FloatArray) -> FloatArray:
        return (self.leaf(sums) * sums).sum(axis=-1)


class _Test(NamedTuple):
    variable: int
    passing: BoolArray
    """For each of its codes."""


@dataclass(eq=False)
class _Node:
    rows: IntArray
    test: _Test | None = None
    children: list["_Node"] = field(default_factory=list)
    """The one for rows that pass comes first."""

    def leaves(self) -> Iterator["_Node"]:
        if not self.children:
            yield self
        for child in self.children:
            yield from child.leaves()


class TreeLearner:
    def __init__(self, variables: Sequence[Variable], points: FloatArray) -> None:
        self._variables, self._rows = variables, np.arange(len(points))
        self._codes = np.array([each.codes(points) for each in variables], np.int32)
        self._starts = np.cumsum([0, *(each.size for each in variables)], dtype=np.int32)

    def fit(
        self, loss: Loss, smooth: Loss, leaves: int, tolerance: float, price: float = 0.0
    ) -> Conditions:
        """The smallest tree that gains all but that share of what the best of `leaves` gains.

        Each leaf adds its `price` to the loss.
        """
        root = _Node(self._rows)
        for _ in range(_ROUNDS if self._variables else 0):
            self._grow(root, smooth, _OVERGROWTH * leaves)
            root = self._pruned(root, loss, leaves, 0.0, price)
            self._grow(root, loss, leaves)
            self._retest(root, loss)
        return self._conditions(self._pruned(root, loss, leaves, tolerance, price))

    def _best_test(
        self, rows: IntArray, statistics: FloatArray, leaf: Leaf
    ) -> tuple[float, _Test | None]:
        """The test that lowers these rows' loss most, and by how much."""
        width, total, loss = len(self._codes), statistics.sum(axis=0), Loss(statistics, leaf)
        cells = (self._codes[:, rows].T + self._starts[:-1]).ravel()
        firsts, shape = np.arange(0, len(cells) + 1, width), (self._starts[-1], len(rows))
        by_code = sparse.csc_array((np.ones(len(cells)), cells, firsts), shape) @ statistics
        whole = float(loss.of_sums(total))
        slight = 1e-9 * (abs(whole) + float(loss.of_sums(abs(total))))
        most, found = 0.0, None
        for number, sums in enumerate(np.split(by_code, self._starts[1:-1])):
            if total[-1] <= 0 or not len(splits := self._variables[number].splits(sums)):
                continue
            passing = splits @ sums
            gains = whole - loss.of_sums(passing) - loss.of_sums(total - passing)
            gains[abs(passing[:, -1] / total[-1] - 0.5) > 0.5 - 1e-9] = 0.0
            if gains.max() > most + abs(slight):
                best = np.argmax(gains >= gains.max() - abs(slight))
                most, found = gains[best], _Test(number, splits[best])
        return most, found

    def _passes(self, test: _Test, rows: IntArray) -> BoolArray:
        return test.passing[self._codes[test.variable, rows]]

    def _grow(self, root: _Node, loss: Loss, leaves: int) -> None:
        """Always at the leaf that gains most."""
        waiting: list[tuple[float, int, _Node, _Test]] = []
        fresh, order = list(root.leaves()), count()
        for _ in range(leaves - len(fresh)):
            for node in fresh:
                gain, test = self._best_test(node.rows, loss.statistics[node.rows], loss.leaf)
                if test is not None:
                    heapq.heappush(waiting, (-gain, next(order), node, test))
            if not waiting:
                return
            *_, node, node.test = heapq.heappop(waiting)
            passes = self._passes(node.test, node.rows)
            fresh = node.children = [_Node(node.rows[passes]), _Node(node.rows[~passes])]

    def _pruned(
        self, root: _Node, loss: Loss, leaves: int, tolerance: float, price: float
    ) -> _Node:
        def subtrees(node: _Node) -> list[tuple[float, _Node]]:
            """The best with one leaf, the best with two, and so on."""
            sums = loss.statistics[node.rows].sum(axis=0)
            alone = float(loss.of_sums(sums)) + price, _Node(node.rows)
            if not (node.children and sums[-1]):
                return [alone]
            reached = [own for own in node.children if loss.statistics[own.rows, -1].any()]
            if len(reached) == 1:  # A new test above it has left this one nothing to tell apart.
                return subtrees(reached[0])
            first, second = map(subtrees, node.children)
            found = [alone]
            for extra in range(min(len(first) + len(second), leaves) - 1):
                shares = range(max(extra - len(second) + 1, 0), min(extra + 1, len(first)))
                total, i = min((first[i][0] + second[extra - i][0], i) for i in shares)
                found.append(
                    (total, _Node(node.rows, node.test, [first[i][1], second[extra - i][1]]))
                )
            return found

        losses, trees = zip(*subtrees(root), strict=True)
        slack = tolerance * (losses[0] - min(losses)) + 1e-9 * abs(losses[0])
        return next(t for own, t in zip(losses, trees, strict=True) if own <= min(losses) + slack)

    def _retest(self, root: _Node, loss: Loss) -> None:
        answers = {
            each: loss.leaf(loss.statistics[each.rows].sum(axis=0)) for each in root.leaves()
        }

        def losses(node: _Node, rows: IntArray) -> FloatArray:
            if node.test is None:
                return loss.statistics[rows] @ answers[node]
            found, passes = np.empty(len(rows)), self._passes(node.test, rows)
            for child, own in zip(node.children, (passes, ~passes), strict=True):
                found[own] = losses(child, rows[own])
            return found

        def exchange(node: _Node, before: _Test, rows: IntArray) -> None:
            extra = losses(node.children[0], rows) - losses(node.children[1], rows)
            either = np.column_stack([extra, 0 * extra, loss.statistics[rows, -1]])
            if (test := self._best_test(rows, either, cheapest)[1]) is not None:
                passes, present = self._passes(test, rows), extra @ self._passes(before, rows)
                if min(extra @ passes, extra @ ~passes) < present - 1e-9 * abs(extra).sum():
                    node.test = test
                    node.children = node.children[:: 1 if extra @ passes < extra @ ~passes else -1]

        def visit(node: _Node, rows: IntArray) -> None:
            node.rows = rows
            if node.test is None:
                return
            if any(child.children for child in node.children):
                exchange(node, node.test, rows)
            else:  # Between two leaves the best test can be found, along with their answers.
                node.test = self._best_test(rows, loss.statistics[rows], loss.leaf)[1] or node.test
            passes = self._passes(node.test, rows)
            visit(node.children[0], rows[passes])
            visit(node.children[1], rows[~passes])

        visit(root, self._rows)

    def _conditions(self, root: _Node) -> Conditions:
        leaves = {leaf: number for number, leaf in enumerate(root.leaves())}
        allowed: dict[int, Array] = {}
        nodes = [root]
        for node in nodes:  # It grows, level by level, so the main variables are named first.
            if (test := node.test) is None:
                continue
            own = allowed.setdefault(test.variable, np.ones((len(test.passing), len(leaves)), bool))
            for child, codes in zip(node.children, (test.passing, ~test.passing), strict=True):
                own[:, [leaves[leaf] for leaf in child.leaves()]] &= codes[:, None]
            nodes += node.children
        return Conditions(
            [self._variables[i] for i in allowed], list(allowed.values()), len(leaves)
        )

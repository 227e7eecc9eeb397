"""A plan for variable elimination over a sum of small tables (thesis §6.4).

Each step removes one variable. Its clique has an entry for each setting of that variable and its
neighbours; an entry adds up one cell of each table it reads, and the best entry over the variable
becomes a cell of a new table, the step's message. The same entries are the constraints of the
cost network in the factored LP, and the cells of the local distributions.
"""

import heapq
import math
from collections.abc import Sequence
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from lspi._utils.arrays import Array, IntArray, Matrix

MAX_READS = 50_000_000
_EXACT_FILL = 16


class Steps(NamedTuple):
    """The plan as kernels read it. A buffer holds all input tables, then all messages."""

    variables: IntArray
    sizes: IntArray
    entry_starts: IntArray
    read_starts: IntArray
    reads: Array
    """For each entry in turn, the buffer cells that it adds."""
    message_starts: IntArray
    rest_starts: IntArray
    rest: IntArray
    """Each step's other variables. They are eliminated later, and index its message."""


def require_room(cells: int, scope: Sequence[int], names: Sequence[Any], width: int) -> None:
    if cells > MAX_READS:
        involved = [names[variable] for variable in sorted(scope)]
        raise ValueError(
            f"these factors have induced width {width}: they couple {involved} in one table, and "
            f"all tables together would need over {MAX_READS:,} cells. Use factors over fewer "
            "agents, or with fewer cycles among them"
        )


def _cliques(sizes: Sequence[int], scopes: Sequence[Sequence[int]]) -> list[tuple[int, ...]]:
    """Greedy order: fewest new edges, then smallest table. A clique ends with its variable."""
    neighbours: list[set[int]] = [set() for _ in sizes]
    for scope in scopes:
        for variable in scope:
            neighbours[variable].update(other for other in scope if other != variable)

    def cost(variable: int) -> tuple[float, float, int]:
        near = neighbours[variable]
        if len(near) > _EXACT_FILL:
            return math.inf, len(near), variable
        fill = sum(b not in neighbours[a] for a, b in combinations(near, 2))
        return fill, math.prod(sizes[other] for other in near) * sizes[variable], variable

    current = {variable: cost(variable) for variable in range(len(sizes))}
    queue, cliques = sorted(current.values()), []
    while queue:
        variable = (entry := heapq.heappop(queue))[2]
        if current.get(variable) != entry:
            continue
        del current[variable]
        near = neighbours[variable]
        cliques.append((*sorted(near), variable))
        for other in near:
            neighbours[other] |= near
            neighbours[other] -= {other, variable}
        # New edges also lower the fill of whoever neighbours both of their ends.
        for other in near.union(*(neighbours[other] for other in near if 0 < entry[0] < math.inf)):
            current[other] = cost(other)
            heapq.heappush(queue, current[other])
    return cliques


def elimination_size(sizes: Sequence[int], scopes: Sequence[Sequence[int]]) -> int:
    """How many entries the plan for these tables would have."""
    return sum(math.prod(sizes[v] for v in clique) for clique in _cliques(sizes, scopes))


def cells_of(clique: Sequence[int], scope: Sequence[int], sizes: Sequence[int]) -> IntArray:
    """For each entry of the clique, its cell in a table over `scope`. Both are row-major."""
    strides = {v: math.prod(sizes[w] for w in scope[i + 1 :]) for i, v in enumerate(scope)}
    cells = np.zeros(1, np.int64)
    for variable in clique:
        cells = np.add.outer(cells, strides.get(variable, 0) * np.arange(sizes[variable])).ravel()
    return cells


class Elimination:
    """Tables over `scopes` lie end to end, each in row-major order."""

    def __init__(
        self,
        sizes: Sequence[int],
        scopes: Sequence[Sequence[int]],
        names: Sequence[Any] | None = None,
    ) -> None:
        self.variables = len(sizes)
        self.cliques = _cliques(sizes, scopes)
        widest = max(self.cliques, key=len, default=())
        self.width = len(widest) - 1
        # A last step over a variable of one value gathers whatever depends on nothing.
        sizes, cliques = [*map(int, sizes), 1], [*self.cliques, (self.variables,)]
        position = {clique[-1]: step for step, clique in enumerate(cliques)}
        tables = [*map(tuple, scopes), *(clique[:-1] for clique in cliques)]
        inputs: list[list[int]] = [[] for _ in cliques]
        for number, scope in enumerate(tables[:-1]):
            inputs[min((position[v] for v in scope), default=-1)].append(number)
        entries = [math.prod(sizes[v] for v in clique) for clique in cliques]
        reads = [count * len(read) for count, read in zip(entries, inputs, strict=True)]
        require_room(sum(reads) + sum(entries), widest, names or range(len(sizes)), self.width)

        starts = np.cumsum([0, *(math.prod(sizes[v] for v in scope) for scope in tables)])
        self.table_size, self.size = int(starts[len(scopes)]), sum(entries)
        cells = [
            np.column_stack([starts[t] + cells_of(clique, tables[t], sizes) for t in read]).ravel()
            for clique, read in zip(cliques, inputs, strict=True)
            if read
        ]
        self.steps = Steps(
            np.array([clique[-1] for clique in cliques]),
            np.array(sizes),
            np.cumsum([0, *entries]),
            np.cumsum([0, *reads]),
            np.concatenate([np.zeros(0), *cells]).astype(np.uint32),
            starts[len(scopes) :].copy(),
            np.cumsum([0, *(len(clique) - 1 for clique in cliques)]),
            np.array([v for clique in cliques for v in clique[:-1]], np.int64),
        )

    @cached_property
    def _reads(self) -> Matrix:
        steps = self.steps
        entries = np.diff(steps.entry_starts)
        starts = np.cumsum([0, *np.repeat(np.diff(steps.read_starts) // entries, entries)])
        shape = (self.size, steps.message_starts[-1])
        return sparse.csr_array((np.ones(starts[-1]), steps.reads.astype(np.int64), starts), shape)

    @cached_property
    def table_reads(self) -> Matrix:
        """(entries, table cells). Its transpose takes local distributions to tables' marginals."""
        return self._reads[:, : self.table_size]

    @cached_property
    def flow(self) -> Matrix:
        """(entries, message cells): +1 for the cell an entry bounds, −1 for each that it reads.

        Local distributions x are consistent exactly if xᵀ · flow is 1 in the last cell, else 0.
        """
        steps = self.steps
        choices = np.repeat(steps.sizes[steps.variables], np.diff(steps.message_starts))
        own = sparse.eye_array(len(choices), format="csr")[np.repeat(range(len(choices)), choices)]
        return own - self._reads[:, self.table_size :]

"""What a team's small tables may be indexed by, each as a whole number for every row."""

import math
from collections.abc import Iterable
from itertools import combinations
from typing import TypeAlias

import numpy as np

from lspi._utils.arrays import FloatArray, IntArray
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.positions import own_columns
from lspi.data.schema import Schema
from lspi.features.basis import as_points
from lspi.features.factored import Factor
from lspi.features.grid import Grid
from lspi.features.learned import FEW_VALUES, are_nested

Term: TypeAlias = frozenset[int]
"""The variables of one table, by number."""

_BINS, _MOST_GAPS = 4, 150


def _edges(values: FloatArray) -> tuple[FloatArray, bool]:
    """Where to cut a variable, and whether that keeps all its values apart."""
    if len(distinct := np.unique(values)) <= FEW_VALUES:
        return (distinct[1:] + distinct[:-1]) / 2, True
    edges = np.unique(np.quantile(values, np.arange(1, _BINS) / _BINS))
    return (edges[edges < distinct[-1]] if edges[0] < distinct[-1] else distinct[-2:-1]), False


class CodedVariables:
    """The agents' actions come first, then the distinct columns, then gaps between columns."""

    def __init__(self, data: Dataset, schema: Schema) -> None:
        points, self._schema = as_points(data.observations), schema
        self.agents = len(schema.action_counts)
        firsts, self._copies = RowIndex(points[:: len(points) // 20_000 + 1].T).groups()
        self.plain = self.agents + np.arange(len(firsts))
        """Those that are a column."""
        self.binned = set[int]()
        """Those whose codes do not keep all their values apart."""
        self._places, self._cuts = [(int(column), -1) for column in firsts], []
        codes, ranges = list((data.actions - schema.first_actions).T.astype(np.uint16)), {}
        for variable, column in zip(self.plain.tolist(), firsts.tolist(), strict=True):
            edges, is_exact = _edges(values := np.ascontiguousarray(points[:, column]))
            self._cuts.append(edges)
            codes.append(np.searchsorted(edges, values).astype(np.uint16))
            if not is_exact:
                self.binned.add(variable)
            elif len(edges) > 1 and not np.any(values % 1):
                ranges[column] = values.min(), values.max()
        pairs = [
            (a, b)
            for a, b in combinations(ranges, 2)
            if are_nested(ranges[a], ranges[b]) and max(np.ptp(ranges[a]), np.ptp(ranges[b])) > 2
        ]
        for a, b in pairs if len(pairs) <= _MOST_GAPS else ():
            # Beyond a few steps, the direction matters more than the distance.
            gaps = (points[:, a] - points[:, b]).clip(-2, 2)
            self._places.append((a, b))
            self._cuts.append(edges := _edges(gaps)[0])
            codes.append(np.searchsorted(edges, gaps).astype(np.uint16))
        self.codes = np.array(codes)
        """(variables, rows). Each lies below its variable's entry of `sizes`."""
        self.sizes = np.array([*schema.action_counts, *(len(own) + 1 for own in self._cuts)])

    def observed_by(self, agent: int) -> list[int]:
        """What the agent observes itself, which by default is everything."""
        if (stated := own_columns(self._schema)) is None:
            return self.plain.tolist()
        return np.unique(self.plain[self._copies[stated[agent]]]).tolist()

    def scope(self, term: Term) -> tuple[int, ...]:
        """Its agents."""
        return tuple(sorted(variable for variable in term if variable < self.agents))

    def size(self, term: Term) -> int:
        return math.prod(self.sizes[list(term)].tolist())

    def cells(self, term: Term, rows: int | None = None) -> IntArray:
        """The cell of its table that each row falls in, or each of the first `rows`."""
        cells = np.zeros(self.codes[0, :rows].shape, np.int64)
        for variable in sorted(term):
            cells *= self.sizes[variable]
            cells += self.codes[variable, :rows]
        return cells

    def columns(self, variables: Iterable[int]) -> list[int]:
        """Those of the observation that the variables read."""
        places = (self._places[v - self.agents] for v in variables if v >= self.agents)
        return list(dict.fromkeys(column for pair in places for column in pair if column >= 0))

    def factor(self, term: Term) -> Factor:
        own = sorted(v - self.agents for v in term if v >= self.agents)
        columns = self.columns(sorted(term)) or [0]
        places = [[-1 if c < 0 else columns.index(c) for c in self._places[v]] for v in own]
        edges = np.concatenate([[], *(self._cuts[v] for v in own)])
        grid = Grid(np.array(places, np.int64), self.sizes[self.agents :][own], edges)
        return Factor([self._schema.roles.agents[a] for a in self.scope(term)], grid, columns)

"""Bases for teams: Q is a sum of terms that each depend on a few agents' actions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray, integers
from lspi._utils.docstrings import documented_like
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis
from lspi.features.grid import Grid
from lspi.features.indicators import Bins, Tabular
from lspi.features.smooth import Polynomial
from lspi.storage.registry import saved_type


@saved_type
@dataclass(eq=False)
class Factor:
    """A term of Q, with a block of weights for each joint action of its agents.

    Parameters
    ----------
    agents
        Names or column numbers. An empty list makes a term of the state alone.
    features
        A function, a basis or a transformer.
    columns
        The part of the flattened observation that the features see. By default all.
    """

    agents: Any
    features: Any
    columns: Any = None

    def __post_init__(self) -> None:
        self.agents = (
            [self.agents] if isinstance(self.agents, str | int | np.integer) else list(self.agents)
        )
        if self.columns is not None:
            self.columns = integers("columns", self.columns).ravel()

    def scope(self, names: Sequence[Any]) -> list[int]:
        scope = []
        for agent in self.agents:
            if agent in names:
                scope.append(names.index(agent))
            elif isinstance(agent, int | np.integer) and 0 <= agent < len(names):
                scope.append(int(agent))
            else:
                raise ValueError(f"a factor names {agent!r}, but the agents are {list(names)}")
        if len(set(scope)) < len(scope):
            raise ValueError(f"a factor names an agent twice: {self.agents}")
        return scope


@dataclass(eq=False)
class Slots:
    """Slot s of row i holds feature `active[i, s]` of factor `factors[s]`, or -1 for none."""

    factors: IntArray
    widths: IntArray
    active: Array
    values: FloatArray | None
    """None if they are all 1."""

    def __len__(self) -> int:
        return len(self.active)

    def __getitem__(self, rows: Any) -> Self:
        values = None if self.values is None else self.values[rows]
        return replace(self, active=self.active[rows], values=values)


@saved_type
@dataclass(eq=False)
class Factored(Basis):
    """What a list of factors becomes.

    Parameters
    ----------
    factors
        Each with a `Basis` as its features.
    """

    factors: list[Factor]

    @documented_like(Basis.fit)
    def fit(self, dataset: Dataset) -> Self:
        def fitted(factor: Factor) -> Factor:
            seen = dataset if factor.columns is None else dataset.observing(factor.columns)
            return replace(factor, features=factor.features.fit(seen))

        return type(self)([fitted(factor) for factor in self.factors])

    @cached_property
    def _runs(self) -> list[tuple[Basis, Any]]:
        """Neighbouring factors that have the same basis, with a row of columns for each."""
        runs: list[tuple[Basis, list[Any]]] = []
        for factor in self.factors:
            if runs and _alike(*runs[-1], factor):
                runs[-1][1].append(factor.columns)
            else:
                runs.append((factor.features, [factor.columns]))
        return [(basis, None if each[0] is None else np.array(each)) for basis, each in runs]

    def transform(self, observations: Array) -> Slots:
        rows, parts = len(observations), []
        flat, runs = observations.reshape(rows, -1), []
        for basis, columns in self._runs:
            seen = (
                observations
                if columns is None
                else flat.take(columns, axis=1).reshape(-1, columns.shape[1])
            )
            parts.append(part := basis.active(seen))
            runs.append((len(seen) // rows, part.columns.shape[1], part.size))
        active = _side_by_side([p.columns for p in parts], rows, np.int32)
        values = None
        if any(part.values is not None for part in parts):
            filled = [np.ones(p.columns.shape) if p.values is None else p.values for p in parts]
            values = _side_by_side(filled, rows, np.float64)
        return Slots(*_owners(*runs), active, values)


def _side_by_side(parts: list[Array], rows: int, dtype: Any) -> Array:
    if len(parts) == 1:
        return parts[0].astype(dtype, order="C").reshape(rows, -1)
    return np.ascontiguousarray(np.hstack([part.reshape(rows, -1) for part in parts], dtype=dtype))


@lru_cache(64)
def _owners(*runs: tuple[int, int, int]) -> tuple[IntArray, IntArray]:
    """Each slot's factor and each factor's width, from the runs' factors, slots and widths."""
    counts, slots, widths = np.array(runs).T
    return np.arange(counts.sum()).repeat(slots.repeat(counts)), widths.repeat(counts)


def _alike(basis: Any, columns: list[Any], factor: Factor) -> bool:
    """By value, since a loaded agent has a copy of the basis in each factor."""
    return (
        type(basis) is type(factor.features) in (Tabular, Bins, Polynomial, Grid)
        and factor.columns is not None
        and np.shape(columns[0]) == factor.columns.shape
        and all(
            np.array_equal(getattr(basis, f.name), getattr(factor.features, f.name))
            for f in fields(basis)
        )
    )

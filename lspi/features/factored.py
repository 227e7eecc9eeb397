"""Bases for teams: Q is a sum of terms that each depend on a few agents' actions."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, is_dataclass, replace
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import Array, FloatArray, IntArray, integers
from lspi._utils.docstrings import documented_like
from lspi.data.columns import REQUIRED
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
    shared
        A name. Factors with the same one have the same weights, so alike agents learn from each
        other's samples. Their agents and columns must come in matching order.
    """

    agents: Any
    features: Any
    columns: Any = None
    shared: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.shared, str | None):
            raise TypeError(f"shared is a name for the alike factors, not {self.shared!r}")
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
            if factor.shared is None:
                return replace(factor, features=factor.features.fit(_seen(dataset, [factor])))
            # Shared weights must mean the same to all, so one basis is fitted to all that they see.
            alike = [f for f in self.factors if _are_twins(f, factor)]
            if alike[0] not in pooled:
                pooled[alike[0]] = factor.features.fit(_seen(dataset, alike))
            return replace(factor, features=pooled[alike[0]])

        pooled: dict[Factor, Basis] = {}
        return type(self)([fitted(factor) for factor in self.factors])

    @cached_property
    def _runs(self) -> list[tuple[Basis, Any]]:
        """Neighbouring factors that have the same basis, with a row of columns for each."""
        runs: list[tuple[Basis, list[Any]]] = []
        for factor in self.factors:
            if runs and _continues_run(*runs[-1], factor):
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
    flat = [part.reshape(rows, -1) for part in parts]
    return np.ascontiguousarray(np.concatenate(flat, axis=1, dtype=dtype))


@lru_cache(64)
def _owners(*runs: tuple[int, int, int]) -> tuple[IntArray, IntArray]:
    """Each slot's factor and each factor's width, from the runs' factors, slots and widths."""
    counts, slots, widths = np.array(runs).T
    return np.arange(counts.sum()).repeat(slots.repeat(counts)), widths.repeat(counts)


def _seen(dataset: Dataset, factors: list[Factor]) -> Dataset:
    """The data as each of the factors sees it, one after another."""
    if factors[0].columns is None:
        return dataset
    parts = [dataset.observing(factor.columns) for factor in factors]
    if len(parts) == 1:
        return parts[0]
    columns = [np.concatenate([getattr(part, name) for part in parts]) for name in REQUIRED]
    return Dataset(*columns, action_space=dataset.action_space, copy=False)


def _same_setting(one: Any, other: Any) -> bool:
    if hasattr(one, "get_params") and type(one) is type(other):
        return repr(one.get_params()) == repr(other.get_params())
    return one is other or np.array_equal(one, other)


def _same_basis(one: Any, other: Any) -> bool:
    """By value, since each factor may have a copy of its own."""
    return one is other or (
        type(one) is type(other)
        and is_dataclass(one)
        and all(_same_setting(getattr(one, f.name), getattr(other, f.name)) for f in fields(one))
    )


def _are_twins(one: Factor, other: Factor) -> bool:
    match = (one.shared, np.shape(one.columns)) == (other.shared, np.shape(other.columns))
    return match and _same_basis(one.features, other.features)


def _continues_run(basis: Basis, columns: list[Any], factor: Factor) -> bool:
    """Whether one call of `basis` can serve this factor too, since it treats each row alone."""
    return (
        type(basis) in (Tabular, Bins, Polynomial, Grid)
        and factor.columns is not None
        and np.shape(columns[0]) == factor.columns.shape
        and _same_basis(basis, factor.features)
    )

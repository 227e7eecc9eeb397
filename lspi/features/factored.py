"""Bases for teams: Q is a sum of terms that each depend on a few agents' actions."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lspi.arrays import Array, FloatArray, IntArray, integers
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis


@dataclass(eq=False)
class Factor:
    """A term of Q with a block of weights for each joint action of `agents`.

    `agents` are names or column numbers; none makes a term of the state alone. `features` is a
    function, a basis or a transformer. It sees the observation's `columns`, by default all.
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


@dataclass(eq=False)
class Factored(Basis):
    """What a list of factors becomes. Each one's `features` is a `Basis` here."""

    factors: list[Factor]

    def fit(self, dataset: Dataset) -> Self:
        def fitted(factor: Factor) -> Factor:
            seen = dataset if factor.columns is None else dataset.observing(factor.columns)
            return replace(factor, features=factor.features.fit(seen))

        return type(self)([fitted(factor) for factor in self.factors])

    def transform(self, observations: Array) -> Slots:
        by_column = observations.reshape(len(observations), -1).T.copy()
        parts = [
            factor.features.active(
                observations if factor.columns is None else by_column[factor.columns].T
            )
            for factor in self.factors
        ]
        # Stacked by slot and then turned, since writing one column at a time is slow.
        active = np.vstack([part.columns.T for part in parts], dtype=np.int32).T.copy()
        values = None
        if any(part.values is not None for part in parts):
            values = np.hstack(
                [np.ones(p.columns.shape) if p.values is None else p.values for p in parts]
            )
        factors = np.repeat(np.arange(len(parts)), [part.columns.shape[1] for part in parts])
        return Slots(factors, np.array([part.size for part in parts]), active, values)

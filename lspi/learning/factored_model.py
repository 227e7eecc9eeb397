"""Expectations under a factored model, as tables over few variables."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from lspi._utils.arrays import FloatArray, IntArray, all_settings
from lspi.data.schema import Schema
from lspi.envs.simulator import Part
from lspi.features.factored import Factor
from lspi.features.indicators import Tabular
from lspi.solvers.elimination import cells_of, require_room


class FactoredModel:
    """A factored model. Its variables are the state's columns, and then the agents' actions."""

    def __init__(self, parts: list[Part], schema: Schema) -> None:
        space: Any = schema.observation_space
        counts = space.nvec if isinstance(space, spaces.MultiDiscrete) else space.high + 1
        self.parts, self.columns = parts, len(counts)
        self.sizes = [*map(int, counts), *schema.action_counts.tolist()]
        self.names = [*(f"column {i}" for i in range(len(counts))), *schema.roles.agents]

    def scope(self, parts: list[Part]) -> list[int]:
        """Actions first, as a factor's weights have them."""
        agents = dict.fromkeys(self.columns + a for part in parts for a in part.agents)
        return [*agents, *dict.fromkeys(column for part in parts for column in part.reads)]

    def settings(self, variables: list[int], width: int = 1) -> IntArray:
        sizes = [self.sizes[v] for v in variables]
        require_room(math.prod(sizes) * width, variables, self.names, len(variables) - 1)
        return all_settings(sizes)

    def expected(self, columns: list[int], table: FloatArray) -> tuple[list[int], FloatArray]:
        """E table(s′) as a table of its own, and that one's scope."""
        parts = [part for part in self.parts if set(part.columns) & set(columns)]
        scope, reached = self.scope(parts), [c for part in parts for c in part.columns]
        outcomes = math.prod(self.sizes[c] for c in reached)
        probabilities = np.ones((len(self.settings(scope, outcomes)), 1))
        for part in parts:
            own = part.chances[cells_of(scope, self.scope([part]), self.sizes)]
            probabilities = (probabilities[:, :, None] * own[:, None]).reshape(len(own), -1)
        return scope, probabilities @ table[cells_of(reached, columns, self.sizes)]

    def as_factor(self, scope: list[int]) -> Factor:
        reads = [v for v in scope if v < self.columns]
        agents = [self.names[v] for v in scope if v >= self.columns]
        return Factor(agents, Tabular(self.settings(reads)), reads)

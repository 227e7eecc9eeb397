"""Teams whose Q is a sum of factors. The argmax is variable elimination."""

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray, floats
from lspi.agents.base import Task
from lspi.agents.kinds import require_team
from lspi.agents.least_squares.factored import FactoredLayout
from lspi.agents.linear.agent import LinearAgent
from lspi.agents.players import MultiAgent
from lspi.data.dataset import Dataset
from lspi.data.roles import SIDES
from lspi.data.spaces import joint_actions, members
from lspi.features.basis import Basis
from lspi.features.factored import Factor, Factored
from lspi.solvers.elimination import Elimination
from lspi.solvers.team_kernels import maximise

_UNFACTORED_ACTIONS = 256
_LISTED_ACTIONS = 4096


def overwhelming(tables: FloatArray) -> FloatArray:
    """For each row, more than any two joint actions' sums can differ by."""
    total = abs(tables).sum(axis=1, keepdims=True)
    return np.where(total > 0, 2 * total, 1.0)


def best_joint(
    layout: Any, features: Any, weights: FloatArray, masks: BoolArray | None
) -> IntArray:
    """Among legal joint actions, the best of those that rest on the fewest cells without data."""
    tables = layout.checked_values(features, weights)
    if (known := layout.supported(features)) is not None:
        tables -= overwhelming(tables) * ~known
    if masks is not None:
        tables[layout.barred(masks) > 0] = -np.inf
    return maximise(layout.planner.steps, tables)[1]


class FactoredAgent(MultiAgent, LinearAgent):
    @abstractmethod
    def _plans(self, layout: Any) -> list[Elimination]:
        """Each side's."""

    def _fitted_basis(self, data: Any, task: Task) -> Basis:
        if not isinstance(self.features, list | tuple | Factor | Factored):
            if math.prod(task.action_counts.tolist()) > _UNFACTORED_ACTIONS:
                raise ValueError(
                    f"{len(task.action_counts)} agents have too many joint actions to give each "
                    "its own weights: pass features as a list of lspi.features.Factor"
                )
            everyone = task.roles(self.opposed).agents
            return Factored([Factor(everyone, super()._fitted_basis(data, task))])
        return super()._fitted_basis(data, task)

    def _factored_layout(self, basis: Basis, task: Task, observations: Array) -> Any:
        assert isinstance(basis, Factored)
        names = task.roles(self.opposed).agents
        example = basis.transform(observations[[0, -1]])
        layout = FactoredLayout(basis, task, example, names)
        layout.witness = None if example.values is None else (observations[0].tobytes(), example)
        return layout

    def q_values(self, observations: Any, actions: Any = None) -> FloatArray:
        """Q of the given joint actions or, for a small team, of all, with an axis an agent."""
        task = self.task_
        batch, single = task.observations(observations)
        tables = self._values(batch)[1]
        if actions is not None:
            joint = np.broadcast_to(
                floats("actions", actions), (len(batch), len(task.action_counts))
            )
            chosen = self._layout.action_indices(members("actions", joint, task.action_space))
            values = np.einsum("nc,nc->n", tables, chosen)
        elif math.prod(task.action_counts.tolist()) <= _LISTED_ACTIONS:
            everything = self._layout.action_indices(joint_actions(task.action_space))
            values = (tables @ everything.T).reshape(len(batch), *task.action_counts)
        else:
            raise ValueError("there are too many joint actions to list: pass the actions to value")
        return values[0] if single else values

    def communication(self, side: str = "max") -> dict[Any, list[Any]]:
        """Whom each of that side's agents must talk to in order to choose its action."""
        names = self.roles_.names(side)
        partners: list[set[int]] = [set() for _ in names]
        for *others, agent in self._plans(self._layout)[SIDES.index(side)].cliques:
            partners[agent].update(others)
            for other in others:
                partners[other].add(agent)
        return {name: [names[i] for i in sorted(partners[n])] for n, name in enumerate(names)}


class TeamAgent(FactoredAgent):
    opposed = False

    def _check_data(self, dataset: Dataset, task: Task) -> None:
        require_team(self, task)

    def _layout_for(self, basis: Basis, task: Task, observations: Array) -> Any:
        layout = self._factored_layout(basis, task, observations)
        layout.planner = Elimination(layout.sizes, layout.scopes, task.roles(opposed=False).agents)
        return layout

    def _plans(self, layout: Any) -> list[Elimination]:
        return [layout.planner]

    def _play(
        self, observations: Array, masks: BoolArray | None, side: str, rng: Generator
    ) -> Array:
        return best_joint(self._layout, self._layout.features(observations), self.weights_, masks)

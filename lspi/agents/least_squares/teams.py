"""What the two agents with a factored basis share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lspi.agents.base import Task
from lspi.agents.least_squares.agent import LeastSquaresAgent
from lspi.agents.least_squares.factored import FactoredLayout
from lspi.agents.least_squares.problem import Chooser
from lspi.agents.players import MultiAgent
from lspi.arrays import Array, FloatArray, floats
from lspi.data.spaces import joint_actions, members
from lspi.features.basis import Basis
from lspi.features.factored import Factor, Factored
from lspi.policies import Uniform, as_policy
from lspi.roles import SIDES
from lspi.solvers.elimination import Elimination
from lspi.threads import users_code

_UNFACTORED_ACTIONS = 256
_LISTED_ACTIONS = 4096


@dataclass(eq=False)
class FactoredAgent(MultiAgent, LeastSquaresAgent):
    def _plans(self, layout: Any) -> list[Elimination]:
        raise NotImplementedError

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
        return FactoredLayout(basis, task, basis.transform(observations[[0, -1]]), names)

    def _following(self, policy: Any, layout: Any, task: Task) -> Chooser:
        if isinstance(policy, FactoredAgent) and self._same_cells(policy._layout, layout):
            return lambda shard: policy._choice(shard.data)  # Its exact mix, not a draw from it.
        actor, seed = as_policy(policy, task.observation_space, task.action_space), self.seed or 0

        def choose(shard: Any) -> FloatArray:
            data, masks = shard.data, shard.next_masks
            if isinstance(actor, Uniform):
                return shard.layout.uniform(len(data), masks)
            going, joint = np.flatnonzero(~data.terminated), data.actions.copy()
            if len(going):
                seen, legal = data.next_observations[going], None if masks is None else masks[going]
                with users_code:
                    chosen = actor.choose(seen, legal, np.random.default_rng(seed))
                joint[going] = members("the policy's actions", chosen, task.action_space)
            return shard.layout.action_indices(joint)

        return choose

    @staticmethod
    def _same_cells(first: Any, second: Any) -> bool:
        return (first.scopes, first.sizes) == (second.scopes, second.sizes)

    def _choice(self, data: Any) -> FloatArray:
        features = self._layout.features(data.next_observations)
        return self._chances(self._layout, features, self.weights_, data.next_action_masks)

    def _chances(self, layout: Any, features: Any, weights: FloatArray, masks: Any) -> FloatArray:
        """The chance of each table cell under the policy that is greedy for `weights`."""
        raise NotImplementedError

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


def overwhelming(tables: FloatArray) -> FloatArray:
    """For each row, more than any two joint actions' sums can differ by."""
    total = abs(tables).sum(axis=1, keepdims=True)
    return np.where(total > 0, 2 * total, 1.0)

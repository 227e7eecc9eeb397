"""Planning for a team from its factored model (thesis §9.5)."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces
from scipy import sparse

from lspi._utils.arrays import FloatArray, IntArray, all_settings
from lspi.agents.base import Task
from lspi.agents.linear.agent import fit_record
from lspi.agents.linear.teams import TeamAgent
from lspi.agents.report import Iteration, Report
from lspi.data.dataset import Dataset
from lspi.envs.inspection import recorded_env, require_simulator
from lspi.envs.simulator import Part
from lspi.episodes.collection import collect
from lspi.features.factored import Factor, Factored
from lspi.features.indicators import Tabular
from lspi.solvers.approximate_lp import least_upper_bound
from lspi.solvers.elimination import Elimination, cells_of, require_room
from lspi.solvers.running import dense
from lspi.storage.registry import saved_type


class _Network:
    """A factored model. Its variables are the state's columns, and then the agents' actions."""

    def __init__(self, parts: list[Part], task: Task) -> None:
        space: Any = task.observation_space
        counts = space.nvec if isinstance(space, spaces.MultiDiscrete) else space.high + 1
        self.parts, self.columns = parts, len(counts)
        self.sizes = [*map(int, counts), *task.action_counts.tolist()]
        self.names = [*(f"column {i}" for i in range(len(counts))), *task.roles(False).agents]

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
        chances = np.ones((len(self.settings(scope, outcomes)), 1))
        for part in parts:
            own = part.chances[cells_of(scope, self.scope([part]), self.sizes)]
            chances = (chances[:, :, None] * own[:, None]).reshape(len(own), -1)
        return scope, chances @ table[cells_of(reached, columns, self.sizes)]

    def as_factor(self, scope: list[int]) -> Factor:
        reads = [v for v in scope if v < self.columns]
        agents = [self.names[v] for v in scope if v >= self.columns]
        return Factor(agents, Tabular(self.settings(reads)), reads)


@saved_type
@dataclass(eq=False)
class ApproximateLP(TeamAgent):
    """Bounds a team's optimal values from above by a linear program, and acts greedily on them.

    `features` is a list of `Factor`, whose agents are ignored, since V has no actions. By default
    each part of the model gets a table. The model's simulator must have `parts`.
    """

    def fit(
        self, dataset: Dataset | None = None, *, model: Any = None, progress: bool = False
    ) -> Self:
        """The `model` is an env, by default the one that `dataset` was recorded on."""
        self.__post_init__()
        if model is None:
            self._check_data(dataset, Task.of(dataset, self.gamma))  # type: ignore[arg-type]
            model = recorded_env(dataset.metadata)  # type: ignore[union-attr]
        simulator, model = require_simulator(model)
        example = collect(model, steps=2, seed=0)
        self._check_data(example, task := Task.of(example, self.gamma))
        if task.gamma == 1:
            raise ValueError("gamma must be below 1, or no values bound the optimal ones")
        network = _Network(simulator.parts(), task)
        terms = self._terms(network)
        ahead = [network.expected(columns, table) for columns, table in terms]
        q_scopes = [*(network.scope([part]) for part in network.parts), *(s for s, _ in ahead)]
        plan = Elimination(network.sizes, [*q_scopes, *(c for c, _ in terms)], network.names)
        rewards = np.concatenate([part.rewards for part in network.parts])
        future = task.gamma * sparse.block_diag([sparse.csr_array(table) for _, table in ahead])
        present = sparse.block_diag([sparse.csr_array(table) for _, table in terms])
        slopes = sparse.vstack(
            [sparse.csr_array((len(rewards), future.shape[1])), future, -present]
        )
        offsets = np.pad(rewards, (0, slopes.shape[0] - len(rewards)))
        costs = np.concatenate([table.mean(axis=0) for _, table in terms])
        weights = least_upper_bound(plan, offsets, slopes.tocsr(), costs)

        # Q = r + γ E V′ is itself a sum of factors.
        basis = Factored([network.as_factor(scope) for scope in q_scopes])
        layout = self._layout_for(basis, task, example.observations)
        q = np.append(rewards, future @ weights)
        reason = f"the optimal values average at most {costs @ weights:.6g} over all states"
        report = Report("converged", reason, 1, [Iteration(1, 1.0, q)], 1)
        vars(self).update(
            fit_record(task, layout, example.observations), weights_=q, report_=report
        )
        return self

    def _terms(self, network: _Network) -> list[tuple[list[int], FloatArray]]:
        """V's tables: their columns, and the features of each setting. The first is a constant."""
        given: Any = Factored([]) if self.features is None else self._basis()
        if not isinstance(given, Factored):
            given = Factored([Factor([], given)])
        factors = given.factors or [Factor([], Tabular(), part.columns) for part in network.parts]
        terms = []
        for factor in factors:
            columns = [
                *(range(network.columns) if factor.columns is None else factor.columns.tolist())
            ]
            if not 0 <= min(columns) <= max(columns) < network.columns:
                raise ValueError(f"columns {columns} are not among a state's {network.columns}")
            seen = network.settings(columns)
            zeros = np.zeros(len(seen))
            basis = factor.features.fit(Dataset(seen, zeros, zeros, seen, zeros))
            terms.append((columns, dense(basis.transform(seen))))
        return [(terms[0][0], np.ones((len(terms[0][1]), 1))), *terms]

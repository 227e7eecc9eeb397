"""Planning for a team from its factored model (thesis §9.5)."""

from typing import Any, Self

import numpy as np
from scipy import sparse

from lspi._utils.arrays import FloatArray
from lspi.agents import methods
from lspi.agents.base import estimator
from lspi.agents.linear import LinearAgent
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike, recorded_env, require_simulator
from lspi.episodes.collection import collect
from lspi.features.custom import as_basis
from lspi.features.factored import Factor, Factored
from lspi.features.indicators import Tabular
from lspi.learning.factored_model import FactoredModel
from lspi.learning.kinds import schema_for
from lspi.learning.report import solved
from lspi.policies.q_policy import linear_policy
from lspi.policies.team_selectors import TeamGreedy
from lspi.solvers.approximate_lp import least_upper_bound
from lspi.solvers.elimination import Elimination
from lspi.solvers.running import dense
from lspi.storage.registry import saved_type


@saved_type
@estimator
class ApproximateLP(LinearAgent):
    """Bounds a team's optimal values from above by a linear program, and acts greedily on them.

    Parameters
    ----------
    features
        A list of `Factor`, whose agents are ignored, since V has no actions. By default each part
        of the model gets a table.
    """

    _selector = TeamGreedy
    q_values = methods.team_q_values
    player = methods.player
    communication = methods.communication

    def fit(
        self,
        dataset: Dataset | None = None,
        *,
        model: EnvLike | None = None,
        progress: bool = False,
    ) -> Self:
        """Solve the linear program.

        Parameters
        ----------
        dataset
            Serves only to name the env, if `model` does not.
        model
            An env whose simulator has `parts`.
        progress
            Accepted as by other agents. There is one solve, and so no bar.
        """
        self.__post_init__()
        if model is None:
            model = recorded_env(schema_for(self, dataset, TeamGreedy).metadata)  # type: ignore[arg-type]
        simulator, model = require_simulator(model)
        schema = schema_for(self, example := collect(model, steps=2, seed=0), TeamGreedy)
        if (gamma := schema.discount(self.gamma)) == 1:
            raise ValueError("gamma must be below 1, or no values bound the optimal ones")
        factored = FactoredModel(simulator.parts(), schema)
        terms = self._terms(factored)
        ahead = [factored.expected(columns, table) for columns, table in terms]
        q_scopes = [*(factored.scope([part]) for part in factored.parts), *(s for s, _ in ahead)]
        plan = Elimination(factored.sizes, [*q_scopes, *(c for c, _ in terms)], factored.names)
        rewards = np.concatenate([part.rewards for part in factored.parts])
        future = gamma * sparse.block_diag([sparse.csr_array(table) for _, table in ahead])
        present = sparse.block_diag([sparse.csr_array(table) for _, table in terms])
        slopes = sparse.vstack(
            [sparse.csr_array((len(rewards), future.shape[1])), future, -present]
        )
        offsets = np.pad(rewards, (0, slopes.shape[0] - len(rewards)))
        costs = np.concatenate([table.mean(axis=0) for _, table in terms])
        weights = least_upper_bound(plan, offsets, slopes.tocsr(), costs)

        # Q = r + γ E V′ is itself a sum of factors.
        basis = Factored([factored.as_factor(scope) for scope in q_scopes])
        q = np.append(rewards, future @ weights)
        reason = f"the optimal values average at most {costs @ weights:.6g} over all states"
        self.policy_ = linear_policy(basis, schema, example.observations, q, TeamGreedy, self.seed)
        self.gamma_, self.report_ = gamma, solved(q, True, reason)
        return self

    def _terms(self, factored: FactoredModel) -> list[tuple[list[int], FloatArray]]:
        """V's tables: their columns, and the features of each setting. The first is a constant."""
        given: Any = Factored([]) if self.features is None else as_basis(self.features, self.seed)
        if not isinstance(given, Factored):
            given = Factored([Factor([], given)])
        factors = given.factors or [Factor([], Tabular(), part.columns) for part in factored.parts]
        if any(factor.shared is not None for factor in factors):
            raise ValueError("ApproximateLP gives each factor its own weights: leave shared out")
        terms = []
        for factor in factors:
            columns = [
                *(range(factored.columns) if factor.columns is None else factor.columns.tolist())
            ]
            if not 0 <= min(columns) <= max(columns) < factored.columns:
                raise ValueError(f"columns {columns} are not among a state's {factored.columns}")
            seen = factored.settings(columns)
            zeros = np.zeros(len(seen))
            basis = factor.features.fit(Dataset(seen, zeros, zeros, seen, zeros))
            terms.append((columns, dense(basis.transform(seen))))
        return [(terms[0][0], np.ones((len(terms[0][1]), 1))), *terms]

"""`lspi.fit`: the one call for any dataset."""

import math
from dataclasses import KW_ONLY
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from lspi._utils.docstrings import documented_like
from lspi._utils.threads import serial_blas
from lspi.agents import amounts
from lspi.agents.base import Agent, estimator
from lspi.agents.games.minimax_lspi import MinimaxLSPI
from lspi.agents.games.team_minimax_lspi import TeamMinimaxLSPI
from lspi.agents.lspi import LSPI
from lspi.agents.teams.team_lspi import TeamLSPI
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.features.automatic import FEW_CENTRES, usual_centres
from lspi.features.smooth import Polynomial
from lspi.learning.kinds import discrete_schema, schema_for, suitable_agent
from lspi.learning.report import Report
from lspi.lstd.sources import first_chunk
from lspi.offline.randomness import acts_at_random
from lspi.policies.fitted import FittedPolicy
from lspi.policies.supported import (
    DeferringPolicy,
    GuardedPolicy,
    SupportedPolicy,
    supported_actions,
)
from lspi.storage.registry import saved_type
from lspi.values.region import Region, with_known_categories

if TYPE_CHECKING:
    from lspi.offline.estimators import Estimators
    from lspi.offline.portfolio import Choice

_MOST_CHUNK_BYTES = 10**8
"""The portfolio needs about twenty times a log's size in memory."""
_MOST_KERNEL_ROWS = 100_000
_MOST_WEIGHTS = 1000
"""Least squares on more takes longer than all the other candidates together."""


def _quietly(agent: LSPI, dataset: Dataset) -> FittedPolicy | None:
    report = agent._learn(dataset).report_
    return None if report.status == "diverged" else agent.policy_


def _innermost(policy: FittedPolicy) -> FittedPolicy:
    is_wrapper = isinstance(policy, GuardedPolicy | SupportedPolicy)
    return _innermost(policy.policy) if is_wrapper else policy  # type: ignore[attr-defined]


@saved_type
@estimator
class Portfolio(Agent):
    """Tries several learners on a log, and keeps the one that most surely improves on the logger.

    If none is likely to, it acts as the logger's clone, as it does wherever `supported` is false.
    `assessment_` is the verdict on its policy, and `search_` lists the candidates. `q_values` are a
    plain table's or, if states do not recur, those of the best candidate that has any. `predict`
    need not take the action that they favour.

    Parameters
    ----------
    gamma
        The discount factor, in [0, 1]. None takes the dataset's.
    seed
        The same seed gives the same agent.
    """

    _: KW_ONLY
    gamma: float | None = None
    seed: int | None = None

    q_values = amounts.q_values

    def fit(self, dataset: Dataset, *, progress: bool = False) -> Self:
        """Learn the candidates, assess each on the log, and choose.

        Parameters
        ----------
        dataset
            Transitions of one agent.
        progress
            Show a progress bar.
        """
        from lspi.offline.assessment import Assessor
        from lspi.offline.portfolio import choose, network_learners, region_of, simple_learners

        if amounts.fitted_in_another_form(self, dataset, partial(Portfolio.fit, progress=progress)):
            return self
        if amounts.is_continuous(dataset):
            return self._fit_box(dataset, progress)
        schema_for(self, dataset)
        assessor = Assessor(dataset, gamma=self.gamma, seed=self.seed)
        gamma = assessor.estimators.log.gamma
        with serial_blas:
            estimators = assessor.estimators
            is_table = estimators.is_tabular
            is_random = acts_at_random(dataset, is_table)
            learners: dict[str, Any]
            if is_table:
                table = LSPI(gamma=gamma, seed=self.seed)._learn(dataset)
                is_sound = is_random and table.report_.status != "diverged"
                learners = {"LSPI on a table": lambda: table.policy_} if is_sound else {}
            elif is_random:
                learners = self._least_squares(dataset, gamma)
            else:
                kernels = partial(self._on_supported_actions, estimators, gamma)
                learners = {"kernels on the logger's actions": kernels}
            learners |= network_learners(estimators, is_random, self.seed)
            learners |= simple_learners(estimators, self.seed)
            telling = None if is_table else estimators.simulation.model.encoder.columns
            region = region_of(estimators.log, is_table, telling)
        choice = choose(assessor, learners, is_random, self.seed, progress, region)
        return self._keep(choice, table.policy_ if is_table else None, gamma, region)

    def _fit_box(self, dataset: Dataset, progress: bool) -> Self:
        from lspi.offline.assessment import Assessor
        from lspi.offline.box_portfolio import box_network_learners, choose_in_box
        from lspi.offline.portfolio import region_of

        assessor = Assessor(dataset, gamma=self.gamma, seed=self.seed)
        with serial_blas:
            learners = box_network_learners(estimators := assessor.estimators, self.seed)
            region = region_of(estimators.log, False, estimators.simulation.model.encoder.columns)
        choice = choose_in_box(assessor, learners, self.seed, progress, region)
        return self._keep(choice, None, estimators.log.gamma, region)

    def _keep(self, choice: "Choice", valued: Any, gamma: float, region: Region) -> Self:
        """Without a `valued` policy, `q_values` are those of the best candidate that has any."""
        policy, assessment, search, findings = choice
        reason = f"it chose {search.names[search.best_index]}, of {len(search.names)} candidates"
        if valued is None:
            ranked = (search.candidates[i] for i in np.argsort(-search.scores, kind="stable"))
            valued = next(each for each in map(_innermost, ranked) if hasattr(each, "q"))
        self.policy_, self.gamma_ = DeferringPolicy(valued, policy), gamma
        self.assessment_, self.search_ = assessment, search
        self.region_ = with_known_categories(region, policy.schema)
        self.report_ = Report("converged", reason, 1, [], 1, findings)
        return self

    def _on_supported_actions(self, estimators: "Estimators", gamma: float) -> FittedPolicy | None:
        """Value iteration on kernels, in which only what the logger might do can come next."""
        data, logger = estimators.cleaned.data, estimators.behaviour
        data = data[:: len(data) // _MOST_KERNEL_ROWS + 1]
        if FEW_CENTRES * data.schema.joint_count > _MOST_WEIGHTS:
            return None
        allowed = supported_actions(logger, data.next_observations, data.next_action_masks)
        masks = np.ones_like(allowed) if data.action_masks is None else data.action_masks
        agent = LSPI(
            gamma=gamma, seed=self.seed, ridge=1e-4 * data.total_weight, method="value_iteration",
            max_iterations=50, threads=1,
        )  # fmt: skip
        policy = _quietly(agent, data.replace(action_masks=masks, next_action_masks=allowed))
        if policy is None:
            return None
        policy.schema.has_masks = data.schema.has_masks  # Those masks were not the log's.
        return SupportedPolicy(policy, logger)

    def _least_squares(self, dataset: Dataset, gamma: float) -> dict[str, Any]:
        """These trust every Q-value alike, which pays only on a random log."""
        lspi = partial(LSPI, gamma=gamma, seed=self.seed, threads=1)
        mirror, actions = "mirror" in dataset.metadata, dataset.schema.joint_count
        monomials = math.comb(dataset.observations[0].size + 2, 2)
        ridge = 1e-9 * dataset.total_weight
        agents = {
            "LSPI on kernels": (lspi(), usual_centres(dataset)),
            "LSPI on a quadratic": (
                lspi(Polynomial(2), ridge=ridge, mirror=mirror, max_iterations=20),
                monomials,
            ),
        }
        return {
            name: partial(_quietly, agent, dataset)
            for name, (agent, width) in agents.items()
            if width * actions <= _MOST_WEIGHTS
        }


@documented_like(Portfolio, Portfolio.fit)
def fit(
    dataset: Dataset | Chunks,
    *,
    gamma: float | None = None,
    seed: int | None = None,
    progress: bool = False,
) -> Agent:
    """Learn a policy from any dataset, with nothing to choose but the discount factor.

    For one agent it is a `Portfolio`: a policy that is likely to improve on whatever made the log,
    or else that logger's clone, with the verdict in `assessment_`. A team or a game gets the LSPI
    that suits it, with features chosen from the data.

    Parameters
    ----------
    dataset
        The transitions. `Chunks` of up to 100 MB are loaded, or up to 1 GB for continuous actions.
        Larger ones get an LSPI that reads one at a time.
    """
    kinds: dict[str, Any] = {
        kind.__name__: kind for kind in (TeamLSPI, MinimaxLSPI, TeamMinimaxLSPI)
    }
    if isinstance(dataset, Chunks) and amounts.bytes_on_disk(dataset) <= _MOST_CHUNK_BYTES:
        dataset = dataset.load()
    if amounts.is_continuous(first := first_chunk(dataset)):
        return Portfolio(gamma=gamma, seed=seed).fit(amounts.in_memory(dataset), progress=progress)
    alone = LSPI if isinstance(dataset, Chunks) else Portfolio
    is_alone = alone is Portfolio and amounts.is_of_one_agent(first)
    kind: Any = alone if is_alone else kinds.get(suitable_agent(discrete_schema(first)), alone)
    return kind(gamma=gamma, seed=seed).fit(dataset, progress=progress)

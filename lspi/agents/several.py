"""What the LSPIs of games and teams share. Their agents may take turns, and need no features."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray
from lspi._utils.docstrings import documented_like
from lspi._utils.progress import progress_bar
from lspi._utils.rows import RowIndex
from lspi._utils.threads import serial_blas
from lspi.agents.least_squares import LeastSquaresAgent
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.schema import Schema
from lspi.envs.inspection import EnvLike
from lspi.features.basis import Basis
from lspi.learning.kinds import require_common_gain, sided_schema, usual_discount
from lspi.learning.report import Iteration, Report
from lspi.lstd.sources import first_chunk
from lspi.offline.joint_diagnosis import JointDiagnosis
from lspi.offline.joint_search import JointSearch
from lspi.policies.adapters import PolicyLike
from lspi.policies.fitted import FittedPolicy
from lspi.policies.listed_games import GamePolicy
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.sides import match, whole_policy
from lspi.policies.turns import Alternating, ByMover, TurnPolicy, TurnSchema, by_mover
from lspi.values.region import region_for

A = TypeVar("A", bound=LeastSquaresAgent)


def _prepared(agent: A, dataset: Any, model: EnvLike | None) -> tuple[A, Any, Schema]:
    """A copy of the agent to do the work, the data as that takes it, and the data's own schema."""
    agent.__post_init__()
    schema = sided_schema(agent, first_chunk(dataset), agent._selector)
    worker = agent._unfitted()
    if not agent.average_reward:
        worker.gamma = usual_discount(schema, agent.gamma)
    if not schema.takes_turns:
        return worker, dataset, schema
    if isinstance(dataset, Chunks) or model is not None or agent.use_model:
        raise ValueError("agents that take turns learn from a dataset in memory, with no model")
    vars(worker)["_selector"] = Alternating
    return worker, by_mover(dataset, schema), schema


def _followed(policy: Any, schema: Schema) -> Any:
    """A user's policy as the worker takes it, which differs only if the agents take turns."""
    if not schema.takes_turns or policy is None or isinstance(policy, np.ndarray | list | tuple):
        return policy
    whole = match(policy, schema) if isinstance(policy, dict) else whole_policy(policy, schema)
    return ByMover(whole, schema)


def _least_squares(
    agent: LeastSquaresAgent, basis: Basis, data: Dataset, gamma: float, most: int | None
) -> tuple[LinearQPolicy, Report]:
    worker = agent._unfitted()
    worker.gamma = gamma
    worker.max_iterations = min(agent.max_iterations, most or agent.max_iterations)
    worker._fit(worker._open(data, basis=basis), None, None, False)
    return worker._linear, worker.report_


def _search(worker: A, data: Dataset, schema: Schema, task: Dataset, progress: bool) -> list[str]:
    """Gives the worker its results, and returns what the search has to add to the diagnosis."""
    gamma = worker.gamma_ = usual_discount(schema, worker.gamma)
    with serial_blas, progress_bar(progress, "fit", "iterations") as advance:
        solver = partial(_least_squares, worker)
        worker.policy_, worker.report_, description, findings = JointSearch(
            data, schema, task, worker._selector, gamma, worker.seed, solver, advance
        ).run()
    worker.report_.reason += f". Chosen from the data: {description}"
    worker.reference_, worker.region_ = None, region_for(worker._linear.q, data)
    return list(findings)


def _seated(policy: LinearQPolicy, schema: Schema, data: Dataset) -> FittedPolicy:
    """The same policy, which also takes observations as the env hands them to one player."""
    if schema.takes_turns:
        return TurnPolicy(policy.q, TurnSchema.of(schema, data.observations), policy.seed)
    if not schema.is_game or schema.observed != "joined":
        return policy
    states = data.observations[RowIndex(data.observations).groups()[0]]
    return GamePolicy.of(policy, states, are_all=2 * len(states) <= len(data))


@documented_like(LeastSquaresAgent.fit)
def fit(
    self: A,
    dataset: Dataset | Chunks,
    *,
    client: Any = None,
    initial_policy: PolicyLike | ArrayLike = None,
    model: EnvLike | None = None,
    callback: Callable[[Iteration, A], object] | None = None,
    progress: bool = False,
) -> A:
    """Learn from the data. With no features, `report_` says which were chosen."""
    worker, task, schema = _prepared(self, dataset, model)
    data, findings = first_chunk(dataset), []
    if data is dataset and not schema.is_game:
        require_common_gain(data)
    # With a model or with settings of their own, users get the algorithm that they asked for.
    is_plain = self.ridge or self.average_reward or self.use_model or data is not dataset
    searches = not is_plain and all(
        x is None for x in (self.features, client, initial_policy, model)
    )

    def relay(iteration: Iteration, held: A) -> None:
        if callback is not None:
            policy = _seated(held._linear, schema, data)
            callback(iteration, self._holding(policy, held.gamma_))

    if searches:
        findings = _search(worker, data, schema, task, progress)
        for iteration in worker.report_.history if callback else ():
            relay(iteration, worker.at_iteration(iteration.number))
    else:
        first = _followed(initial_policy, schema)
        worker._fit(worker._open(task, model, client), first, callback and relay, progress)
    policy, worker.policy_ = worker._linear, _seated(worker._linear, schema, data)
    worker.report_.findings = JointDiagnosis(
        policy, worker.policy_.schema, data, worker.gamma_, findings, is_whole=data is dataset
    )
    self._take_results(worker)
    self.report_.warn_if_unsettled(capped_is_usual=searches)
    return self


@documented_like(LeastSquaresAgent.evaluate_policy)
def evaluate_policy(
    self: LeastSquaresAgent,
    dataset: Dataset,
    policy: PolicyLike | ArrayLike,
    *,
    model: EnvLike | None = None,
) -> FloatArray:
    worker, task, schema = _prepared(self, dataset, model)
    return LeastSquaresAgent.evaluate_policy(worker, task, _followed(policy, schema), model=model)

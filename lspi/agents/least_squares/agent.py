"""The agent around the loop. A variant says only how weights choose the next actions."""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from lspi._utils.arrays import FloatArray, floats
from lspi._utils.checks import check_int, check_number
from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas, workers
from lspi.agents.base import Task
from lspi.agents.least_squares.iteration import iterate
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.problem import Chooser, Problem
from lspi.agents.least_squares.sources import first_chunk, lists_states, loaders, summarised
from lspi.agents.least_squares.stores import InMemory, OnCluster, OnDisk, Store, shard_cuts
from lspi.agents.linear.agent import LinearAgent, fit_record
from lspi.agents.report import Iteration, Report
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.summary import Summary
from lspi.envs.inspection import recorded_env
from lspi.episodes.outcomes import exact_transitions
from lspi.features.automatic import is_tabular
from lspi.features.indicators import Tabular


@dataclass(eq=False)
class LeastSquaresAgent(LinearAgent):
    _was_tuned = False

    _: KW_ONLY
    max_iterations: int = 100
    tol: float = 1e-8
    ridge: float = 0.0
    average_reward: bool = False
    use_model: bool = False
    threads: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.average_reward and self.gamma not in (None, 1):
            raise ValueError("average_reward does not discount: leave gamma out")
        check_int("max_iterations", self.max_iterations)
        check_number("tol", self.tol)
        check_number("ridge", self.ridge)
        check_int("threads", 1 if self.threads is None else self.threads)

    @abstractmethod
    def _greedy(self, weights: FloatArray, task: Task) -> Chooser: ...

    @abstractmethod
    def _following(self, policy: Any, layout: Any, task: Task) -> Chooser:
        """The chooser for a policy that is not given by weights."""

    def _augmented(self, dataset: Dataset, model: Any) -> Dataset:
        return dataset if model is None else exact_transitions(model, dataset)

    def _problem(self, layout: Layout, summary: Summary, store: Store, task: Task) -> Problem:
        return Problem(layout, summary, store, self.ridge, self.average_reward)

    def _usual_start(self) -> Any:
        return None

    def _prepared(self, model: Any, dataset: Dataset, task: Task | None = None) -> Dataset:
        """Checked, and with whatever the settings add to it."""
        self._check_data(dataset, task or self._task_of(dataset))
        if model is None and self.use_model:
            model = recorded_env(dataset.metadata)
        data = self._augmented(dataset, model)
        if self.average_reward and data.terminated.any():
            raise ValueError(
                f"terminated, row {data.terminated.argmax()}: average_reward has no meaning for "
                "data with endings"
            )
        return data

    def _task_of(self, dataset: Dataset) -> Task:
        return Task.of(dataset, 1.0 if self.average_reward else self.gamma)

    @contextmanager
    def _open(self, source: Any, model: Any, client: Any = None) -> Iterator[tuple[Task, Problem]]:
        self.__post_init__()
        first, agent = first_chunk(source), self
        in_memory = source is first
        if not in_memory or client is not None:
            # A fresh copy, since what is sent to workers should carry no earlier fit.
            tabular = self.features is None and is_tabular(first)
            agent = dataclasses.replace(self, features=Tabular() if tabular else self.features)
        prepare = partial(agent._prepared, model)
        every_state = not in_memory and agent.features is not None and lists_states(agent._basis())
        task = self._task_of(first)
        if in_memory:
            summary = summarised(agent._prepared(model, first, task))
        else:
            summary = summarised(source, prepare, every_state, client, self.threads)
        if (data := summary.sample) is not first:
            task = self._task_of(data)
        with serial_blas:
            layout = self._layout_for(agent._fitted_basis(data, task), task, data.observations)
            if layout.needs_memory and not (in_memory and client is None):
                raise ValueError(
                    f"a factored basis of {layout.size:,} weights is solved from all its features "
                    "at once, so it needs the data in memory, on one machine"
                )
            cuts = shard_cuts(len(data), layout.shard_rows)
            with workers(self.threads, len(cuts) if in_memory else len(source.paths)) as run:
                store: Store
                if client is not None:
                    store = OnCluster(layout, loaders(source, prepare), task.gamma, client)
                elif not in_memory:
                    store = OnDisk(layout, loaders(source, prepare), task.gamma, run)
                else:
                    parts = [data[rows] for rows in cuts] if len(cuts) > 1 else [data]
                    store = InMemory(layout, parts, task.gamma, run)
                yield task, self._problem(layout, summary, store, task)

    def _chooser(self, policy: Any, problem: Problem, task: Task) -> Chooser:
        size = problem.layout.size
        if policy is None:
            return self._greedy(np.zeros(size), task)
        if not isinstance(policy, np.ndarray | list | tuple):
            return self._following(policy, problem.layout, task)
        weights = floats("the policy's weights", policy)
        if weights.shape != (size,):
            raise ValueError(
                f"a policy given as an array is {size} weights, not shape {weights.shape}; for a "
                "table of actions, pass a function that looks them up"
            )
        return self._greedy(weights, task)

    def evaluate_policy(self, dataset: Dataset, policy: Any, *, model: Any = None) -> FloatArray:
        """The weights of one policy's Q-function. The agent is left as it is."""
        with self._open(dataset, model) as (task, problem):
            weights, finite = problem.solve(problem.products(self._chooser(policy, problem, task)))
        if not (finite and np.isfinite(weights).all()):
            raise ValueError("this policy's values are unbounded on the data: lower gamma")
        return weights

    def fit(
        self,
        dataset: Dataset | Chunks,
        *,
        client: Any = None,
        initial_policy: Any = None,
        model: Any = None,
        callback: Callable[[Iteration, Self], Any] | None = None,
        progress: bool = False,
    ) -> Self:
        """Iterate from `initial_policy`, by default that of zero weights.

        With a `model`, only the dataset's states and actions are used, and every outcome of each
        is summed. `callback(iteration, agent)` gets a copy that acts by that iteration's weights.
        `Chunks` are read from disk in each iteration, unless a Dask `client`'s workers hold them.
        """
        self._fit(dataset, initial_policy, model, client, callback=callback, progress=progress)
        self.report_.warn_if_unsettled(capped_is_usual=self._was_tuned)
        return self

    def _fit(
        self,
        dataset: Any,
        policy: Any = None,
        model: Any = None,
        client: Any = None,
        **options: Any,
    ) -> Self:
        with self._open(dataset, model, client) as (task, problem):
            return self._fit_problem(task, problem, policy, **options)

    def _fit_problem(
        self, task: Task, problem: Problem, policy: Any = None, **options: Any
    ) -> Self:
        """`options` are `callback`, `progress` and `follow`.

        With `follow`, `policy` is kept to throughout instead of being improved.
        """
        callback, follow = options.get("callback"), options.get("follow")
        fitted = fit_record(task, problem.layout, problem.data.observations) | {
            "_reference": problem.reference,
            "_condition": problem.condition,
        }
        with progress_bar(options.get("progress", False), "fit", "iterations") as advance:

            def observe(history: list[Iteration]) -> None:
                advance(1)
                if callback is not None:
                    snapshot = dataclasses.replace(self)
                    vars(snapshot).update(fitted, weights_=history[-1].weights.copy())
                    callback(history[-1], snapshot)

            first = self._chooser(self._usual_start() if policy is None else policy, problem, task)
            improve = (lambda _: first) if follow else partial(self._greedy, task=task)
            report = self._iterate(task, problem, first, improve, observe)
        vars(self).update(fitted)
        self.report_ = report
        self.weights_ = report.history[report.chosen - 1].weights.copy()
        self._diagnose(problem.data)
        return self

    def _iterate(
        self, task: Task, problem: Problem, first: Chooser, improve: Any, observe: Any
    ) -> Report:
        return iterate(problem, first, improve, self.max_iterations, self.tol, observe)

    @property
    def gain_(self) -> float | None:
        """The average reward per step, if that is what was fitted."""
        return None if self._reference is None else float(self._reference @ self.weights_)

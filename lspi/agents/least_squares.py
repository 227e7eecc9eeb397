"""What the four LSPIs share. They differ in their selector."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray
from lspi._utils.checks import check_int, check_number
from lspi._utils.docstrings import documented_like
from lspi._utils.threads import serial_blas
from lspi.agents.base import estimator
from lspi.agents.linear import LinearAgent
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.envs.inspection import EnvLike, recorded_env
from lspi.episodes.outcomes import exact_transitions
from lspi.features.automatic import is_tabular
from lspi.features.basis import Basis
from lspi.learning.kinds import schema_for
from lspi.learning.report import Iteration, Observer, Report
from lspi.lstd.choosers import following
from lspi.lstd.iteration import evaluate_once, iterate_policies
from lspi.lstd.problem import Problem
from lspi.lstd.sources import first_chunk, lists_states, open_store, summarised
from lspi.lstd.stores import Store
from lspi.lstd.summary import Summary
from lspi.offline.diagnosis import Diagnosis
from lspi.policies.adapters import PolicyLike
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.selectors import Greedy
from lspi.values.region import region_for
from lspi.values.support import Tally


@estimator
class LeastSquaresAgent(LinearAgent):
    """Settings that they all have.

    Parameters
    ----------
    max_iterations
        The most policies to value.
    tol
        Stop once Q changes by at most this share of its size, in the norm over the data.
    ridge
        Added to the diagonal of A. It biases the answer, and none is needed for stability.
    average_reward
        Maximise the reward per step, which `gain_` then holds.
    use_model
        Fit with the model of the env that the data was recorded on.
    threads
        None is one per core. The result is the same for any number.
    """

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
        self.max_iterations = check_int("max_iterations", self.max_iterations)
        check_number("tol", self.tol)
        check_number("ridge", self.ridge)
        if self.threads is not None:
            self.threads = check_int("threads", self.threads)

    def _augmented(self, dataset: Dataset, model: EnvLike | None) -> Dataset:
        return dataset if model is None else exact_transitions(model, dataset)

    def _prepared(
        self, model: EnvLike | None, dataset: Dataset, is_checked: bool = False
    ) -> Dataset:
        """Checked, and with whatever the settings add to it."""
        if not is_checked:
            schema_for(self, dataset, self._selector)
        if model is None and self.use_model:
            model = recorded_env(dataset.metadata)
        data = self._augmented(dataset, model)
        if self.average_reward and data.terminated.any():
            raise ValueError(
                f"terminated, row {data.terminated.argmax()}: average_reward has no meaning for "
                "data with endings"
            )
        return data

    @contextmanager
    def _open(
        self,
        source: Dataset | Chunks,
        model: EnvLike | None = None,
        client: Any = None,
        basis: Basis | None = None,
        improves: bool = True,
    ) -> Iterator[Problem]:
        """The sums over the data. `basis` stands in for the default one."""
        self.__post_init__()
        schema = schema_for(self, first := first_chunk(source), self._selector)
        gamma = schema.discount(1.0 if self.average_reward else self.gamma)
        # What is sent to workers should carry no earlier fit.
        prepare = partial((self if client is None else self._unfitted())._prepared, model)
        if isinstance(source, Dataset):
            source = data = self._prepared(model, source, is_checked=True)
            schema = schema if data is first else schema_for(self, data, self._selector)
            summary = Summary(data, Tally.of(data, schema))
        else:
            if basis is None and (self.features is not None or is_tabular(first)):
                basis = self._basis(first)
            summary = summarised(source, prepare, lists_states(basis), client, self.threads)
            schema = schema_for(self, data := summary.sample, self._selector)
        with serial_blas:
            policy = self._first_policy(self._basis(data) if basis is None else basis, data, schema)
            with open_store(policy.q.layout, source, prepare, gamma, client, self.threads) as store:
                yield self._problem(
                    policy, summary, store, gamma, improves and self._selector.is_cautious
                )

    def _problem(
        self, policy: LinearQPolicy, summary: Summary, store: Store, gamma: float, cautious: bool
    ) -> Problem:
        problem = Problem(policy, summary, store, gamma, cautious)
        problem.use_ridge(self.ridge)
        if self.average_reward:
            problem.use_average_reward()
        problem.use_prior(self._origin(problem) if self.ridge else None)
        return problem

    def _origin(self, problem: Problem) -> float:
        """The user's own features start from zero and shrink toward it, as in the thesis."""
        return problem.origin if self.features is None else 0.0

    def _iterate(
        self, problem: Problem, initial_policy: PolicyLike | ArrayLike, observe: Observer
    ) -> Report:
        if initial_policy is None:
            initial_policy = "uniform" if self._selector.draws else problem.policy.q.weights
        first = following(problem, initial_policy, self.seed)
        return iterate_policies(problem, first, self.max_iterations, self.tol, observe)

    def _keep(self, problem: Problem, report: Report) -> None:
        policy = problem.policy.with_weights(report.weights)
        summary = Summary(problem.data, problem.tally)
        self._hold(policy, report, summary, problem.gamma, problem.condition, problem.reference)

    def _hold(
        self, policy: LinearQPolicy, report: Report, summary: Summary, gamma: float,
        condition: float, reference: FloatArray | None = None,
    ) -> None:  # fmt: skip
        self.policy_, self.gamma_, self.report_, self.reference_ = policy, gamma, report, reference
        self.region_ = region_for(policy.q, summary.sample)
        if self._selector is Greedy and not policy.schema.is_continuous:
            report.findings = Diagnosis(policy, *summary, gamma, condition)

    def fit(
        self,
        dataset: Dataset | Chunks,
        *,
        client: Any = None,
        initial_policy: PolicyLike | ArrayLike = None,
        model: EnvLike | None = None,
        callback: Callable[[Iteration, Self], object] | None = None,
        progress: bool = False,
    ) -> Self:
        """Value a policy, improve it, and repeat, all on the same data.

        Parameters
        ----------
        dataset
            The transitions. `Chunks` are read from disk again in each iteration.
        client
            A Dask `distributed.Client`, whose workers then hold the data.
        initial_policy
            Weights, an agent or any other policy. By default that of zero weights or, in a game,
            the uniform one.
        model
            An env with an exact model. Only the dataset's states and actions are then used, and
            every outcome of each is summed.
        callback
            Called after each iteration, with its record and a copy that acts by its weights.
        progress
            Show a progress bar.
        """
        self._fit(self._open(dataset, model, client), initial_policy, callback, progress)
        self.report_.warn_if_unsettled()
        return self

    def _fit(
        self,
        opened: AbstractContextManager[Problem],
        initial_policy: PolicyLike | ArrayLike,
        callback: Callable[..., object] | None,
        progress: bool,
    ) -> None:
        with (
            opened as problem,
            self._observer(problem.policy, problem.gamma, callback, progress) as observe,
        ):
            self._keep(problem, self._iterate(problem, initial_policy, observe))

    @documented_like(fit)
    def evaluate_policy(
        self, dataset: Dataset, policy: PolicyLike | ArrayLike, *, model: EnvLike | None = None
    ) -> FloatArray:
        """The weights of one policy's Q-function. The agent is left as it is.

        Parameters
        ----------
        policy
            Weights to act greedily on, an agent, "uniform", or a function that gives an action or
            a probability for each. In a game, also `{"max": ..., "min": ...}` with one for each.
        """
        with self._open(dataset, model, improves=False) as problem:
            given = problem.policy.q.weights if policy is None else policy
            report = evaluate_once(problem, following(problem, given, self.seed))
        if report.status == "diverged":
            raise ValueError("this policy's values are unbounded on the data: lower gamma")
        return report.weights

    @property
    def gain_(self) -> float | None:
        """The average reward per step, if that is what was fitted."""
        return None if self.reference_ is None else float(self.reference_ @ self.weights_)


def evaluated(kind: type[LeastSquaresAgent], arguments: dict[str, Any]) -> FloatArray:
    """`evaluate_policy` as a function, whose other `arguments` are the agent's settings."""
    dataset, policy, model = (arguments.pop(name) for name in ("dataset", "policy", "model"))
    return kind(**arguments).evaluate_policy(dataset, policy, model=model)

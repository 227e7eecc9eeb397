"""LSTDQ and LSPI for MDPs (thesis §6.2, §6.3, Appendix A)."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import KW_ONLY
from functools import partial
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import FloatArray
from lspi._utils.checks import check_choice, check_number
from lspi._utils.docstrings import documented_like
from lspi._utils.seeds import stream
from lspi._utils.threads import serial_blas
from lspi.agents import amounts
from lspi.agents.base import estimator
from lspi.agents.least_squares import LeastSquaresAgent, evaluated
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.mirror import Mirror
from lspi.envs.inspection import EnvLike
from lspi.features.actions import TimesActions, fitted_with_actions
from lspi.features.automatic import FEW_CENTRES, usual_centres
from lspi.features.basis import Basis
from lspi.features.custom import Features
from lspi.features.indicators import Tabular
from lspi.features.kernel import Kernel
from lspi.features.scaling import without_wild_rows
from lspi.learning.kinds import schema_for
from lspi.learning.report import Iteration, Observer, Report
from lspi.lstd.box_problem import BoxProblem
from lspi.lstd.iteration import iterate_policies, iterate_values
from lspi.lstd.problem import Problem
from lspi.lstd.residual import ResidualProblem, doubled
from lspi.lstd.sources import first_chunk, spread_sample, summarised
from lspi.lstd.stores import Store
from lspi.lstd.summary import Summary
from lspi.offline.guard import guarded
from lspi.offline.kernel_search import search_kernels
from lspi.offline.search import Search
from lspi.policies.adapters import PolicyLike
from lspi.policies.q_policy import LinearQPolicy
from lspi.policies.supported import DeferringPolicy
from lspi.storage.registry import saved_type
from lspi.values.region import region_for
from lspi.values.support import Tally

if TYPE_CHECKING:
    from lspi.offline.assessment import Assessment

METHODS = ("fixed_point", "value_iteration", "bellman_residual", "single_sample_residual")


@saved_type
@estimator
class LSPI(LeastSquaresAgent):
    """Least-squares policy iteration: fit a policy's Q-function, act greedily on it, repeat.

    With no features, and data that is not a table, it searches among kernels. `search_` then lists
    the candidates and their scores, and is otherwise None. With no features, on a log whose actions
    were not random, it acts by its own Q-function only if the log shows that to be likely to gain.
    `assessment_` is then the verdict on the policy that it acts by, and is otherwise None.

    For continuous actions the features take rows that hold an observation and then an action, and
    the policy maximises Q over the actions that the logger might have taken.

    Parameters
    ----------
    mirror
        A `Mirror`, or True for the recorded env's, to use each sample's image as well. The first
        policy is then the uniform one, which is symmetric too.
    method
        "fixed_point", "value_iteration", "bellman_residual" or "single_sample_residual".
    penalties
        REG-LSTD's inner and outer λ, for each sample.
    """

    _: KW_ONLY
    mirror: Mirror | bool = False
    method: str = "fixed_point"
    penalties: tuple[float, float] | None = None

    if TYPE_CHECKING:  # A result, and not a setting.
        assessment_ = cast(Assessment | None, None)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("method", self.method, METHODS)
        if self.mirror and not isinstance(self.mirror, Mirror):
            check_choice("mirror, unless it is a Mirror,", self.mirror, [True, False])
        if self.penalties is not None:
            if np.shape(self.penalties) != (2,) or self.ridge:
                raise ValueError(
                    "penalties is a pair, inner and outer, and takes the place of ridge"
                )
            for penalty in self.penalties:
                check_number("each penalty", penalty, 1e-300)
        if self.method != "fixed_point" and (self.penalties is not None or self.average_reward):
            raise ValueError("penalties and average_reward are for method='fixed_point'")

    q_values = amounts.q_values

    def _open(  # type: ignore[override]
        self, source: Dataset | Chunks, model: EnvLike | None = None, client: Any = None,
        basis: Basis | None = None, improves: bool = True,
    ) -> AbstractContextManager[Problem]:  # fmt: skip
        if amounts.is_continuous(first_chunk(source)):
            data = self._augmented(self._continuous(source, model, client), None)
            return self._open_box(data, basis, improves)
        return super()._open(source, model, client, basis, improves)

    def _continuous(self, source: Dataset | Chunks, model: EnvLike | None, client: Any) -> Dataset:
        """The data in memory, if the settings suit continuous actions."""
        self.__post_init__()
        given = {
            "a model": model is not None or self.use_model, "a client": client is not None,
            "average_reward": self.average_reward,
            f"method={self.method!r}": self.method.endswith("residual"),
        }  # fmt: skip
        if names := [name for name, is_given in given.items() if is_given]:
            raise ValueError(f"{names[0]} is for discrete actions, and these are continuous")
        return amounts.in_memory(source)

    @contextmanager
    def _open_box(self, data: Dataset, basis: Basis | None, improves: bool) -> Iterator[Problem]:
        gamma, logger = data.schema.discount(self.gamma), amounts.logger_of(data, self.seed)
        if basis is None and self.features is None:
            basis = TimesActions(Kernel(min(usual_centres(data), FEW_CENTRES), 1.5, self.seed or 0))
        with serial_blas:
            basis = fitted_with_actions(basis or self._basis(data), data, self.seed)
            problem = BoxProblem(data, basis, logger, gamma)
            problem.use_ridge(self.ridge)
            if self.penalties is not None:
                problem.use_penalties(*self.penalties)
            problem.use_prior(self._origin(problem))
            if improves:
                problem.prepare_to_improve()
            yield problem

    def _augmented(self, dataset: Dataset, model: EnvLike | None) -> Dataset:
        doubling = self.method == "bellman_residual"
        data = dataset if doubling else super()._augmented(dataset, model)
        if self.mirror:
            data = data.mirrored(self.mirror if isinstance(self.mirror, Mirror) else None)
        if doubling and model is None:
            raise ValueError(
                "bellman_residual needs a second next state for each sample: pass fit a model. If "
                "the dynamics are deterministic, ask for method='single_sample_residual'"
            )
        return doubled(data, model, stream(self.seed, "resampling")) if doubling else data

    def _problem(
        self, policy: LinearQPolicy, summary: Summary, store: Store, gamma: float, cautious: bool
    ) -> Problem:
        if self.method.endswith("residual"):
            paired = ResidualProblem(policy, summary, store, gamma, cautious)
            paired.use_ridge(self.ridge)
            paired.use_prior(self._origin(paired) if self.ridge else None)
            paired.pair(self.method == "bellman_residual", self.ridge)
            return paired
        problem = super()._problem(policy, summary, store, gamma, cautious)
        if self.penalties is not None:
            problem.use_penalties(*self.penalties)
        if self.penalties is not None or self.method == "value_iteration":
            problem.use_prior(self._origin(problem))
        return problem

    def _iterate(
        self, problem: Problem, initial_policy: PolicyLike | ArrayLike, observe: Observer
    ) -> Report:
        if self.method == "value_iteration":
            return iterate_values(problem, None, self.max_iterations, self.tol, observe)
        if isinstance(problem, BoxProblem) and initial_policy is None:
            return iterate_policies(
                problem, problem.opening, self.max_iterations, self.tol, observe
            )
        # Zero weights always take the first action, which would break the symmetry for good.
        start = "uniform" if initial_policy is None and self.mirror else initial_policy
        return super()._iterate(problem, start, observe)

    @documented_like(LeastSquaresAgent.fit)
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
        # With a model or with settings of their own, users get the algorithm that they asked for.
        is_default = self.features is None and not self._given(initial_policy)
        is_default = is_default and model is None and not self.use_model
        is_plain = initial_policy is model is client is callback is None and not self.mirror
        if is_plain and amounts.fitted_in_another_form(
            self, dataset, partial(LSPI.fit, progress=progress), is_default
        ):
            return self
        if is_default and amounts.is_continuous(first_chunk(dataset)):
            dataset = self._continuous(dataset, model, client)
            if callback is None:
                return self._search_box(dataset, progress)
        # Until the guard has judged it, the policy is kept on a copy, in case of an interruption.
        learned = self._unfitted() if is_default else self
        learned._learn(dataset, initial_policy, model, client, callback, progress)
        learned.assessment_ = None
        if is_default:
            data = dataset if isinstance(dataset, Dataset) else spread_sample(dataset)
            learned.policy_, learned.assessment_ = guarded(
                learned._linear, learned.report_, data, learned.gamma_, self.seed or 0
            )
            self._take_results(learned)
        self.report_.warn_if_unsettled(capped_is_usual=self.search_ is not None)
        return self

    def _given(self, initial_policy: PolicyLike | ArrayLike) -> list[str]:
        """The settings that leave nothing for a search to choose."""
        given = {
            "initial_policy": initial_policy is not None,
            "method": self.method != "fixed_point",
            "ridge": self.ridge,
            "penalties": self.penalties is not None,
            "average_reward": self.average_reward,
        }
        return [name for name, is_given in given.items() if is_given]

    def _learn(
        self, dataset: Dataset | Chunks, initial_policy: PolicyLike | ArrayLike = None,
        model: EnvLike | None = None, client: Any = None,
        callback: Callable[..., object] | None = None, progress: bool = False,
    ) -> Self:  # fmt: skip
        first = first_chunk(dataset)
        is_open = self.features is None and not amounts.is_continuous(first)
        default = self._basis(first) if is_open else None
        fixed = self._given(initial_policy)
        if isinstance(default, Kernel) and not fixed:
            return self._search(dataset, model, client, callback, progress)
        table = default if isinstance(default, Tabular) else None
        self._fit(self._open(dataset, model, client, table), initial_policy, callback, progress)
        self.search_: Search | None = None
        if isinstance(default, Kernel):
            self.report_.reason += f". No other kernels were tried, since {fixed[0]} was given"
        return self

    def _search_box(self, dataset: Dataset, progress: bool) -> Self:
        from lspi.offline.assessment import Assessor
        from lspi.offline.box_portfolio import choose_in_box, least_squares_fits

        gamma, seed = dataset.schema.discount(self.gamma), self.seed or 0
        assessor = Assessor(dataset, gamma=gamma, seed=seed)
        with serial_blas:
            data = self._augmented((estimators := assessor.estimators).cleaned.data, None)
            fits = least_squares_fits(estimators, data, self.max_iterations, self.tol, seed)
        learners = {name: partial(lambda own: own, policy) for name, (policy, _) in fits.items()}
        acting, assessment, search, findings = choose_in_box(assessor, learners, seed, progress)
        scores = dict(zip(search.names, search.scores, strict=True))
        learned, report = fits[name := max(fits, key=scores.__getitem__)]
        report.reason += f". Its Q-function is that of {name}, from the candidates in search_"
        report.findings = findings
        self.policy_ = learned if acting is learned else DeferringPolicy(learned, acting)
        self.gamma_, self.report_, self.reference_, self.search_ = gamma, report, None, search
        self.assessment_, self.region_ = assessment, region_for(learned.q, dataset)
        return self

    def _search(
        self,
        dataset: Dataset | Chunks,
        model: EnvLike | None,
        client: Any,
        callback: Callable[..., object] | None,
        progress: bool,
    ) -> Self:
        @contextmanager
        def opened(source: Dataset | Chunks, client: Any, basis: Kernel) -> Iterator[Problem]:
            with self._open(source, model, client, basis) as problem:
                problem.use_prior(problem.origin)
                yield problem

        sample = dataset if isinstance(dataset, Dataset) else summarised(dataset).sample
        schema = schema_for(self, sample)
        gamma = schema.discount(self.gamma)
        search, best = search_kernels(
            partial(opened, sample, None),
            without_wild_rows(sample),
            self.max_iterations,
            self.tol,
            self.seed or 0,
            progress,
        )
        if sample is dataset and callback is None:
            summary = Summary(sample, Tally.of(sample, schema))
            self._hold(best.policy, best.report, summary, gamma, best.condition)
        else:
            with (
                opened(dataset, client, best.settings.basis) as problem,
                self._observer(problem.policy, gamma, callback, progress) as observe,
            ):
                self._keep(problem, best.settings.run(problem, observe))
        self.search_ = search
        self.report_.reason += (
            f". Chosen from the {len(search.names)} candidates in search_: {best.settings}"
        )
        return self


@documented_like(LSPI.evaluate_policy, LSPI)
def lstdq(
    dataset: Dataset,
    features: Features | None,
    policy: PolicyLike | ArrayLike,
    *,
    model: EnvLike | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    max_iterations: int = 100,
    tol: float = 1e-8,
    ridge: float = 0.0,
    average_reward: bool = False,
    use_model: bool = False,
    threads: int | None = None,
    mirror: Mirror | bool = False,
    method: str = "fixed_point",
    penalties: tuple[float, float] | None = None,
) -> FloatArray:
    """The weights of one policy's Q-function, from samples of any (thesis Figs. 6.3, 6.5)."""
    return evaluated(LSPI, dict(locals()))


@documented_like(LSPI.evaluate_policy, LSPI)
def reg_lstd(
    dataset: Dataset,
    features: Features | None,
    policy: PolicyLike | ArrayLike,
    penalties: tuple[float, float],
    *,
    model: EnvLike | None = None,
    gamma: float | None = None,
    seed: int | None = None,
    max_iterations: int = 100,
    tol: float = 1e-8,
    ridge: float = 0.0,
    average_reward: bool = False,
    use_model: bool = False,
    threads: int | None = None,
    mirror: Mirror | bool = False,
    method: str = "fixed_point",
) -> FloatArray:
    """`lstdq` with REG-LSTD's two nested penalties. On `Kernel` features they are RKHS norms."""
    return evaluated(LSPI, dict(locals()))

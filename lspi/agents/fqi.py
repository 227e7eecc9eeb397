"""Fitted Q-iteration: regress Q on r + γ max Q′, again and again."""

from dataclasses import KW_ONLY
from functools import partial
from typing import Any, Self

import numpy as np

from lspi._utils.checks import check_choice, check_int, check_number
from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.agents import amounts
from lspi.agents.base import Agent, estimator
from lspi.agents.lspi import LSPI
from lspi.data.dataset import Dataset
from lspi.features.actions import TimesActions
from lspi.features.automatic import default_basis, is_tabular, usual_centres
from lspi.features.custom import Features, as_basis
from lspi.features.indicators import Tabular
from lspi.features.kernel import Kernel
from lspi.learning.box_regressors import fit_box_regressor
from lspi.learning.fitted_q import fit_regressors
from lspi.learning.kinds import schema_for
from lspi.learning.report import Observer, Report
from lspi.lstd.choosers import following
from lspi.lstd.iteration import evaluate_once, iterate_values
from lspi.offline.action_forms import box_schema
from lspi.offline.diagnosis import Diagnosis
from lspi.offline.guard import guarded
from lspi.policies.adapters import PolicyLike, as_policy
from lspi.policies.box import BoxQPolicy
from lspi.policies.fitted import FittedPolicy
from lspi.policies.q_policy import QPolicy
from lspi.policies.selectors import Greedy
from lspi.storage.registry import saved_type
from lspi.values.q_functions import Regressor
from lspi.values.region import region_for
from lspi.values.support import Tally

PRESETS = ("trees", "linear", "kernel", "network")

_KERNEL_PENALTY = 1e-4


@saved_type
@estimator
class FQI(Agent):
    """Fitted Q-iteration, with a regressor for each action, or one for all continuous actions.

    With no regressor or features given it is guarded as `LSPI` is, and has an `assessment_` too.

    Parameters
    ----------
    regressor
        "trees", "linear", "kernel" (regularised FQI in a Gaussian RKHS), "network", or any
        scikit-learn regressor. None takes a table if the observations recur, and otherwise trees.
    features
        For "linear" and "kernel": a basis, a transformer or a function. None chooses from the data.
    gamma
        The discount factor, in [0, 1]. None takes the dataset's.
    penalty
        For "linear" and "kernel": the ridge for each sample. By default 1e-4 on a `Kernel`, and
        otherwise 0.
    max_iterations
        By default 1,000, or 50 where each is a whole fit of a regressor.
    tol
        Stop once Q changes by at most this share of its size.
    seed
        For the regressors.
    """

    regressor: str | Regressor | None = None
    _: KW_ONLY
    features: Features | None = None
    gamma: float | None = None
    penalty: float | None = None
    max_iterations: int | None = None
    tol: float = 1e-4
    seed: int | None = None

    def __post_init__(self) -> None:
        if isinstance(self._regressor, str):
            check_choice("regressor", self._regressor, PRESETS)
        elif not (hasattr(self.regressor, "fit") and hasattr(self.regressor, "get_params")):
            raise TypeError(
                f"regressor must be one of {PRESETS} or an estimator, not {self.regressor!r}"
            )
        if not self._is_linear and (self.features is not None or self.penalty is not None):
            raise ValueError("features and penalty are for the 'linear' and 'kernel' regressors")
        check_number("gamma", self.gamma or 0, 0, 1)
        check_number("penalty", self.penalty or 0)
        check_number("tol", self.tol)
        if self.max_iterations is not None:
            self.max_iterations = check_int("max_iterations", self.max_iterations)

    @property
    def _regressor(self) -> Any:
        usual = "trees" if self.features is None else "linear"
        return usual if self.regressor is None else self.regressor

    @property
    def _is_linear(self) -> bool:
        return isinstance(self._regressor, str) and self._regressor in ("linear", "kernel")

    q_values = amounts.q_values

    def fit(self, dataset: Dataset, *, policy: PolicyLike = None, progress: bool = False) -> Self:
        """Regress Q on its own backup until it settles.

        Parameters
        ----------
        dataset
            The transitions.
        policy
            Find this policy's Q-function instead of the optimal one.
        progress
            Show a progress bar.
        """
        self.__post_init__()
        is_default = self.regressor is None and self.features is None
        if policy is None and amounts.fitted_in_another_form(
            self, dataset, partial(FQI.fit, progress=progress), is_default
        ):
            return self
        is_continuous = amounts.is_continuous(dataset)
        schema = box_schema(dataset) if is_continuous else schema_for(self, dataset)
        gamma = schema.discount(self.gamma)
        is_table = is_default and not is_continuous and is_tabular(dataset)
        fit = self._fit_linear if self._is_linear or is_table else self._fit_regressors
        with serial_blas, progress_bar(progress, "fit", "iterations") as advance:
            fitted, report, condition = fit(dataset, gamma, policy, lambda _: advance(1))
        if not is_continuous:
            tally = Tally.of(dataset, schema)
            report.findings = Diagnosis(fitted, dataset, tally, gamma, condition)
        acting: FittedPolicy = fitted
        assessment = None
        if is_default and policy is None:
            acting, assessment = guarded(fitted, report, dataset, gamma, self.seed or 0)
        self.policy_, self.gamma_, self.report_ = acting, gamma, report
        self.assessment_, self.region_ = assessment, region_for(fitted.q, dataset)
        report.warn_if_unsettled(
            capped_is_usual=self.max_iterations is not None or not self._is_linear
        )
        return self

    def _fit_linear(
        self, data: Dataset, gamma: float, policy: PolicyLike, observe: Observer
    ) -> tuple[QPolicy[Any], Report, float]:
        if self.features is not None:
            basis = as_basis(self.features, self.seed)
        elif self._regressor == "kernel" or data.schema.is_continuous:
            basis = Kernel(usual_centres(data), 1.0, self.seed or 0)
        else:
            basis = default_basis(data, self.seed or 0)
        usual = _KERNEL_PENALTY if isinstance(basis, Kernel) else 0.0
        ridge = (usual if self.penalty is None else self.penalty) * data.total_weight
        if self.features is None and data.schema.is_continuous:
            basis = TimesActions(basis)
        # On a table the iteration's limit can be solved for. A cap asks for so many steps from 0.
        is_table = self.features is None and isinstance(basis, Tabular) and not ridge
        inner = LSPI(
            basis if is_table else self.features,
            gamma=gamma,
            seed=self.seed,
            ridge=ridge,
            method="fixed_point" if is_table and not self.max_iterations else "value_iteration",
        )
        with inner._open(data, basis=basis, improves=policy is None) as problem:
            followed = None if policy is None else following(problem, policy, self.seed)
            if inner.method == "value_iteration":
                report = iterate_values(
                    problem, followed, self.max_iterations or 1000, self.tol, observe
                )
            else:
                report = (
                    evaluate_once(problem, followed)
                    if followed
                    else inner._iterate(problem, None, observe)
                )
            return problem.policy.with_weights(report.weights), report, problem.condition

    def _fit_regressors(
        self, data: Dataset, gamma: float, policy: PolicyLike, observe: Observer
    ) -> tuple[QPolicy[Any], Report, float]:
        data, schema = data.weighted_rows, data.schema
        runs_to_the_end = self._regressor == "trees" and self.max_iterations is None
        logger = amounts.logger_of(data, self.seed) if schema.is_continuous else None
        fit: Any = fit_regressors if logger is None else partial(fit_box_regressor, logger=logger)
        q, report = fit(
            self._regressor,
            data,
            gamma,
            None if policy is None else as_policy(policy, schema),
            origin=Tally.of(data, schema).origin(gamma) if runs_to_the_end else 0.0,
            max_iterations=self.max_iterations or (1000 if runs_to_the_end else 50),
            tol=self.tol,
            rng=np.random.default_rng(self.seed),
            observe=observe,
        )
        own: Any = (
            QPolicy(q, Greedy(schema), self.seed) if logger is None else BoxQPolicy(q, logger)
        )
        return own, report, 1.0

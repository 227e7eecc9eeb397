"""Fitted Q-iteration: regress Q on r + γ max Q′, again and again."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi._utils.checks import check_choice, check_int, check_number
from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.agents.base import Agent, Task
from lspi.agents.diagnosis import attach_diagnosis
from lspi.agents.kinds import require_one_agent
from lspi.agents.least_squares.value_iteration import fitted_iteration, return_limits
from lspi.agents.lspi import LSPI, next_choice
from lspi.agents.regressors import regressor_for
from lspi.data.dataset import Dataset
from lspi.features.automatic import usual_basis, usual_centres
from lspi.features.kernel import Kernel, Standardiser
from lspi.solvers.products import best_columns
from lspi.storage.registry import saved_type

PRESETS = ("trees", "linear", "kernel", "network")
_KERNEL_PENALTY = 1e-4


@saved_type
@dataclass(eq=False)
class FQI(Agent):
    """`regressor` is "trees" (the default), "linear", "kernel", "network", or any scikit-learn one.

    Each action has its own copy. "linear" takes `features`. "kernel" is regularised FQI in a
    Gaussian RKHS, by default on `Kernel()`; `penalty` is the ridge for each sample: 1e-4 on a
    `Kernel` and otherwise 0. The limit on iterations defaults to 1,000, or to 50 where each is a
    whole fit.
    """

    regressor: Any = None
    _: KW_ONLY
    features: Any = None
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
        check_int("max_iterations", 1 if self.max_iterations is None else self.max_iterations)

    @property
    def _regressor(self) -> Any:
        usual = "trees" if self.features is None else "linear"
        return usual if self.regressor is None else self.regressor

    @property
    def _is_linear(self) -> bool:
        return isinstance(self._regressor, str) and self._regressor in ("linear", "kernel")

    def fit(self, dataset: Dataset, *, policy: Any = None, progress: bool = False) -> Self:
        """With a `policy`, find that policy's Q-function instead of the optimal one."""
        self.__post_init__()
        task = Task.of(dataset, self.gamma)
        require_one_agent(self, task)
        fit = self._fit_linear if self._is_linear else self._fit_regressors
        with serial_blas:
            self._fitted, self.report_ = fit(dataset, task, policy, progress)
        self.task_ = task
        attach_diagnosis(self, dataset)
        self.report_.warn_if_unsettled(
            capped_is_usual=self.max_iterations is not None or not self._is_linear
        )
        return self

    def _fit_linear(self, data: Dataset, task: Task, policy: Any, progress: bool) -> Any:
        features, seed = self.features, self.seed or 0
        if features is None:
            kernel = Kernel(usual_centres(data), 1.0, seed)
            features = kernel if self._regressor == "kernel" else usual_basis(data, seed)
        usual = _KERNEL_PENALTY if isinstance(features, Kernel) else 0.0
        penalty = usual if self.penalty is None else self.penalty
        inner = LSPI(
            features,
            gamma=task.gamma,
            ridge=penalty * data.total_weight,
            max_iterations=self.max_iterations or 1000,
            tol=self.tol,
            seed=self.seed,
            method="value_iteration",
        )
        report = inner._fit(data, policy, progress=progress, follow=policy is not None).report_
        return inner, report

    def _fit_regressors(self, data: Dataset, task: Task, policy: Any, progress: bool) -> Any:
        rng, total = np.random.default_rng(self.seed), int(task.action_counts[0])
        data = data if data.weights is None else data[data.weights > 0]
        standardiser = Standardiser.of(np.concatenate([data.observations, data.next_observations]))
        inputs, going = standardiser.apply(data.observations), ~data.terminated
        queries = standardiser.apply(data.next_observations)
        kind, estimator = regressor_for(self._regressor)
        groups = {
            a: rows
            for a in range(total)
            if len(rows := np.flatnonzero(data.actions - task.first_actions == a))
        }
        learners = {
            action: kind(
                estimator,
                inputs[rows],
                None if data.weights is None else data.weights[rows],
                queries,
                int(rng.integers(2**31)),
            )
            for action, rows in groups.items()
        }
        allowed = _allowed(np.isin(range(total), list(groups)), data.next_action_masks, len(data))
        choice = None if policy is None else next_choice(policy, data, task.action_space, rng)
        chances = choice if choice is None or choice.ndim == 2 else np.eye(total)[choice]
        limits = return_limits(data, task.gamma)
        targets, models = data.rewards.copy(), [[None] * total]

        def step(number: int) -> tuple[float, float, FloatArray]:
            nonlocal targets
            values = np.zeros((len(data), total))
            for action, learner in learners.items():
                values[:, action] = learner.update(targets[groups[action]], number)
            models[:] = [
                models[-1],
                [learners[a].model if a in learners else None for a in range(total)],
            ]
            if chances is None:
                after = values[np.arange(len(data)), best_columns(values, allowed)]
            else:
                after = (values * chances).sum(axis=1)
            size = float(np.sqrt(np.mean(after**2)))
            if self._regressor == "network":  # It overshoots a little where it has no data.
                after = np.clip(after, *limits(number))
            before, targets = targets, data.rewards + task.gamma * going * after
            return size, float(np.sqrt(np.mean((targets - before) ** 2))), np.empty(0)

        most = self.max_iterations or (1000 if self._regressor == "trees" else 50)
        with progress_bar(progress, "fit", "iterations") as advance:
            report = fitted_iteration(step, data, task.gamma, most, self.tol, lambda _: advance(1))
        return (standardiser, models[0 if report.status == "diverged" else 1]), report

    def _values(self, observations: Array) -> FloatArray:
        if isinstance(self._fitted, LSPI):
            return self._fitted._values(observations)[1]
        standardiser, models = self._fitted
        points = standardiser.apply(observations)
        zeros = np.zeros(len(points))
        return np.column_stack(
            [zeros if m is None else np.ravel(m.predict(points)) for m in models]
        )

    def q_values(self, observations: Any) -> FloatArray:
        """A value for each action, for one observation or a batch."""
        batch, single = self.task_.observations(observations)
        return self._values(batch)[0 if single else slice(None)]

    def _act(self, observations: Array, masks: BoolArray | None, rng: Generator | None) -> Array:
        if isinstance(self._fitted, LSPI):
            return self._fitted._act(observations, masks, rng)
        seen = np.array([model is not None for model in self._fitted[1]])
        best = best_columns(self._values(observations), _allowed(seen, masks, len(observations)))
        return best + self.task_.first_actions[0]

    @property
    def weights_(self) -> FloatArray:
        if not isinstance(self._fitted, LSPI):
            raise AttributeError("only the linear and kernel regressors have weights")
        return self._fitted.weights_

    def to_saved(self) -> dict[str, Any]:
        fitted = {"task": self.task_.to_saved(), "fitted": self._fitted, "report": self.report_}
        return {"settings": self._settings(), **fitted}

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self:
        agent = cls(**saved["settings"])
        agent.task_, agent._fitted, agent.report_ = (
            Task(**saved["task"]),
            saved["fitted"],
            saved["report"],
        )
        return agent


def _allowed(seen: BoolArray, masks: BoolArray | None, rows: int) -> BoolArray | None:
    """Legal actions that the data has, or failing those any legal ones."""
    if seen.all():
        return masks
    legal = np.ones((rows, len(seen)), np.bool_) if masks is None else masks
    return legal & (seen | ~(legal & seen).any(axis=1, keepdims=True))

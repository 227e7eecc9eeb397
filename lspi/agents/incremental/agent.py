"""Passes over a dataset. A variant says only how the next state is valued."""

import dataclasses
import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.random import Generator
from scipy import sparse

from lspi._utils.arrays import BoolArray, FloatArray, IntArray, Matrix, floats
from lspi._utils.checks import check_choice, check_int, check_number
from lspi._utils.progress import progress_bar
from lspi._utils.threads import interruptible, serial_blas
from lspi.agents.base import Task
from lspi.agents.incremental.schedule import scheduled
from lspi.agents.least_squares.layouts import Layout
from lspi.agents.least_squares.value_iteration import OUT_OF_BOUNDS
from lspi.agents.linear.agent import LinearAgent, fit_record
from lspi.agents.report import Iteration, Report
from lspi.data.dataset import Dataset
from lspi.solvers import sparse_rows
from lspi.solvers.sweeps import Samples, kernel_rows

_UPDATES_A_CALL = 16_384
"""Between two looks for Ctrl-C."""
_SETUP_COST = 50
"""Arithmetic operations for each sample and weight, roughly."""
_USUAL_FALL = 50
_OVERFLOWING = 1e100


@dataclass(eq=False)
class IncrementalAgent(LinearAgent):
    _: KW_ONLY
    passes: int = 100
    learning_rate: float | None = None
    final_learning_rate: float | None = None
    scaling: str = "balanced"
    shuffle: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        check_int("passes", self.passes)
        check_choice("scaling", self.scaling, ["balanced", "range", "none"])
        for name in ("learning_rate", "final_learning_rate"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), 1e-300)

    @abstractmethod
    def _sweep_and_rule(self, layout: Any, data: Dataset, task: Task) -> tuple[Any, Any]:
        """A kernel of `solvers.sweeps`, and what it needs to value a next state."""

    def _prepared(self, dataset: Dataset) -> Dataset:
        return dataset

    def _allowed(self, layout: Any, features: Any, masks: Any, task: Task) -> BoolArray | None:
        return layout.allowed(features, None if masks is None else task.joint_masks(masks))

    def _parts(self, layout: Any, taken: Matrix, data: Dataset) -> tuple[Matrix, FloatArray]:
        """φ with a row for each sample and part, and the parts' rewards."""
        return taken, data.rewards[:, None].copy()

    def _order(self, data: Dataset, rule: Any, rng: Generator) -> IntArray:
        return rng.permutation(len(data)) if self.shuffle else np.arange(len(data))

    def _luck(self, steps: IntArray, total: int, rng: Generator) -> FloatArray:
        return np.ones(len(steps))

    def _reach(self, rule: Any) -> float:
        """How many samples' features one step moves along."""
        return 1.0

    def _samples(self, layout: Layout, data: Dataset, task: Task) -> Samples:
        taken = sparse.csr_array(layout.taken(data))
        sizes = np.zeros(layout.size)
        np.maximum.at(sizes, taken.indices, abs(floats("features", taken.data)))
        layout.touched = None if sizes.all() else sizes > 0
        taken, rewards = self._parts(layout, taken, data)
        features = layout.features(data.next_observations)
        ahead, wiring = layout.wired(features)
        floats("features", ahead.data)
        allowed = self._allowed(layout, features, data.next_action_masks, task)
        cells = layout.values(features[:1], sizes).shape[1]
        return Samples(
            kernel_rows(taken),
            rewards,
            data.discounts(task.gamma),
            kernel_rows(ahead),
            wiring,
            np.ones((1, cells), np.bool_) if allowed is None else np.ascontiguousarray(allowed),
            self._gains(taken, sizes),
        )

    def _gains(self, taken: Matrix, sizes: FloatArray) -> FloatArray:
        if self.scaling == "none" or not sizes.any():
            return np.ones(len(sizes))
        gains = np.where(sizes > 0, sizes, 1.0) ** -2
        if self.scaling == "range":
            return gains
        # If busy features ran ahead, an error in the overall level would pass for a preference. In
        # a team that feeds back once for each agent, and diverges at any learning rate.
        use = np.bincount(taken.indices, taken.data**2, len(sizes)) * gains
        return gains / np.maximum(use / use[sizes > 0].mean(), 1)

    def _rates(self, samples: Samples, rule: Any) -> tuple[float, float]:
        """By default a first step moves no sample's value more than halfway to its target."""
        starts, columns, values = samples.taken
        longest = sparse_rows.times(starts, columns, values**2, samples.gains).max() or 1.0
        first = self.learning_rate or 0.5 / longest / self._reach(rule)
        return first, self.final_learning_rate or first / _USUAL_FALL

    def fit(
        self,
        dataset: Dataset,
        *,
        callback: Callable[[Iteration, Self], Any] | None = None,
        progress: bool = False,
    ) -> Self:
        """From zero weights. `callback(iteration, agent)` is called after each pass."""
        self.__post_init__()
        data = self._prepared(dataset)
        task = Task.of(data, self.gamma)
        self._check_data(data, task)
        data = data if data.weights is None else data[data.weights > 0]
        with serial_blas, progress_bar(progress, "fit", "passes", self.passes) as advance:
            layout = self._layout_for(self._fitted_basis(data, task), task, data.observations)
            fitted = fit_record(task, layout, data.observations)

            def observe(iteration: Iteration) -> None:
                advance(1)
                if callback is not None:
                    snapshot = dataclasses.replace(self)
                    vars(snapshot).update(fitted, weights_=iteration.weights.copy())
                    callback(iteration, snapshot)

            report = self._learn(layout, data, task, observe)
        weights = report.history[-1].weights.copy() if report.history else np.zeros(layout.size)
        vars(self).update(fitted, weights_=weights, report_=report)
        self._diagnose(data)
        report.warn_if_unsettled(capped_is_usual=True)
        return self

    def _learn(
        self, layout: Layout, data: Dataset, task: Task, observe: Callable[[Iteration], None]
    ) -> Report:
        work = _SETUP_COST * len(data) * layout.size
        samples = interruptible(work, self._samples, layout, data, task)
        sweep, rule = self._sweep_and_rule(layout, data, task)
        first, last = self._rates(samples, rule)
        shares = None if data.weights is None else data.weights / data.weights.max()
        rng, total = np.random.default_rng(self.seed), self.passes * len(data)
        weights, values = np.zeros(layout.size), np.zeros(samples.rewards.size)
        starts, columns, features = samples.taken
        history: list[Iteration] = []

        def diverged(how: str) -> Report:
            reason = f"{how}: lower the learning rate, or use least squares, which has none"
            return Report("diverged", reason, len(history), history, len(history))

        for done in range(self.passes):
            order = self._order(data, rule, rng)
            for start in range(0, len(data), _UPDATES_A_CALL):
                rows = order[start : start + _UPDATES_A_CALL]
                steps = done * len(data) + start + np.arange(len(rows))
                rates = scheduled(first, last, steps, total) * (
                    1 if shares is None else shares[rows]
                )
                sweep(samples, rule, rows, rates, self._luck(steps, total, rng), weights)
            if not abs(weights).max() < _OVERFLOWING:
                return diverged("the weights overflowed, so these are the last finite ones")
            before, values = values, sparse_rows.times(starts, columns, features, weights)
            size = max(np.linalg.norm(values), np.linalg.norm(before))
            change = float(np.linalg.norm(values - before) / size) if size else 0.0
            history.append(Iteration(done + 1, change, weights.copy()))
            observe(history[-1])
        # Only now, since early steps may overshoot and still come back.
        longest = 1 / (1 - task.gamma) if task.gamma < 1 else len(data)
        if math.sqrt(np.mean(values**2)) > OUT_OF_BOUNDS * longest * abs(samples.rewards).max():
            return diverged("the values grew far beyond what the rewards allow")
        reason = f"it always runs every pass; the last changed the values by {change:.2g}"
        return Report("max_iterations", reason, len(history), history, len(history))

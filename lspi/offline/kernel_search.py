"""LSPI with no features given: fit a grid of kernels, and keep the one that plays best.

For each width and penalty, values are iterated first, which is steadier than iterating policies
from zero, and policy iteration then goes on from there. The stages along the way are candidates
too: stopping early is itself a penalty, and often the one that the data's coverage calls for.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import NamedTuple

from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.data.dataset import Dataset
from lspi.features.automatic import usual_centres
from lspi.features.kernel import Kernel
from lspi.learning.report import Observer, Report, unobserved
from lspi.lstd.choosers import greedy
from lspi.lstd.iteration import iterate_policies, iterate_values
from lspi.lstd.problem import Problem
from lspi.offline.quick_models import METHOD, model_scores
from lspi.offline.search import Search, ranked
from lspi.policies.q_policy import LinearQPolicy

WIDTHS = (2.0, 1.4, 1.0, 0.7)
PENALTIES = (1e-3, 1e-4, 1e-5)
VALUE_STEPS, POLICY_STEPS = (15, 50), 8
_TOL = 1e-4


class KernelFit(NamedTuple):
    """The settings of one candidate."""

    basis: Kernel
    penalty: float
    """The ridge, for each sample."""
    value_steps: int
    policy_steps: int
    tol: float

    def __str__(self) -> str:
        return (
            f"{len(self.basis.points)} Gaussians of width {self.basis.width:g}, penalty "
            f"{self.penalty:g}, {self.value_steps} steps of value iteration"
        ) + ", then policy iteration" * bool(self.policy_steps)

    def values(self, problem: Problem, observe: Observer = unobserved) -> Report:
        problem.use_ridge(self.penalty * problem.tally.weight)
        return iterate_values(problem, None, self.value_steps, self.tol, observe)

    def finished(self, problem: Problem, values: Report, observe: Observer = unobserved) -> Report:
        """From a run of `values` that is at least as long as this candidate's."""
        if self.policy_steps:
            first = greedy(problem, values.weights)
            return iterate_policies(problem, first, self.policy_steps, self.tol, observe)
        history = values.history[: self.value_steps]
        reason = "value iteration was stopped early on purpose"
        return Report("max_iterations", reason, len(history), history, len(history))

    def run(self, problem: Problem, observe: Observer) -> Report:
        values = self.values(problem, unobserved if self.policy_steps else observe)
        return self.finished(problem, values, observe)


class KernelCandidate(NamedTuple):
    settings: KernelFit
    policy: LinearQPolicy
    report: Report
    condition: float


def search_kernels(
    open_problem: Callable[[Kernel], AbstractContextManager[Problem]],
    dataset: Dataset,
    max_iterations: int,
    tol: float,
    seed: int,
    progress: bool,
) -> tuple[Search, KernelCandidate]:
    """The search, whose candidates come the smoothest first, and its winner."""
    found: list[KernelCandidate] = []
    limits = VALUE_STEPS[-1], min(POLICY_STEPS, max_iterations), max(tol, _TOL)
    with (
        serial_blas,
        progress_bar(progress, "fit", "candidates", len(WIDTHS) * len(PENALTIES)) as advance,
    ):
        kernel = Kernel(usual_centres(dataset), seed=seed).fit(dataset)
        for basis in map(kernel.with_width, WIDTHS):
            with open_problem(basis) as problem:
                for penalty in PENALTIES:
                    values = (whole := KernelFit(basis, penalty, *limits)).values(problem)
                    stops = [steps for steps in VALUE_STEPS[::-1] if steps <= values.iterations]
                    for each in (
                        whole,
                        *(whole._replace(value_steps=n, policy_steps=0) for n in stops),
                    ):
                        report = each.finished(problem, values)
                        policy = problem.policy.with_weights(report.weights)
                        found.append(KernelCandidate(each, policy, report, problem.condition))
                    advance(1)
    settings, policies, reports, _ = map(list, zip(*found, strict=True))
    with serial_blas:
        scores = model_scores(policies, dataset, problem.gamma, seed)
    scored = ranked(policies, list(map(str, settings)), reports, scores, METHOD)
    return scored, found[scored.best_index]

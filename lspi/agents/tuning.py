"""LSPI with no features given: fit a grid of kernels, and keep the one that plays best.

For each width and penalty, values are iterated first, which is steadier than iterating policies
from zero, and policy iteration then goes on from there. The stages along the way are candidates
too: stopping early is itself a penalty, and often the one that the data's coverage calls for.
"""

from dataclasses import replace
from typing import Any

from lspi._utils.progress import progress_bar
from lspi._utils.threads import serial_blas
from lspi.agents.diagnosis import attach_diagnosis
from lspi.agents.report import Report
from lspi.agents.selection import select
from lspi.data.dataset import Dataset
from lspi.features.automatic import usual_centres
from lspi.features.kernel import Kernel

WIDTHS = (2.0, 1.4, 1.0, 0.7)
PENALTIES = (1e-3, 1e-4, 1e-5)
VALUE_STEPS = (15, 50)
POLICY_STEPS = 8
_TOL = 1e-4


def _stopped_after(agent: Any, steps: int) -> Any:
    earlier, history = agent.at_iteration(steps), agent.report_.history[:steps]
    reason = "value iteration was stopped early on purpose"
    earlier.report_ = Report("max_iterations", reason, steps, history, steps)
    return earlier


def candidates(
    agent: Any, dataset: Dataset, model: Any = None, progress: bool = False
) -> list[Any]:
    """Fitted copies of `agent`, the smoothest first."""
    kernel, found = Kernel(usual_centres(dataset), seed=agent.seed or 0).fit(dataset), []
    steps = min(POLICY_STEPS, agent.max_iterations)
    with progress_bar(progress, "fit", "candidates", len(WIDTHS) * len(PENALTIES)) as advance:
        for width in WIDTHS:
            plain = replace(agent, features=kernel.with_width(width), tol=max(agent.tol, _TOL))
            with plain._open(dataset, model) as (task, problem):
                for penalty in PENALTIES:
                    problem.use_ridge(ridge := penalty * problem.total_weight)
                    values = replace(
                        plain, ridge=ridge, method="value_iteration", max_iterations=VALUE_STEPS[-1]
                    )._fit_problem(task, problem)
                    policies = replace(plain, ridge=ridge, max_iterations=steps)
                    found.append(policies._fit_problem(task, problem, values.weights_))
                    done = values.report_.iterations
                    found += [_stopped_after(values, n) for n in VALUE_STEPS[::-1] if n <= done]
                    advance(1)
    return found


def tune(agent: Any, dataset: Dataset, model: Any, progress: bool) -> Any:
    with serial_blas:
        found = candidates(agent, dataset, model, progress)
    best = select(found, dataset, seed=agent.seed or 0).best
    attach_diagnosis(best, dataset)
    basis = best.features_
    best.report_.reason += (
        f". Chosen from {len(found)} candidates on a model of the data: {len(basis.points)} "
        f"Gaussians of width {basis.width:g}, with ridge {best.ridge:.3g}"
    )
    return best


def refitted(chosen: Any, dataset: Any, scale: float, model: Any, client: Any, options: Any) -> Any:
    """The chosen candidate's fit again, on data that weighs `scale` times its sample."""
    again = replace(chosen, ridge=scale * chosen.ridge, method="value_iteration")
    if chosen.method == "value_iteration":
        again.max_iterations = chosen.report_.iterations
        return again._fit(dataset, None, model, client, **options)
    start = replace(again, max_iterations=VALUE_STEPS[-1])._fit(dataset, None, model, client)
    return replace(again, method=chosen.method)._fit(
        dataset, start.weights_, model, client, **options
    )

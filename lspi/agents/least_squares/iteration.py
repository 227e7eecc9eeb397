"""The policy-iteration loop (thesis Fig. 6.6), and the four ways it ends."""

import math
from collections.abc import Callable

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.agents.least_squares.problem import Chooser, Problem
from lspi.agents.report import Iteration, Report, Status

_RETURNED = 1e-4
"""Q has come back to an earlier one if it is this much nearer to it than to the last."""


def iterate(
    problem: Problem,
    first: Chooser,
    improve: Callable[[FloatArray], Chooser],
    max_iterations: int,
    tol: float,
    observe: Callable[[list[Iteration]], None],
) -> Report:
    history: list[Iteration] = []
    sizes: list[float] = []
    choose, solved = first, None

    def report(status: Status, reason: str, chosen: int | None = None) -> Report:
        return Report(status, reason, chosen or len(history), history, len(history))

    while True:
        if (products := problem.products(choose)) is not solved:
            solved, (weights, finite) = products, problem.solve(products)
        size = problem.norm(weights)
        if not math.isfinite(size):
            if not history:
                raise ValueError("the values overflowed: scale the rewards down")
            return report("diverged", "the next weights overflowed, so these are the last finite")
        step = problem.norm(weights - history[-1].weights) if history else size
        scale = max([size, *sizes[-1:]])
        history.append(Iteration(len(history) + 1, step / scale if scale else 0.0, weights))
        sizes.append(size)
        observe(history)

        settled = len(history) > 1 and history[-1].change <= tol
        if not finite and (settled or len(history) == max_iterations):
            return report(
                "diverged",
                "the policy's values are unbounded, as when it never ends and gamma is 1, or its "
                "average reward depends on the start: lower gamma",
            )
        if settled:
            return report("converged", f"Q changed by no more than tol = {tol:g}")
        for earlier in reversed(range(len(history) - 2)):
            near = _RETURNED * step
            if (  # Comparing sizes first spares nearly every norm.
                abs(size - sizes[earlier]) <= near
                and problem.norm(weights - history[earlier].weights) <= near
            ):
                members = history[earlier + 1 :]
                errors = [
                    problem.projected_error(each.weights, problem.products(improve(each.weights)))
                    for each in members
                ]
                best = members[int(np.argmin(errors))].number
                return report(
                    "cycle",
                    f"{len(members)} policies repeat; iteration {best} has the least projected "
                    "Bellman error among them",
                    best,
                )
        if len(history) == max_iterations:
            return report(
                "max_iterations",
                f"Q still changed by {history[-1].change:.2g}, more than tol = {tol:g}",
            )
        choose = improve(weights)

"""Policy iteration (thesis Fig. 6.6) with the four ways it ends, and value iteration."""

import math

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.learning.fitted_q import fitted_iteration, reach_of
from lspi.learning.report import Iteration, Observer, Report, Status, solved, unobserved
from lspi.lstd.choosers import greedy
from lspi.lstd.problem import Chooser, Problem

_RETURNED = 1e-4
"""Q has come back to an earlier one if it is this much nearer to it than to the last."""


def iterate_policies(
    problem: Problem,
    first: Chooser,
    max_iterations: int,
    tol: float,
    observe: Observer = unobserved,
) -> Report:
    history: list[Iteration] = []
    sizes: list[float] = []
    choose, last = first, None

    def report(status: Status, reason: str, chosen: int | None = None) -> Report:
        return Report(status, reason, chosen or len(history), history, len(history))

    while True:
        if (products := problem.products(choose)) is not last:
            last, (weights, finite) = products, problem.solve(products)
        size = problem.size(weights)
        if not math.isfinite(size):
            if not history:
                raise ValueError("the values overflowed: scale the rewards down")
            return report("diverged", "the next weights overflowed, so these are the last finite")
        step = problem.norm(weights - history[-1].weights) if history else size
        scale = max([size, *sizes[-1:]])
        history.append(Iteration(len(history) + 1, step / scale if scale else 0.0, weights))
        sizes.append(size)
        observe(history[-1])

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
                    problem.projected_error(
                        each.weights, problem.products(greedy(problem, each.weights))
                    )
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
        choose = greedy(problem, weights)


def iterate_values(
    problem: Problem,
    followed: Chooser | None,
    max_iterations: int,
    tol: float,
    observe: Observer = unobserved,
) -> Report:
    """Fitted Q-iteration on the same sums: w ← G⁻¹(b + C w), with G factored once.

    It finds the optimal Q, or that of a `followed` policy.
    """
    weights = np.zeros(problem.n_weights) if problem.prior is None else problem.prior
    fixed = None if followed is None else problem.products(followed)
    root = math.sqrt(problem.tally.weight)

    def step(number: int) -> tuple[float, float, FloatArray]:
        nonlocal weights
        products = problem.products(greedy(problem, weights)) if fixed is None else fixed
        before, weights = weights, problem.stepped(weights, products)
        return problem.size(weights) / root, problem.norm(weights - before) / root, weights

    reach = reach_of(problem.tally, problem.gamma, problem.uses_stand_ins, problem.is_centred)
    return fitted_iteration(step, reach, max_iterations, tol, observe)


def evaluate_once(problem: Problem, followed: Chooser) -> Report:
    """LSTDQ: the Q-function of one policy."""
    return solved(*problem.solve(problem.products(followed)))

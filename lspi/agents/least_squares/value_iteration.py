"""Fitted Q-iteration on the same sums as LSPI: w ← G⁻¹(b + C w), with G factored once."""

import math
from collections.abc import Callable

import numpy as np

from lspi._utils.arrays import FloatArray
from lspi.agents.least_squares.problem import Chooser, Problem
from lspi.agents.report import Iteration, Report
from lspi.data.dataset import Dataset

OUT_OF_BOUNDS = 3.0
"""Fitted values this many times larger than any true one mean that the iteration is diverging."""


def return_limits(data: Dataset, gamma: float) -> Callable[[int], FloatArray]:
    """The least and the most that the data's rewards allow a return of so many steps to be."""
    ending, going = (
        np.array([rewards.min(initial=0), rewards.max(initial=0)])
        for rewards in (data.rewards[data.terminated], data.rewards[~data.terminated])
    )
    longest = 1 / (1 - gamma) if gamma < 1 else math.inf
    return lambda steps: ending + going * min(steps, longest)


def fitted_iteration(
    step: Callable[[int], tuple[float, float, FloatArray]],
    data: Dataset,
    gamma: float,
    max_iterations: int,
    tol: float,
    observe: Callable[[list[Iteration]], None],
) -> Report:
    """`step(number)` gives Q's root mean square, that of its change, and any weights."""
    history: list[Iteration] = []
    limits = return_limits(data, gamma)
    for number in range(1, max_iterations + 1):
        size, change, weights = step(number)
        if not size <= OUT_OF_BOUNDS * abs(limits(number)).max() and history:
            reason = (
                "Q grew far beyond what the rewards allow, so the iteration was stopped: raise the "
                "penalty, or use trees, which cannot diverge"
            )
            return Report("diverged", reason, number - 1, history, number - 1)
        history.append(Iteration(number, change / size if size else 0.0, weights))
        observe(history)
        if history[-1].change <= tol:
            return Report(
                "converged", f"Q changed by no more than tol = {tol:g}", number, history, number
            )
    reason = f"Q still changed by {history[-1].change:.2g}, more than tol = {tol:g}"
    return Report("max_iterations", reason, number, history, number)


def iterate_values(
    problem: Problem,
    choose: Callable[[FloatArray], Chooser],
    gamma: float,
    max_iterations: int,
    tol: float,
    observe: Callable[[list[Iteration]], None],
) -> Report:
    data, weights = problem.data, np.zeros(problem.layout.size)
    root = math.sqrt(problem.total_weight)

    def step(number: int) -> tuple[float, float, FloatArray]:
        nonlocal weights
        before, weights = weights, problem.stepped(weights, problem.products(choose(weights)))
        return problem.norm(weights) / root, problem.norm(weights - before) / root, weights

    return fitted_iteration(step, data, gamma, max_iterations, tol, observe)

"""Fitted Q-iteration: regress Q on r + γ max Q′, again and again."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import FloatArray
from lspi.data.dataset import Dataset
from lspi.features.automatic import is_tabular
from lspi.features.scaling import Standardiser
from lspi.learning.regressors import regressor_for
from lspi.learning.report import Iteration, Observer, Report
from lspi.policies.adapters import next_probabilities
from lspi.policies.base import Policy
from lspi.solvers.products import best_columns
from lspi.values.q_functions import RegressorQ
from lspi.values.support import Support, Tally, top_actions

OUT_OF_BOUNDS = 3.0
"""Fitted values this many times larger than any true one mean that the iteration is diverging."""


def _step_limits(tally: Tally, gamma: float, steps: int) -> FloatArray:
    """The least and the most that the data's rewards allow a return of so many steps to be."""
    going, ending = (np.array([min(each.low, 0), max(each.high, 0)]) for each in tally[:2])
    return ending + going * (min(steps, 1 / (1 - gamma)) if gamma < 1 else steps)


def reach_of(
    tally: Tally, gamma: float, uses_stand_ins: bool, is_centred: bool
) -> Callable[[int], float]:
    """How far from its origin a true Q can be after so many steps."""
    worst, _, best = tally.returns(gamma)
    whole = max(abs(worst), abs(best))
    if uses_stand_ins:  # The floor is that of `Problem.size`.
        return lambda steps: max(best - worst, 1e-4 * whole) if is_centred else whole
    return lambda steps: abs(_step_limits(tally, gamma, steps)).max()


class Targets:
    """r + γV(s′), from a V that is `origin` everywhere.

    With `clips`, V is kept to what the rewards allow, since a network overshoots without data.
    """

    def __init__(
        self, data: Dataset, tally: Tally, gamma: float, origin: float, clips: bool
    ) -> None:
        self._rewards, self._discounts = data.rewards, data.discounts(gamma)
        self._limits = partial(_step_limits, tally, gamma) if clips else None
        self._origin, self.values = origin, self._rewards + self._discounts * origin

    def update(self, after: FloatArray, number: int) -> tuple[float, float, FloatArray]:
        """From iteration `number`'s V(s′) to what `fitted_iteration` asks of a step."""
        size = max(float(np.sqrt(np.mean((after - self._origin) ** 2))), 1e-4 * abs(self._origin))
        if self._limits is not None:
            after = np.clip(after, *self._limits(number))
        before, self.values = self.values, self._rewards + self._discounts * after
        return size, float(np.sqrt(np.mean((self.values - before) ** 2))), np.empty(0)


def fitted_iteration(
    step: Callable[[int], tuple[float, float, FloatArray]],
    reach: Callable[[int], float],
    max_iterations: int,
    tol: float,
    observe: Observer,
) -> Report:
    """`step(number)` gives Q's root mean square, that of its change, and any weights."""
    history: list[Iteration] = []
    for number in range(1, max_iterations + 1):
        size, change, weights = step(number)
        if not size <= OUT_OF_BOUNDS * reach(number) and history:
            reason = (
                "Q grew far beyond what the rewards allow, so the iteration was stopped: raise the "
                "penalty, or use trees, which cannot diverge"
            )
            return Report("diverged", reason, number - 1, history, number - 1)
        history.append(Iteration(number, change / size if size else 0.0, weights))
        observe(history[-1])
        if history[-1].change <= tol:
            return Report(
                "converged", f"Q changed by no more than tol = {tol:g}", number, history, number
            )
    reason = f"Q still changed by {history[-1].change:.2g}, more than tol = {tol:g}"
    return Report("max_iterations", reason, number, history, number)


def fit_regressors(
    regressor: Any,
    data: Dataset,
    gamma: float,
    followed: Policy | None,
    *,
    origin: float,
    max_iterations: int,
    tol: float,
    rng: Generator,
    observe: Observer,
) -> tuple[RegressorQ, Report]:
    """The optimal Q, or that of a `followed` policy, from a Q that is `origin` everywhere."""
    schema = data.schema
    tally, taken = Tally.of(data, schema), schema.action_indices(data.actions)
    support = Support.of(tally, gamma, cautious=followed is None)
    standardiser = Standardiser.for_data(data)
    inputs, queries = map(standardiser.apply, (data.observations, data.next_observations))
    kind, estimator = regressor_for(regressor, is_tabular(data))
    groups = {action: np.flatnonzero(taken == action) for action in np.unique(taken).tolist()}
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
    allowed = top_actions(support.action_ranks(len(data)), data.next_action_masks)
    probabilities = followed and next_probabilities(followed, data, rng)
    targets = Targets(data, tally, gamma, origin, clips=regressor == "network")
    actions = range(schema.joint_count)
    models = [[None] * len(actions)]

    def step(number: int) -> tuple[float, float, FloatArray]:
        values = np.full((len(data), len(actions)), support.unknown_value)
        for action, learner in learners.items():
            values[:, action] = learner.update(targets.values[groups[action]], number)
        models[:] = [models[-1], [learners[a].model if a in learners else None for a in actions]]
        if probabilities is None:
            after = values[np.arange(len(data)), best_columns(values, allowed)]
        else:
            after = (values * probabilities).sum(axis=1)
        return targets.update(after, number)

    uses_stand_ins = bool(origin) or len(learners) < len(actions)
    reach = reach_of(tally, gamma, uses_stand_ins, bool(origin))
    report = fitted_iteration(step, reach, max_iterations, tol, observe)
    kept: Any = models[0 if report.status == "diverged" else 1]
    for action, learner in learners.items() if report.status != "diverged" else ():
        kept[action] = learner.finished(kept[action], len(groups[action]) / len(data))
    return RegressorQ(schema, standardiser, kept, support), report

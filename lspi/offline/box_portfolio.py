"""The candidates for a log of continuous actions."""

import math
from collections.abc import Mapping
from functools import partial

from lspi._utils.seeds import stream
from lspi._utils.threads import serial_blas
from lspi.data.dataset import Dataset
from lspi.features.actions import TimesActions, fitted_with_actions
from lspi.features.automatic import usual_centres
from lspi.features.kernel import Kernel
from lspi.features.smooth import Polynomial
from lspi.learning.report import Report
from lspi.lstd.box_problem import BoxProblem
from lspi.lstd.iteration import iterate_policies
from lspi.offline.assessment import Assessor
from lspi.offline.box_q_learning import BoxQLearner, Settings
from lspi.offline.estimators import Estimators
from lspi.offline.portfolio import Choice, Learner, choose, simple_learners
from lspi.offline.randomness import amounts_are_random
from lspi.policies.box import BoxQPolicy
from lspi.values.region import Region

_NETWORKS = {
    "networks with a medium pull toward the logger": Settings(0.7, 0.8),
    "networks with a heavy pull toward the logger": Settings(2.0, 0.7),
    "networks trained on the learned model": Settings(0.1, 0.9, on_model=True),
    "networks trained on the model, with a pull toward the logger": Settings(0.4, 0.8, True),
}
_MOST_WEIGHTS, _MOST_ROWS, _MOST_ITERATIONS = 300, 100_000, 10
_KERNELS = ((1.0, 1e-6), (0.5, 1e-5))
"""Widths, and ridges for each row."""


def box_network_learners(estimators: Estimators, seed: int | None) -> dict[str, Learner]:
    shared = BoxQLearner(estimators.cleaned, estimators.behaviour, estimators.practice_model)
    streams = stream(seed, "learning").spawn(len(_NETWORKS))
    return {
        name: partial(shared.learn, settings, rng)
        for (name, settings), rng in zip(_NETWORKS.items(), streams, strict=True)
    }


def least_squares_fits(
    estimators: Estimators, data: Dataset, max_iterations: int, tol: float, seed: int
) -> dict[str, tuple[BoxQPolicy, Report]]:
    """LSPI on a quadratic and, unless that is exact, on kernels times a quadratic in the action."""
    size, found = data.schema.action_size, {}
    data = data[:: len(data) // _MOST_ROWS + 1]
    centres = min(usual_centres(data), _MOST_WEIGHTS // math.comb(size + 2, 2))
    bases = {
        f"LSPI on kernels of width {width}": (TimesActions(Kernel(centres, width, seed)), ridge)
        for width, ridge in _KERNELS
    }
    is_small = math.comb(data.observations[0].size + size + 2, 2) <= 2 * _MOST_WEIGHTS
    quadratic = {"LSPI on a quadratic": (Polynomial(2), 0.0)} if is_small else {}
    for name, (basis, ridge) in (quadratic | bases).items():
        problem = BoxProblem(
            data, fitted_with_actions(basis, data), estimators.behaviour, estimators.log.gamma
        )
        problem.use_ridge(ridge * data.total_weight)
        problem.use_prior(problem.origin if ridge else None)
        problem.prepare_to_improve()
        most = max_iterations if problem.is_exact else min(max_iterations, _MOST_ITERATIONS)
        report = iterate_policies(problem, problem.opening, most, tol)
        found[name] = problem.policy.with_weights(report.weights), report
        if problem.is_exact:
            break
    return found


def choose_in_box(
    assessor: Assessor,
    learners: Mapping[str, Learner],
    seed: int | None,
    progress: bool,
    region: Region | None = None,
) -> Choice:
    """`choose`, among these learners and the simple ones."""
    with serial_blas:
        every = {**learners, **simple_learners(assessor.estimators, seed)}
        is_random = amounts_are_random(assessor.estimators.log.data, assessor.estimators.behaviour)
    return choose(assessor, every, is_random, seed, progress, region)

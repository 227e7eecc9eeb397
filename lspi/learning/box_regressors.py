"""Fitted Q-iteration for continuous actions, with one regressor on observation and action."""

from typing import Any

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import FloatArray
from lspi.data.dataset import Dataset
from lspi.features.actions import joined, with_actions_observed
from lspi.features.basis import as_points
from lspi.features.scaling import Standardiser
from lspi.learning.fitted_q import Targets, fitted_iteration, reach_of
from lspi.learning.regressors import regressor_for
from lspi.learning.report import Observer, Report
from lspi.policies.base import Policy
from lspi.policies.box import BoxLogger
from lspi.values.box_q import RegressorBoxQ
from lspi.values.support import Tally

_CANDIDATES = 7


def _candidates(logger: BoxLogger, points: FloatArray, rng: Generator) -> FloatArray:
    """For each point, the logger's median action and a Latin hypercube over its support."""
    low, median, high = logger.bounds(points)[:, :, None]
    shares = np.linspace(0, 1, _CANDIDATES + 2 * (low.shape[2] - 1))[:, None]
    shares = rng.permuted(np.broadcast_to(shares, (len(points), len(shares), low.shape[2])), axis=1)
    return np.concatenate([median, low + (high - low) * shares], axis=1)


def fit_box_regressor(
    regressor: Any,
    data: Dataset,
    gamma: float,
    followed: Policy | None,
    *,
    logger: BoxLogger,
    origin: float,
    max_iterations: int,
    tol: float,
    rng: Generator,
    observe: Observer,
) -> tuple[RegressorBoxQ, Report]:
    """As `fit_regressors`. Each next state has a few fixed actions, of which the best counts."""
    tally, both, reached = (
        Tally.of(data, data.schema),
        with_actions_observed(data),
        as_points(data.next_observations),
    )
    if followed is None:
        actions = _candidates(logger, reached, rng)
    else:
        actions, going = as_points(data.actions).copy(), ~data.terminated
        if going.any():
            actions[going] = as_points(followed.choose(data.next_observations[going], None, rng))
    standardiser, (kind, estimator) = Standardiser.for_data(both), regressor_for(regressor, False)
    inputs, queries = map(standardiser.apply, (both.observations, joined(reached, actions)))
    learner = kind(estimator, inputs, data.weights, queries, int(rng.integers(2**31)))
    targets, models = Targets(data, tally, gamma, origin, clips=regressor == "network"), [None]

    def step(number: int) -> tuple[float, float, FloatArray]:
        after = learner.update(targets.values, number).reshape(len(data), -1).max(axis=1)
        models[:] = [models[-1], learner.model]
        return targets.update(after, number)

    reach = reach_of(tally, gamma, bool(origin), bool(origin))
    report = fitted_iteration(step, reach, max_iterations, tol, observe)
    kept = models[0] if report.status == "diverged" else learner.finished(models[1], 1.0)
    return RegressorBoxQ(data.schema, standardiser, kept), report

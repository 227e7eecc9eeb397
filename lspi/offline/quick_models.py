"""Models that are fitted in a moment, on which `LSPI()` ranks its kernels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.special import expit, log_expit

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.rows import RowIndex
from lspi.data.dataset import Dataset
from lspi.data.spaces import choices
from lspi.features.automatic import is_tabular, usual_centres
from lspi.features.basis import as_points
from lspi.features.kernel import Kernel
from lspi.features.smooth import Polynomial
from lspi.offline.learned_model import LearnedModel
from lspi.policies.base import Policy
from lspi.values.support import Tally

METHOD = "half the mean return and half that of the worst quarter, on a model learned from the data"
HORIZON = 300
_FIRST_EPISODES, _FINAL_EPISODES, _FINALISTS = 16, 96, 8
_MODEL_ROWS = 20_000
_ENDING_PENALTY = 0.1
_MARGIN = 1.5
"""How far past the data's range, in multiples of it, the model is still believed."""


class _Replay(LearnedModel):
    """Repeats one of the recorded outcomes of the same observation and action."""

    def __init__(self, data: Dataset, actions: IntArray) -> None:
        super().__init__(data)
        self._data, self._index = data, RowIndex(np.c_[as_points(data.observations), actions])
        firsts, pair = self._index.groups()
        self._pair, self._order = pair, np.argsort(pair, kind="stable")
        weights = data.row_weights
        self._totals = np.bincount(pair, weights, len(firsts))
        self._starts, self._running = (
            np.cumsum(self._totals) - self._totals,
            np.cumsum(weights[self._order]),
        )

    def step(
        self, observations: Array, actions: IntArray, noise: FloatArray, paths: IntArray
    ) -> Any:
        found = self._index.find(np.c_[as_points(observations), actions])
        pair, data = self._pair[found], self._data
        places = np.searchsorted(
            self._running, self._starts[pair] + noise[:, 0] * self._totals[pair], "right"
        )
        rows = self._order[np.minimum(places, len(data) - 1)]
        return (
            data.next_observations[rows],
            data.rewards[rows],
            1.0 * data.terminated[rows],
            found < 0,
        )


class _Regression(LearnedModel):
    """Kernel ridge regression of the change and the reward, plus a recorded residual.

    Endings are a logistic function of a quadratic in the next observation.
    """

    def __init__(self, data: Dataset, actions: IntArray, rng: np.random.Generator) -> None:
        super().__init__(data)
        before, after = as_points(data.observations), as_points(data.next_observations)
        low, high = np.minimum(before, after).min(axis=0), np.maximum(before, after).max(axis=0)
        slack = _MARGIN * (high - low) + 1e-9 * np.maximum(abs(low), abs(high))
        self._low, self._high = low - slack, high + slack
        self._reward_range = data.rewards.min(), data.rewards.max()
        rows = rng.permutation(len(data))[:_MODEL_ROWS]
        self._basis = Kernel(usual_centres(data), 2.0, int(rng.integers(2**31))).fit(data[rows])
        self._fit_endings(data)
        whitening = block_diag(self._basis.whitening, np.eye(self._standard(before[:1]).shape[1]))
        features = self._features(before[rows]) @ whitening
        # A terminal reward belongs to the ending, and would smear if regressed with the rest.
        going = data.rewards[~data.terminated]
        rewards = np.where(data.terminated, going.mean() if len(going) else 0.0, data.rewards)
        targets = np.c_[after[rows] - before[rows], rewards[rows]]
        self._means = targets.mean(axis=0)
        total = int(choices(data.action_space)[1][0])
        self._weights = np.zeros((len(whitening), total, targets.shape[1]))
        self._residuals = np.zeros((total, 256, targets.shape[1]))
        self._tried = np.bincount(actions[rows], minlength=total) > 0
        for action in np.flatnonzero(self._tried):
            own = actions[rows] == action
            weights, residuals = _ridge(features[own], targets[own] - self._means)
            self._weights[:, action] = whitening @ weights
            self._residuals[action] = residuals[rng.integers(len(residuals), size=256)]

    def _standard(self, points: Array) -> FloatArray:
        assert self._basis.standardiser is not None
        return self._basis.standardiser.apply(points)

    def _features(self, points: Array) -> FloatArray:
        return np.hstack([self._basis.raw(points), self._standard(points)])

    def _fit_endings(self, data: Dataset) -> None:
        self._final_reward = data.rewards[data.terminated].mean() if data.terminated.any() else 0.0
        ended = np.flatnonzero(data.terminated)
        rows = np.union1d(
            ended[:: len(ended) // 5000 + 1], np.arange(0, len(data), len(data) // _MODEL_ROWS + 1)
        )
        points = self._standard(data.next_observations[rows])
        size = points.shape[1]
        self._quadratic = Polynomial(2 if size <= 12 else 1, low=[-3] * size, high=[3] * size)
        features, labels = self._quadratic.transform(points), data.terminated[rows]
        self._logit = _logistic(features, labels) if len(ended) else np.zeros(features.shape[1])
        self._ends = bool(len(ended))

    def step(
        self, observations: Array, actions: IntArray, noise: FloatArray, paths: IntArray
    ) -> Any:
        points = as_points(observations)
        every = self._features(points) @ self._weights.reshape(len(self._weights), -1)
        outcome = every.reshape(len(points), *self._weights.shape[1:])[
            np.arange(len(points)), actions
        ]
        outcome += self._means + self._residuals[actions, (noise[:, 0] * 256).astype(np.int64)]
        reached = points + outcome[:, :-1]
        inside = np.clip(reached, self._low, self._high)
        ending = self._ends * expit(self._quadratic.transform(self._standard(inside)) @ self._logit)
        rewards = np.clip(outcome[:, -1], *self._reward_range)
        rewards += ending * (self._final_reward - rewards)
        unknown = (inside != reached).any(axis=1) | ~self._tried[actions]
        return inside.reshape(observations.shape), rewards, ending, unknown


def _logistic(features: FloatArray, labels: BoolArray) -> FloatArray:
    """Penalised log-odds, by SciPy: importing scikit-learn would take longer than a small fit."""
    from scipy.optimize import minimize

    signed = features * np.where(labels, 1.0, -1.0)[:, None]

    def loss(weights: FloatArray) -> tuple[float, FloatArray]:
        margins, penalty = signed @ weights, _ENDING_PENALTY * weights
        return penalty @ weights / 2 - log_expit(margins).sum(), penalty - expit(-margins) @ signed

    def curvature(weights: FloatArray) -> FloatArray:
        right = expit(signed @ weights)
        return (signed.T * (right * (1 - right))) @ signed + _ENDING_PENALTY * np.eye(len(weights))

    start = np.zeros(features.shape[1])
    return minimize(loss, start, jac=True, hess=curvature, method="trust-exact").x


def _ridge(features: FloatArray, targets: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Weights and residuals, with each column's penalty chosen by generalised cross-validation."""
    sizes, axes = np.linalg.eigh(features.T @ features)
    sizes, rotated = np.maximum(sizes, 0), axes.T @ (features.T @ targets)
    penalties = sizes[-1] * 10.0 ** np.arange(-11, 0)
    shrink = 1 / (sizes + penalties[:, None])
    squares = (targets**2).sum(axis=0) - (shrink * (2 - sizes * shrink)) @ rotated**2
    freedom = np.maximum(len(features) - shrink @ sizes, 1e-9)
    best = (np.maximum(squares, 0) / freedom[:, None] ** 2).argmin(axis=0)
    weights = axes @ (shrink[best].T * rotated)
    return weights, targets - features @ weights


def model_scores(policies: Sequence[Policy], data: Dataset, gamma: float, seed: int) -> FloatArray:
    """A score for each policy: half its mean return on the model, half that of its worst quarter.

    All play a few episodes, and the leaders many more. No other scores above the last of those.
    """
    taken, rng = data.schema.action_indices(data.actions), np.random.default_rng(seed)
    model = _Replay(data, taken) if is_tabular(data) else _Regression(data, taken, rng)
    starts = np.unique(data.episode_numbers(), return_index=True)[1]

    def scores(players: Sequence[Policy], episodes: int) -> FloatArray:
        rows = np.resize(rng.permutation(starts if len(starts) >= 5 else len(data)), episodes)
        returns = np.sort(_returns(players, model, data, rows, gamma, rng), axis=1)
        return (returns.mean(axis=1) + returns[:, : episodes // 4].mean(axis=1)) / 2

    if len(policies) <= _FINALISTS:
        return scores(policies, _FINAL_EPISODES)
    first = scores(policies, _FIRST_EPISODES)
    leaders = np.argsort(-first, kind="stable")[:_FINALISTS]
    final = scores([policies[i] for i in leaders], _FINAL_EPISODES)
    first = np.minimum(first, np.nextafter(final.min(), -np.inf))
    first[leaders] = final
    return first


def _returns(
    policies: Sequence[Policy],
    model: LearnedModel,
    data: Dataset,
    starts: IntArray,
    gamma: float,
    rng: np.random.Generator,
) -> FloatArray:
    """(policies, starts), under common noise. Leaving the data earns the worst that it allows."""
    tally = Tally.of(data, data.schema)
    worst, returns = tally.returns(gamma, HORIZON).worst, np.zeros(len(policies) * len(starts))
    for step in model.rollouts(policies, data.observations[starts], HORIZON, rng, rng):
        returns[step.paths] += (
            gamma**step.age * step.alive * np.where(step.lost, worst, step.rewards)
        )
    # An episode that is cut short here is no more worth 0 than one that leaves the data.
    returns[step.paths] += gamma**HORIZON * step.surviving * tally.origin(gamma)
    return returns.reshape(len(policies), len(starts))

"""The least-squares system of a dataset whose actions are continuous."""

import math
from collections.abc import Iterable
from functools import reduce
from operator import add
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from lspi._utils.arrays import FloatArray, Matrix, floats
from lspi._utils.threads import users_code
from lspi.data.dataset import Dataset
from lspi.features.basis import Basis, as_points
from lspi.lstd.choosers import following, greedy
from lspi.lstd.problem import Problem
from lspi.policies.adapters import as_policy
from lspi.policies.box import BoxLogger, BoxQPolicy
from lspi.solvers.linear import require_dense_fit
from lspi.values.box_q import LinearBoxQ, Section
from lspi.values.support import Tally

_BLOCK_ROWS = 16_384
_EXACT = 1e-5
"""Residuals of this share of the targets' spread are only rounding."""
_FAR = 1e6
"""This many times the logged actions' range stands for no bound at all."""
_MOST_EXACT_STEPS, _MOST_STEPS, _POWERS = 1000, 30, 200


class BoxProblem(Problem):
    """Row i of Φ is φ(sᵢ, aᵢ), and of Φ′ it is φ(s′ᵢ, π(s′ᵢ)). A policy is given by those actions.

    The greedy policy keeps to the actions that `logger` might have taken.
    """

    policy: Any
    opening: Any
    """The next actions of the first policy: the logger's own, if those are stable."""
    is_exact = False

    def __init__(self, data: Dataset, basis: Basis, logger: BoxLogger, gamma: float) -> None:
        """`basis` is fitted, and takes rows that hold an observation and then an action."""
        schema, points, actions = data.schema, as_points(data.observations), as_points(data.actions)
        self.data, self.tally, self.gamma = data, Tally.of(data, schema), gamma
        self.policy = BoxQPolicy(LinearBoxQ.zero(schema, basis, points, actions), logger)
        self._blocks = [slice(i, i + _BLOCK_ROWS) for i in range(0, len(data), _BLOCK_ROWS)]
        self._weights = data.row_weights
        self._discounts = data.discounts(gamma)
        # Features need not be defined after an ending.
        reached = np.where(data.terminated[:, None], points, as_points(data.next_observations))
        self._later = [Section(basis, reached[rows]) for rows in self._blocks]
        self._now = [Section(basis, points[rows]).features(actions[rows]) for rows in self._blocks]
        if not sparse.issparse(self._now[0]):
            require_dense_fit(self.n_weights)
        self._low, self.opening, self._high = logger.bounds(reached)
        gram = self._sum(self._now, self._weights)
        self._gram = gram if sparse.issparse(gram) else gram[None]
        self._target = self._rewards = self._moments(data.rewards)
        self._stranded = 0.0
        if not math.isfinite(abs(gram).sum()):
            self._blame_features("observations")

    @property
    def n_weights(self) -> int:
        return len(self.policy.q.weights)

    def _sum(self, others: Iterable[Matrix], weights: FloatArray) -> Matrix:
        """Φᵀ · diag(weights) · the matrix whose blocks of rows are `others`."""
        parts = zip(self._now, others, self._blocks, strict=True)
        return reduce(add, (now.T @ (other * weights[rows, None]) for now, other, rows in parts))

    def _moments(self, values: FloatArray) -> FloatArray:
        """Φᵀ · values, with each row's weight."""
        parts = zip(self._now, self._blocks, strict=True)
        return reduce(add, ((self._weights * values)[rows] @ now for now, rows in parts))

    def use_prior(self, origin: float | None) -> None:
        if origin:
            self.prior = self._solver.regress(self._moments(np.full(len(self.data), origin)))
            self._target = self._rewards - origin * self._moments(np.ones(len(self.data)))
            self.is_centred = True

    def best(self, weights: FloatArray) -> FloatArray:
        """The greedy action in each next state."""
        parts, q = zip(self._later, self._blocks, strict=True), self.policy.q
        return np.vstack(
            [q.best(own.along(weights), self._low[rows], self._high[rows]) for own, rows in parts]
        )

    def products(self, choose: Any) -> Matrix:
        later = (
            own.features(choose[rows]) for own, rows in zip(self._later, self._blocks, strict=True)
        )
        return self._sum(later, self._weights * self._discounts)

    def prepare_to_improve(self) -> None:
        """Finds a first policy whose values are bounded, without which policy iteration is lost."""
        q, bounds = self.policy.q, (self._low, self._high)
        # If the features hold every backup exactly, as with linear dynamics and quadratic costs,
        # nothing is risked by maximising over all actions, and only that keeps Q exact.
        if q.is_quadratic and np.count_nonzero(self._weights) >= self.n_weights + 3:
            ends = (q.centre + end * q.reach for end in (-_FAR, _FAR))
            self._low, self._high = (np.broadcast_to(end, self.opening.shape) for end in ends)
            if (actions := self._by_value_iteration(must_be_exact=True)) is not None:
                self.opening, self.is_exact, self.policy.is_wide = actions, True, True
                return
        self._low, self._high = bounds
        if self._is_unstable(self.opening):
            self.opening = self._by_value_iteration(must_be_exact=False)

    def _is_unstable(self, actions: FloatArray) -> bool:
        """Whether that policy's backups make some Q grow without end, by the power method."""
        products = self.products(actions)
        weights = np.random.default_rng(0).normal(size=self.n_weights)
        growth = []
        for _ in range(_POWERS):
            weights = self._solver.regress(products @ weights)
            growth.append(self.norm(weights) + 1e-300)
            weights = weights / growth[-1]
        return bool(np.log(growth[_POWERS // 2 :]).mean() > 0)

    def _by_value_iteration(self, must_be_exact: bool) -> FloatArray | None:
        """The greedy next actions, once they are steady."""
        q, rewards = self.policy.q, self.data.rewards
        targets, actions = rewards, self.opening
        for _ in range(_MOST_EXACT_STEPS if must_be_exact else _MOST_STEPS):
            weights = self._solver.regress(self._moments(targets))
            fitted = np.concatenate([now @ weights for now in self._now])
            errors = (fitted - targets) * np.sign(self._weights)
            if must_be_exact and not errors.std() < _EXACT * targets.std():
                return None
            before, actions = actions, self.best(weights)
            if not (abs(actions - q.centre) < _FAR / 2 * q.reach).all():
                return None if must_be_exact else self.opening
            parts = zip(self._later, self._blocks, strict=True)
            values = np.concatenate([own.features(actions[rows]) @ weights for own, rows in parts])
            last, targets = targets, rewards + self._discounts * values
            is_steady = (abs(actions - before) <= 1e-3 * q.reach).all()
            if is_steady and (targets - last).std() <= 1e-2 * targets.std():
                return actions
        return None if must_be_exact else actions

    def _blame_features(self, field: str) -> NoReturn:
        raise ValueError(f"a feature of the {field} and actions is not finite, or is too large")


@greedy.register
def _(problem: BoxProblem, weights: FloatArray) -> Any:
    return problem.best(weights)


@following.register
def _(problem: BoxProblem, given: Any, seed: int | None) -> Any:
    """A policy that draws its actions is asked once for each row."""
    if isinstance(given, np.ndarray | list | tuple):
        return problem.best(
            problem.policy.with_weights(floats("the policy's weights", given)).q.weights
        )
    data = problem.data
    actions, going = as_points(data.actions).copy(), ~data.terminated
    if going.any():
        with users_code:
            policy, rng = as_policy(given, data.schema), np.random.default_rng(seed)
            actions[going] = as_points(policy.choose(data.next_observations[going], None, rng))
    return actions

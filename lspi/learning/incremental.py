"""Learning by small steps, one sample at a time (thesis chapter 5)."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import sparse

from lspi._utils.arrays import FloatArray, IntArray, Matrix, floats
from lspi._utils.threads import interruptible
from lspi.data.dataset import Dataset
from lspi.learning.fitted_q import OUT_OF_BOUNDS
from lspi.learning.report import Iteration, Observer, Report
from lspi.policies.q_policy import LinearQPolicy
from lspi.solvers import sparse_rows
from lspi.solvers.sweeps import Samples, kernel_rows
from lspi.values.support import Support, Tally, inspected, touched_by

_UPDATES_A_CALL = 16_384
"""Between two looks for Ctrl-C."""

_SETUP_COST = 50
"""Arithmetic operations for each sample and weight, roughly."""

_USUAL_FALL = 50

OVERFLOWING = 1e100


def scheduled(first: float, last: float, step: int | IntArray, steps: int) -> Any:
    """first · (n₀ + 1)/(n₀ + t) at t = `step` + 1, with the n₀ that gives `last` at the last."""
    return first / (1 + (first / last - 1) * step / max(steps - 1, 1))


class UpdateRule(NamedTuple):
    """What sets one method apart. Only the first field is needed."""

    sweep: Callable[..., None]
    """A kernel of `solvers.sweeps`, which says how the next state is valued."""
    state: object = None
    """What that kernel needs."""
    split: Callable[[Matrix], tuple[Matrix, FloatArray]] | None = None
    """From φ to a row for each sample and part, and the parts' rewards."""
    shuffled: Callable[[Generator], IntArray] | None = None
    """A random order of the samples, where any permutation will not do."""
    exploration: Callable[[IntArray, int, Generator], FloatArray] | None = None
    """For some of so many steps, numbers that are below 1 where the next action is to be random."""
    reach: float = 1.0
    """How many samples' features one step moves along."""


@dataclass(eq=False)
class Sweeps:
    """Passes over a dataset. `policy` is given the support that the data shows."""

    policy: LinearQPolicy
    data: Dataset
    gamma: float
    rule: UpdateRule
    scaling: str

    def __post_init__(self) -> None:
        self.tally = Tally.of(self.data, self.policy.schema)
        work = _SETUP_COST * len(self.data) * self.policy.q.layout.size
        self._samples, self.policy.q.support = interruptible(work, self._gathered)

    def _gathered(self) -> tuple[Samples, Support]:
        layout, selector, data = self.policy.q.layout, self.policy.selector, self.data
        taken, sizes = sparse.csr_array(layout.taken(data)), np.zeros(layout.size)
        np.maximum.at(sizes, taken.indices, abs(floats("features", taken.data)))
        support = Support.of(self.tally, self.gamma, selector.is_cautious, touched_by(sizes))
        taken, rewards = (
            self.rule.split(taken) if self.rule.split else (taken, data.rewards[:, None].copy())
        )
        features, discounts = layout.features(data.next_observations), data.discounts(self.gamma)
        if (outside := layout.stranded(features)) is not None:
            rewards[:, 0] += discounts * outside * support.unknown_value
        ahead, wiring = layout.wired(features)
        floats("features", ahead.data)
        allowed = selector.allowed(support.ranks(layout, features), data.next_action_masks)
        if allowed is None:
            allowed = np.ones(layout.values(features[:1], sizes).shape, np.bool_)
        samples = Samples(
            kernel_rows(taken), rewards, discounts, kernel_rows(ahead), wiring,
            np.ascontiguousarray(allowed), self._gains(taken, sizes), support.unknown_value,
        )  # fmt: skip
        return samples, support

    def _gains(self, taken: Matrix, sizes: FloatArray) -> FloatArray:
        if self.scaling == "none" or not sizes.any():
            return np.ones(len(sizes))
        gains = np.where(sizes > 0, sizes, 1.0) ** -2
        if self.scaling == "range":
            return gains
        # If busy features ran ahead, an error in the overall level would pass for a preference. In
        # a team that feeds back once for each agent, and diverges at any learning rate.
        use = np.bincount(taken.indices, taken.data**2, len(sizes)) * gains
        return gains / np.maximum(use / use[sizes > 0].mean(), 1)

    def _first_rate(self) -> float:
        """A step that moves no sample's value more than halfway to its target."""
        starts, columns, values = self._samples.taken
        longest = sparse_rows.times(starts, columns, values**2, self._samples.gains).max() or 1.0
        return 0.5 / longest / self.rule.reach

    def run(
        self,
        origin: float,
        passes: int,
        rates: tuple[float | None, float | None],
        shuffle: bool,
        rng: Generator,
        observe: Observer,
    ) -> Report:
        """From values of `origin`, with a learning rate that falls from the first to the second."""
        data, samples, rule, q = self.data, self._samples, self.rule, self.policy.q
        starts, columns, features = samples.taken
        first = rates[0] or self._first_rate()
        last, total = rates[1] or first / _USUAL_FALL, passes * len(data)
        shares = None if data.weights is None else data.weights / data.weights.max()
        prior = q.support.prior(q.layout, partial(inspected, data), origin)
        weights = np.zeros(q.layout.size) if prior is None else prior
        values, history = np.full(samples.rewards.size, origin), list[Iteration]()

        shuffled = rule.shuffled or (lambda rng: rng.permutation(len(data)))

        def diverged(how: str) -> Report:
            reason = f"{how}: lower the learning rate, or use least squares, which has none"
            return Report("diverged", reason, len(history), history, len(history))

        for done in range(passes):
            order = shuffled(rng) if shuffle else np.arange(len(data))
            for start in range(0, len(data), _UPDATES_A_CALL):
                rows = order[start : start + _UPDATES_A_CALL]
                steps = done * len(data) + start + np.arange(len(rows))
                now = scheduled(first, last, steps, total) * (1 if shares is None else shares[rows])
                draws = (
                    rule.exploration(steps, total, rng) if rule.exploration else np.ones(len(rows))
                )
                rule.sweep(samples, rule.state, rows, now, draws, weights)
            if not abs(weights).max() < OVERFLOWING:
                return diverged("the weights overflowed, so these are the last finite ones")
            before, values = values, sparse_rows.times(starts, columns, features, weights)
            size = max(np.linalg.norm(values), np.linalg.norm(before))
            change = float(np.linalg.norm(values - before) / size) if size else 0.0
            history.append(Iteration(done + 1, change, weights.copy()))
            observe(history[-1])
        # Only now, since early steps may overshoot and still come back.
        longest = 1 / (1 - self.gamma) if self.gamma < 1 else len(data)
        if math.sqrt(np.mean(values**2)) > OUT_OF_BOUNDS * longest * abs(samples.rewards).max():
            return diverged("the values grew far beyond what the rewards allow")
        reason = f"it always runs every pass; the last changed the values by {change:.2g}"
        return Report("max_iterations", reason, len(history), history, len(history))

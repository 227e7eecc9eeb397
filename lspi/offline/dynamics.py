"""An ensemble of networks that predict a log's next observations, rewards and endings."""

from copy import copy
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.random import Generator

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.threads import workers
from lspi.features.basis import as_points
from lspi.offline.columns import ActionInputs, Encoder, Kinds
from lspi.offline.exogenous import Chain
from lspi.offline.learned_model import LearnedModel
from lspi.offline.log import Log
from lspi.offline.predictors import Endings, Motion, Predictor, Rewards, Trend

MEMBERS = 4
_MOTION_EPOCHS, _OUTCOME_EPOCHS, _PILOT_EPOCHS = 24, 10, 4
_MOST_DONORS, _GROUP_ROWS, _MOST_LEVELS = 30_000, 200, 8


class _Donors:
    """Logged rows that lend their residuals, grouped by action and by how noisy they look."""

    def __init__(
        self, rows: IntArray, actions: IntArray, count: int, errors: FloatArray, spreads: FloatArray
    ) -> None:
        noisiness = _noisiness(spreads)
        levels = int(np.clip(len(rows) // (_GROUP_ROWS * count), 1, _MOST_LEVELS))
        self._edges = np.quantile(noisiness, np.arange(1, levels) / levels)
        order = np.argsort(groups := self._groups(actions, spreads), kind="stable")
        self.rows, groups = rows[order], groups[order]
        self.residuals = (errors / np.where(spreads > 0, spreads, np.inf))[order]
        sizes = np.bincount(groups, minlength=count * levels)
        self._firsts = np.where(sizes > 0, sizes.cumsum() - sizes, 0)
        self._sizes = np.where(sizes > 0, sizes, len(rows))
        for own in np.split(self.residuals, sizes[sizes > 0].cumsum()[:-1]):
            own -= own.mean(axis=0)

    def _groups(self, actions: IntArray, spreads: FloatArray) -> IntArray:
        return actions * (len(self._edges) + 1) + np.searchsorted(self._edges, _noisiness(spreads))

    def draw(self, actions: IntArray, spreads: FloatArray, uniforms: FloatArray) -> IntArray:
        groups = self._groups(actions, spreads)
        return self._firsts[groups] + (uniforms * self._sizes[groups]).astype(np.int64)


def _noisiness(spreads: FloatArray) -> FloatArray:
    return np.log(spreads + 1e-300).sum(axis=1)


class _Member(NamedTuple):
    """A part is None if the log has nothing for it to predict."""

    motion: Motion | None
    rewards: Rewards | None
    endings: Endings | None
    donors: _Donors | None


class Ensemble(LearnedModel):
    """Each member learns from its own Bayesian bootstrap of the rows.

    A number changes by its predicted mean, plus the scaled residual of a donor: a logged row with
    the same action and about as much noise. That keeps the shape of the noise and its links across
    columns. Whole numbers are rounded, and columns with few values are drawn from a softmax.
    Columns that tell nothing about anything are no network's input, and are copied from the donor.

    Path i is played on member i mod `MEMBERS`.
    """

    def __init__(self, log: Log, always_used: IntArray, rng: Generator) -> None:
        super().__init__(log.data)
        self._log, self._actions = log, ActionInputs(log)
        (used, linear), going = _used_columns(log, always_used, rng), ~log.data.terminated
        self.encoder, self._kinds = Encoder.of(log.points, used), Kinds(log, used, linear)
        self.noise_size = 1 + len(self._kinds.categories)
        changes = (log.next_points - log.points)[:, self.encoder.columns] * going[:, None]
        self._change_scale = np.sqrt((changes**2).mean(axis=0)) + 1e-12
        inputs = self._actions(self.encoder, log.points, log.actions)
        chains = (Chain(log, category) for category in self._kinds.categories)
        self._exogenous = {
            number: chain
            for number, chain in enumerate(chains)
            if not chain.has_a_cause(inputs[going], log.weights[going])
        }
        self._train(inputs, rng)

    def redrawn(self, rng: Generator) -> Self:
        """An ensemble on the same columns, with members of its own."""
        twin, log = copy(self), self._log
        twin._train(self._actions(self.encoder, log.points, log.actions), rng)
        return twin

    def _train(self, inputs: Array, rng: Generator) -> None:
        whole_rows = self._with_changes(inputs, self._log.points, self._log.next_points)
        with workers(None, MEMBERS) as each:
            self._members = list(
                each(lambda own: self._member(inputs, whole_rows, own), rng.spawn(MEMBERS))
            )

    def _with_changes(self, inputs: Array, points: FloatArray, reached: FloatArray) -> Array:
        changes = (reached - points)[:, self.encoder.columns] / self._change_scale
        return np.hstack([inputs, changes], dtype=np.float32)

    def _member(self, inputs: Array, whole_rows: Array, rng: Generator) -> _Member:
        log, ended = self._log, self._log.data.terminated
        weights = log.weights * rng.exponential(size=len(log))
        rewards = None if ended.all() else Rewards(log, whole_rows, weights, _OUTCOME_EPOCHS, rng)
        endings = Endings(log, inputs, weights, _OUTCOME_EPOCHS, rng) if ended.any() else None
        if ended.all():
            return _Member(None, rewards, endings, None)
        rows = rng.permutation(np.flatnonzero(~ended))[:_MOST_DONORS]
        errors = (log.next_points[rows] - log.points[rows])[:, self._kinds.numbers]
        motion, spreads = None, errors
        if self._kinds.heads:
            motion = Motion(log, self._kinds, inputs, weights, _MOTION_EPOCHS, rng)
            motion.prefer_counts(self._exogenous)
            means, spreads, _ = motion(inputs[rows], log.points[rows])
            errors = errors - means
        groups, count = self._actions.groups(log.actions[rows]), self._actions.count
        return _Member(motion, rewards, endings, _Donors(rows, groups, count, errors, spreads))

    def step(self, observations: Array, actions: Array, noise: FloatArray, paths: IntArray) -> Any:
        points, kinds, rows = as_points(observations), self._kinds, len(observations)
        inputs, reached = self._actions(self.encoder, points, actions), points.copy()
        shares = [(m, np.flatnonzero(paths % MEMBERS == i)) for i, m in enumerate(self._members)]
        changes = np.empty((rows, len(kinds.numbers)))
        logits = np.empty((rows, sum(len(each.values) for each in kinds.categories)), np.float32)
        lenders = np.zeros(rows, np.int64)
        for (motion, _, _, donors), own in shares:
            means = spreads = changes[own]
            if motion:
                means, spreads, logits[own] = motion(inputs[own], points[own])
            if donors:
                drawn = donors.draw(self._actions.groups(actions[own]), spreads, noise[own, 0])
                changes[own], lenders[own] = (
                    means + spreads * donors.residuals[drawn],
                    donors.rows[drawn],
                )
        reached[:, kinds.numbers] = kinds.possible(points[:, kinds.numbers] + changes)
        for category, uniforms in zip(kinds.categories, noise.T[1:], strict=True):
            own_logits, logits = (
                logits[:, : len(category.values)].T.copy(),
                logits[:, len(category.values) :],
            )
            running = np.exp(own_logits - own_logits.max(axis=0)).cumsum(axis=0)
            reached[:, category.columns] = category.values[
                (running[:-1] <= uniforms * running[-1]).sum(axis=0)
            ]
        if len(kinds.noise):
            reached[:, kinds.noise] = self._log.next_points[lenders][:, kinds.noise]

        whole_rows, (going, ending, last) = (
            self._with_changes(inputs, points, reached),
            np.zeros((3, rows)),
        )
        for member, own in shares:
            if member.rewards:
                going[own] = member.rewards(whole_rows[own])
            if member.endings:
                ending[own], last[own] = member.endings(inputs[own])
        reached = reached.reshape(observations.shape).astype(observations.dtype, copy=False)
        return reached, going + ending * (last - going), ending, np.zeros(rows, bool)


def _used_columns(log: Log, always_used: IntArray, rng: Generator) -> tuple[BoolArray, BoolArray]:
    """Those that carry over from step to step, or that help to predict something that matters.

    A column that carries over is kept even if nothing seems to depend on it: it may lie behind an
    ending too rare to show. Also those whose next value is exactly linear in the row.
    """
    encoder, going = Encoder.of(log.points), ~log.data.terminated
    inputs = ActionInputs(log)(encoder, log.points, log.actions)
    used, linear = np.zeros((2, log.points.shape[1]), bool)
    used[always_used] = True
    if going.any():
        after = log.next_points[going]
        linear = (trend := Trend(inputs[going], after, log.weights[going])).is_exact
        used |= trend.scale**2 < after.var(axis=0) * (0.99 - 10 / len(after))
    if used[encoder.columns].all():
        return used, linear
    pilots: list[Predictor] = []
    if going.any():
        pilots.append(Rewards(log, inputs, log.weights, _PILOT_EPOCHS, rng))
    if not going.all():
        pilots.append(Endings(log, inputs, log.weights, _PILOT_EPOCHS, rng))
    if (kinds := Kinds(log, used, linear)).heads:
        pilots.append(Motion(log, kinds, inputs, log.weights, _PILOT_EPOCHS, rng))
    for pilot in pilots:
        used[pilot.relied_on(encoder, rng)] = True
    return used, linear

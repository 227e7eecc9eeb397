"""What may be wrong with a fit, in plain words, each with the next step to take."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi._utils.compiled import kernel
from lspi.data.dataset import Dataset
from lspi.features.kernel import Standardiser

_SAMPLE = 2000
_NEIGHBOURS = 20
_FEW_ENDINGS = 3
_ILL_CONDITIONED = 1e10


class _Evidence(NamedTuple):
    """Kept in place of the dataset, so that the rest of the work can wait until it is asked for."""

    observations: Array
    actions: Array
    masks: Array | None
    counts: IntArray
    reward_range: tuple[float, float]
    endings: int


@kernel
def _tally(
    counts: IntArray, actions: IntArray, first: int, rewards: FloatArray, terminated: BoolArray
) -> tuple[tuple[float, float], int]:
    """The rewards' range and the number of endings. Adds each action to `counts`."""
    low, high, endings = np.inf, -np.inf, 0
    for i in range(len(actions)):
        counts[actions[i] - first] += 1
        low, high, endings = min(low, rewards[i]), max(high, rewards[i]), endings + terminated[i]
    return (low, high), endings


def attach_diagnosis(agent: Any, data: Dataset) -> None:
    rows, task = slice(None, None, len(data) // _SAMPLE + 1), agent.task_
    first, counts = task.first_actions[0], np.zeros(task.action_counts[0], np.int64)
    evidence = _Evidence(
        data.observations[rows].copy(),
        data.actions[rows].copy(),
        None if data.action_masks is None else data.action_masks[rows].copy(),
        counts,
        *_tally(counts, data.actions, first, data.rewards, data.terminated),
    )
    snapshot = object.__new__(type(agent))
    vars(snapshot).update(vars(agent), report_=None)
    agent.report_.findings = partial(_findings, snapshot, evidence)


def _findings(agent: Any, evidence: _Evidence) -> list[str]:
    checks = (_coverage, _signal, _features, _values, _support)
    return [finding for check in checks for finding in check(agent, evidence)]


def _coverage(agent: Any, evidence: _Evidence) -> Iterator[str]:
    counts, first = evidence.counts, agent.task_.first_actions[0]
    offered = True if evidence.masks is None else evidence.masks.any(axis=0)
    if len(never := np.flatnonzero((counts == 0) & offered) + first):
        yield (
            f"Actions {agent.task_.named(never).tolist()} never occur in the data, so nothing is "
            "known of them. Collect with some random moves."
        )
    if len(rare := np.flatnonzero((counts > 0) & (counts < 0.05 * counts.mean())) + first):
        yield (
            f"Actions {agent.task_.named(rare).tolist()} are rare in the data, so their values "
            "are unreliable. Collect with more random moves."
        )


def _signal(agent: Any, evidence: _Evidence) -> Iterator[str]:
    low, high = evidence.reward_range
    if low == high and not (evidence.endings and low != 0):
        yield (
            f"Every reward is {low + 0:g} and nothing in the data tells good from bad. Collect "
            "episodes that reach a reward or an ending, say from other starts."
        )
    elif 0 < evidence.endings < _FEW_ENDINGS and evidence.counts.sum() > 1000 * evidence.endings:
        yield (
            f"Only {evidence.endings} of {evidence.counts.sum():,} rows end an episode, too few to "
            "show where episodes end. Collect more that do, say with this policy and random moves."
        )


def _features(agent: Any, evidence: _Evidence) -> Iterator[str]:
    linear = getattr(agent, "_fitted", agent)
    if (layout := getattr(linear, "_layout", None)) is None or layout.is_sparse:
        return
    if layout.touched is not None:
        dead = np.flatnonzero(~layout.touched.reshape(-1, layout.width).any(axis=0))
        if len(dead):
            yield (
                f"Features {dead[:10].tolist()}{' and more' * (len(dead) > 10)} are zero on every "
                "sample. Remove them, or move them to where the data is."
            )
    if getattr(linear, "_condition", 1.0) > _ILL_CONDITIONED:
        yield (
            f"The features are nearly dependent (condition about {linear._condition:.0e} after "
            "scaling), so values away from the data may be wild. Use fewer, or add a small ridge."
        )


def _values(agent: Any, evidence: _Evidence) -> Iterator[str]:
    if (gamma := agent.gamma_) == 1:
        return
    rewards = np.array(evidence.reward_range)
    possible = np.append(rewards / (1 - gamma), rewards if evidence.endings else [])
    low, high = possible.min(), possible.max()
    values = agent.q_values(evidence.observations)
    values = values[np.arange(len(values)), evidence.actions - agent.task_.first_actions[0]]
    slack = 0.5 * max(high - low, abs(low), abs(high))
    if (share := np.mean((values < low - slack) | (values > high + slack))) > 0.05:
        yield (
            f"{share:.0%} of the Q-values lie far outside [{low:.3g}, {high:.3g}], which is all "
            "that the rewards allow. Add a ridge, use other features, or try FQI with trees."
        )


def _support(agent: Any, evidence: _Evidence) -> Iterator[str]:
    from scipy.spatial import cKDTree

    seen, taken = evidence.observations, evidence.actions
    neighbours = max(_NEIGHBOURS, 5 * len(evidence.counts))
    if len(seen) <= 2 * neighbours:
        return
    points = Standardiser.of(seen).apply(seen)
    near = cKDTree(points).query(points, neighbours)[1]
    chosen = agent.choose(seen, evidence.masks, None)
    if (share := np.mean((taken[near] != chosen[:, None]).all(axis=1))) > 0.1:
        yield (
            f"In {share:.0%} of the data's states the policy takes an action that was never tried "
            "nearby, so its value there is a guess. Collect more with this policy, mixed with "
            "random moves, and fit on both."
        )

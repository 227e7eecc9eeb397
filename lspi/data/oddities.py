"""Signs that an observed column is not what it seems: a clock, an id or a faulty reading."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray

LEAST_ROWS = 100
"""Shorter logs show too little to tell."""
_SAMPLE = 20_000
_WILD_SPANS = 20


class SuspectDataWarning(UserWarning):
    """Some cells or columns of a log are probably not what was meant."""


def evenly(values: Array) -> Array:
    """Enough rows for a quantile."""
    return values[:: len(values) // _SAMPLE + 1]


def quantiles(values: Array, shares: ArrayLike) -> FloatArray:
    """The cells at those shares of a sample's order. NumPy's own takes many times as long."""
    ordered = np.sort(evenly(values))
    return ordered[np.multiply(shares, len(ordered) - 1).astype(np.int64)].astype(np.float64)


def usual_range(values: Array) -> tuple[float, float]:
    """Cells outside it are wild: they lie many times further out than nine in ten are spread."""
    if len(values) >= LEAST_ROWS:
        low, high = quantiles(values, [0.05, 0.95])
        if margin := _WILD_SPANS * (high - low):
            return low - margin, high + margin
    return -np.inf, np.inf


def wild_cells(values: Array) -> IntArray:
    low, high = usual_range(values)
    return np.flatnonzero((values < low) | (values > high))


def is_skewed(values: Array) -> bool:
    """Whether most cells crowd at one end of the range, even if the wild ones are set aside."""
    if len(values) < LEAST_ROWS:
        return False
    least, low, middle, high, most = quantiles(values, [0.02, 0.1, 0.5, 0.9, 0.98])
    short, long = sorted([middle - low, high - middle])
    return bool(0 < 8 * short < long and max(middle - least, most - middle) > 3 * long)


def size_classes(values: Array, count: int) -> IntArray:
    """Each value's class, of that many with equally many rows."""
    edges = quantiles(values, np.arange(1, count) / count)
    return np.searchsorted(edges, values)


def crossed(*groupings: Array) -> IntArray:
    """A number from 0 for each combination that occurs."""
    combined = np.zeros(len(groupings[0]), np.int64)
    for groups in groupings:
        if groups.dtype.kind == "f":
            groups = size_classes(groups, 4)
        combined = combined * (int(np.ptp(groups)) + 1) + (groups - groups.min())
        combined = np.unique(combined, return_inverse=True)[1]
    return combined


def varies_between(outcomes: Sequence[Array], groups: IntArray, given: IntArray) -> bool:
    """Whether, among rows of one `given` number, an outcome differs between the groups.

    This is an analysis of variance, with a threshold of five standard deviations.
    """
    cells = crossed(given, groups)
    counts, sizes = np.bincount(given), np.bincount(cells)
    freedom = len(sizes) - len(counts)
    threshold = freedom + 5 * (2 * freedom) ** 0.5 + 5
    for outcome in outcomes:
        surprise = outcome - (np.bincount(given, outcome) / counts)[given]
        spread = np.sqrt(np.bincount(given, surprise**2) / counts)
        surprise /= np.maximum(spread, 1e-9 * np.abs(outcome).max() + 1e-300)[given]
        if (np.bincount(cells, surprise) ** 2 / sizes).sum() > threshold:
            return True
    return False


@dataclass
class Outcomes:
    """What came of each transition, in the order of their episodes."""

    actions: Array
    rewards: FloatArray
    terminated: BoolArray
    episodes: IntArray

    def depend_on(self, groups: IntArray) -> bool:
        """Whether some action's reward or ending differs between the groups."""
        actions = crossed(*self.actions.reshape(len(groups), -1).T)
        return varies_between([self.rewards, self.terminated], groups, actions)

    def depend_on_size(self, values: Array) -> bool:
        return self.depend_on(size_classes(values, 8))


def may_count(values: Array) -> bool:
    """A quick look at a column's first cells in the order of the episodes: a clock or an id
    seldom goes both up and down within one, or else is whole and never repeats."""
    head = values[: 4 * LEAST_ROWS].astype(np.float64)
    rises, falls = np.count_nonzero(np.diff(head) > 0), np.count_nonzero(np.diff(head) < 0)
    is_serial = np.array_equal(head, np.rint(head)) and np.diff(np.sort(head)).all()
    is_steady = bool(2 * min(rises, falls) <= max(rises, falls))
    return len(values) >= LEAST_ROWS and bool(is_serial or is_steady)


def counts_up(values: Array, episodes: IntArray) -> bool:
    """Whether a column numbers the rows or the episodes, or tells the time across episodes.

    A count that starts again in each episode is part of the state, and is not meant here.
    """
    values = values.astype(np.float64)
    changes, span = np.diff(values), np.ptp(values)
    if np.count_nonzero(changes) >= 20 and (changes.min() >= 0 or changes.max() <= 0):
        return True
    within = np.diff(episodes) == 0
    if within.any() and changes[within].min() > 0:
        return bool(span > 5 * np.bincount(episodes[1:][within], changes[within]).max())
    is_dense = span < 2 * len(values) and not (values % 1).any()
    return bool(is_dense and len(np.unique(values)) == len(values))

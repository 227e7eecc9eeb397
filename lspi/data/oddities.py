"""Signs that an observed column is not what it seems: a clock, an id or a faulty reading."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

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


def usual_range(values: Array) -> tuple[float, float]:
    """Cells outside it are wild: they lie many times further out than nine in ten are spread."""
    if len(values) >= LEAST_ROWS:
        low, high = np.quantile(evenly(values).astype(np.float64), [0.05, 0.95])
        if margin := _WILD_SPANS * (high - low):
            return low - margin, high + margin
    return -np.inf, np.inf


def wild_cells(values: Array) -> IntArray:
    low, high = usual_range(values)
    return np.flatnonzero((values < low) | (values > high))


@dataclass
class Outcomes:
    """What came of each transition, in the order of their episodes."""

    actions: Array
    rewards: FloatArray
    terminated: BoolArray
    episodes: IntArray

    @cached_property
    def _choices(self) -> IntArray:
        first = self.actions.reshape(len(self.actions), -1)[:, 0]
        return np.unique(first, return_inverse=True)[1]

    def depend_on(self, groups: IntArray) -> bool:
        """Whether some action's reward or ending differs between the groups beyond chance.

        This is an analysis of variance, with a threshold of five standard deviations.
        """
        choices = self._choices
        cells = np.unique(groups * (choices.max() + 1) + choices, return_inverse=True)[1]
        counts, sizes = np.bincount(choices), np.bincount(cells)
        freedom = len(sizes) - len(counts)
        for outcome in (self.rewards, self.terminated):
            surprise = outcome - (np.bincount(choices, outcome) / counts)[choices]
            spread = np.sqrt(np.bincount(choices, surprise**2) / counts)
            surprise /= np.maximum(spread, 1e-9 * np.abs(outcome).max() + 1e-300)[choices]
            explained = (np.bincount(cells, surprise) ** 2 / sizes).sum()
            if explained > freedom + 5 * np.sqrt(2 * freedom) + 5:
                return True
        return False

    def depend_on_size(self, values: Array) -> bool:
        edges = np.quantile(evenly(values).astype(np.float64), np.arange(1, 8) / 8)
        return self.depend_on(np.searchsorted(edges, values))


def may_count(values: Array) -> bool:
    """A quick look at a column's first cells in the order of the episodes: a clock or an id
    seldom goes both up and down within one, or else is whole and never repeats."""
    head = values[: 4 * LEAST_ROWS].astype(np.float64)
    rises, falls = np.count_nonzero(np.diff(head) > 0), np.count_nonzero(np.diff(head) < 0)
    is_serial = not (head % 1).any() and len(np.unique(head)) == len(head)
    is_steady = bool(2 * min(rises, falls) <= max(rises, falls))
    return len(values) >= LEAST_ROWS and (is_serial or is_steady)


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

"""What kind of thing each column of a log holds, and which columns tell anything."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy.special import ndtri

from lspi._utils.arrays import Array, BoolArray, FloatArray, IntArray
from lspi.offline.log import Log
from lspi.solvers.losses import CLASSES, GAUSSIAN, Head
from lspi.solvers.network import Network
from lspi.storage.registry import saved_type

_FEW_VALUES, _ROWS_PER_VALUE = 32, 20
_ROOM = 3
"""How many times its logged range a number may go beyond that range."""
_LIMIT_SHARE = 2e-3
_SIGNIFICANT = 3.0
"""Standard errors. About one column of pure noise in a thousand passes."""
_FALSE_ALARMS = 0.01


class Category(NamedTuple):
    """A column with few values, or adjacent columns of which exactly one is 1."""

    columns: IntArray
    values: FloatArray
    """A row for each value, in order."""

    def codes(self, points: Array) -> IntArray:
        """The nearest value's number."""
        if len(self.columns) > 1:
            return points[:, self.columns].argmax(axis=1)
        midpoints = (self.values[1:, 0] + self.values[:-1, 0]) / 2
        return np.searchsorted(midpoints, points[:, self.columns[0]])


def categories(points: FloatArray) -> list[Category]:
    """Among the columns that vary."""
    found, column = [], 0
    most = min(_FEW_VALUES, max(len(points) // _ROWS_PER_VALUE, 2))
    while column < points.shape[1]:
        width = _one_hot_width(points, column)
        if width > 1:
            found.append(Category(np.arange(column, column + width), np.eye(width)))
        elif len(np.unique(points[:2000, column])) <= most:
            values, counts = np.unique(points[:, column], return_counts=True)
            # A count whose largest values are rare can go further, as a category cannot.
            is_open = (
                len(values) > 2
                and not (values % 1).any()
                and not _are_limits(counts[[0, -1]], len(points)).all()
            )
            if 1 < len(values) <= most and not is_open:
                found.append(Category(np.array([column]), values[:, None]))
        column += width
    return found


def _are_limits(counts: IntArray, rows: int) -> BoolArray:
    """Whether so many rows sit exactly at a column's least or greatest value that none can pass."""
    return counts > max(_LIMIT_SHARE * rows, 4)


def _one_hot_width(points: FloatArray, first: int) -> int:
    total = np.zeros(len(points))
    for column in range(first, points.shape[1]):
        total += (values := points[:, column])
        if total.max() > 1 or (values * values != values).any():
            break
        if total.all():
            return column - first + 1
    return 1


class Kinds:
    """How each column moves: not at all, among a few values, as a number, or as mere noise."""

    def __init__(self, log: Log, modelled: BoolArray, linear: BoolArray) -> None:
        """A softmax would only blur the `linear` columns, which follow from the row exactly."""
        going = ~log.data.terminated
        after, both = log.next_points[going], np.vstack([log.points, log.next_points[going]])
        moving = (after != log.points[going]).any(axis=0)
        self.categories = [
            c for c in categories(both) if (moving & modelled & ~linear)[c.columns].any()
        ]
        for category in self.categories:
            moving[category.columns] = False
        self.numbers, self.noise = (
            np.flatnonzero(moving & modelled),
            np.flatnonzero(moving & ~modelled),
        )
        values = both[:, self.numbers]
        self._whole = ~(values % 1).any(axis=0)
        low, high = values.min(axis=0), values.max(axis=0)
        walls = [_are_limits((values == edge).sum(axis=0), len(both)) for edge in (low, high)]
        room = _ROOM * (high - low)
        self._low, self._high = low - ~walls[0] * room, high + ~walls[1] * room
        self.heads = [Head(GAUSSIAN)] * len(self.numbers)
        self.heads += [Head(CLASSES, len(category.values)) for category in self.categories]

    def possible(self, numbers: FloatArray) -> FloatArray:
        return np.where(self._whole, np.rint(numbers), numbers).clip(self._low, self._high)


@saved_type
@dataclass(eq=False)
class Encoder:
    """A network's inputs: some columns standardised, and those with few values one-hot too."""

    columns: IntArray
    centre: FloatArray
    spread: FloatArray
    coded: list[Category]
    """Their `columns` are places in this encoder's."""

    def __post_init__(self) -> None:
        self.coded = [Category(*each) for each in self.coded]
        owners = [np.repeat(self.columns[each.columns], len(each.values)) for each in self.coded]
        self.owners = np.concatenate([self.columns, *owners, [-1]])
        """The column behind each input. The last input is a constant, so there is always one."""

    @classmethod
    def of(cls, points: FloatArray, used: BoolArray | None = None) -> Self:
        varying = np.ptp(points, axis=0) > 0
        kept = points[:, columns := np.flatnonzero(varying if used is None else varying & used)]
        coded = [
            each for each in categories(kept) if len(each.columns) == 1 and len(each.values) > 2
        ]
        return cls(columns, kept.mean(axis=0), kept.std(axis=0), coded)

    def standardised(self, points: Array) -> FloatArray:
        return (points[:, self.columns] - self.centre) / self.spread

    def __call__(self, points: Array, actions: IntArray | None = None, count: int = 0) -> Array:
        """With `actions`, that `count` of one-hot inputs comes last."""
        inputs = np.zeros((len(points), len(self.owners) + count), np.float32)
        kept, first, rows = points[:, self.columns], len(self.columns), np.arange(len(points))
        inputs[:, :first] = (kept - self.centre) / self.spread
        for category in self.coded:
            inputs[rows, first + category.codes(kept)] = 1
            first += len(category.values)
        inputs[:, first] = 1
        if actions is not None:
            inputs[rows, first + 1 + actions] = 1
        return inputs


class ActionInputs:
    """How a model sees an action: one-hot if it is discrete, and otherwise standardised.

    A continuous column that is often exactly 0 gets an input that says so, since doing nothing
    tends to save a fixed cost.
    """

    def __init__(self, log: Log) -> None:
        self._is_continuous = log.schema.is_continuous
        self.count = 1 if self._is_continuous else log.schema.joint_count
        """How many groups the actions fall into."""
        if self._is_continuous:
            self._centre, spread = log.actions.mean(axis=0), log.actions.std(axis=0)
            self._spread = np.where(np.ptp(log.actions, axis=0) > 0, spread, np.inf)
            self._idling = np.flatnonzero(_are_limits((log.actions == 0).sum(axis=0), len(log)))

    def groups(self, actions: Array) -> IntArray:
        return np.zeros(len(actions), np.int64) if self._is_continuous else actions

    def __call__(self, encoder: Encoder, points: Array, actions: Array) -> Array:
        """The encoder's inputs, and then the action's."""
        if not self._is_continuous:
            return encoder(points, actions, self.count)
        amounts, idle = (actions - self._centre) / self._spread, actions[:, self._idling] == 0
        return np.hstack([encoder(points), amounts, idle], dtype=np.float32)


def correlated(
    inputs: Array, targets: FloatArray, weights: FloatArray, tests: int = 1
) -> BoolArray:
    """Whether each input goes with some target, allowing for all their pairs in so many tests."""
    left, right = (each - np.average(each, 0, weights) for each in (inputs, targets))
    left = left * weights[:, None]
    limit = ndtri(_FALSE_ALARMS / 2 / max(tests * left.shape[1] * right.shape[1], 1)) ** 2
    return ((left.T @ right) ** 2 > limit * (left.T**2 @ right**2)).any(axis=1)


def is_significant(differences: FloatArray) -> BoolArray:
    """Whether each column's mean is clearly above 0."""
    error = differences.std(axis=0) / np.sqrt(len(differences))
    return differences.mean(axis=0) > _SIGNIFICANT * error


def telling_columns(
    network: Network, encoder: Encoder, inputs: Array, targets: Array, rng: Generator
) -> IntArray:
    """The columns without which some head does significantly worse on these held-out rows."""
    losses, found = network.losses(inputs, targets), []
    for column in encoder.columns:
        own, shuffled = np.flatnonzero(encoder.owners == column), inputs.copy()
        shuffled[:, own] = rng.permutation(inputs[:, own])
        if is_significant(network.losses(shuffled, targets) - losses).any():
            found.append(column)
    return np.array(found, np.int64)

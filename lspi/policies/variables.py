"""The things that a rule can speak of, in a log's own names and units.

A variable sorts each observation into one of a few classes, its codes. A rule allows some of each
variable's codes, and the variable puts that set into words.
"""

import calendar
import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import BoolArray, FloatArray, IntArray, floats
from lspi._utils.checks import check_choice
from lspi._utils.text import figure, listed
from lspi.data.encoding import CYCLES, Column
from lspi.data.schema import Schema
from lspi.data.spaces import choices, is_structured
from lspi.storage.registry import saved_type

_MOST_CUTS, _MOST_SETS = 128, 64
_PARTS = {
    "day": [f"{hour:02}" for hour in range(24)],
    "week": list(calendar.day_name),
    "year": list(calendar.month_name)[1:],
}
_FIRST_PART = {"day": 0, "week": calendar.THURSDAY, "year": 0}
"""The one in which 1970 began."""


def roundest(low: float, high: float) -> float:
    """The number with the fewest digits that lies strictly between the two."""
    if low < 0 < high:
        return 0.0
    middle, first = low / 2 + high / 2, -math.floor(math.log10(max(abs(low), abs(high))))
    rounded = (round(middle, digits) for digits in range(first, first + 15))
    return next((each for each in rounded if low < each < high), low)


@dataclass(eq=False)
class Variable(ABC):
    name: str
    position: int
    """Its first in a flat row."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of codes. The last stands for a missing or unknown value."""

    @abstractmethod
    def codes(self, points: FloatArray) -> IntArray: ...

    @abstractmethod
    def splits(self, sums: FloatArray) -> BoolArray:
        """A row for each set of codes that is worth a test, the plainest first.

        `sums` has a row for each code, whose last entry is its weight.
        """

    @abstractmethod
    def phrase(self, allowed: BoolArray) -> str: ...


@saved_type
@dataclass(eq=False)
class NumberVariable(Variable):
    """Its code is the number of `cuts` that lie below it."""

    cuts: FloatArray
    missing_position: int | None = None
    style: str = "number"

    def __post_init__(self) -> None:
        self.cuts = floats("cuts", self.cuts).ravel()
        check_choice("style", self.style, ("number", "whole", "flag"))

    @classmethod
    def of(cls, column: Column, points: FloatArray) -> Self:
        missing = column.start + 1 if column.marks_missing else None
        values = (points if missing is None else points[points[:, missing] < 0.5])[:, column.start]
        edges = np.unique(values)
        if len(edges) > _MOST_CUTS:
            shares = np.linspace(0, 1, _MOST_CUTS)
            edges = np.unique(np.quantile(values, shares, method="nearest"))
        is_whole = not np.any(values % 1)
        # A whole number is its own cut, as in "at most 3".
        shift = 0.5 * is_whole
        cuts = list(map(roundest, (edges[:-1] - shift).tolist(), (edges[1:] - shift).tolist()))
        is_flag = column.kind == "flag" and cuts == [0]
        style = "flag" if is_flag else "whole" if is_whole else "number"
        return cls(column.name, column.start, np.array(cuts), missing, style)

    @property
    def size(self) -> int:
        return len(self.cuts) + 2

    def codes(self, points: FloatArray) -> IntArray:
        codes = np.searchsorted(self.cuts, points[:, self.position])
        if self.missing_position is not None:
            codes[points[:, self.missing_position] > 0.5] = self.size - 1
        return codes

    @cached_property
    def _splits(self) -> BoolArray:
        digits = [len(f"{cut:.14e}".partition("e")[0].strip("-0")) for cut in self.cuts]
        below = np.arange(self.size) <= np.argsort(digits, kind="stable")[:, None]
        if self.missing_position is None:
            return below
        missing = np.arange(self.size) == self.size - 1
        return np.vstack([missing, below, below | missing])

    def splits(self, sums: FloatArray) -> BoolArray:
        return self._splits

    def phrase(self, allowed: BoolArray) -> str:
        known = np.flatnonzero(allowed[:-1])
        if not len(known):
            return f"{self.name} is missing"
        low = self.cuts[known[0] - 1] if known[0] else None
        high = self.cuts[known[-1]] if known[-1] < len(self.cuts) else None
        if low is None and high is None:
            return f"{self.name} is not missing"
        if self.style == "flag":
            text = f"{self.name} is {'false' if low is None else 'true'}"
        elif high is None:
            text = f"{self.name} > {figure(low or 0)}"
        elif low is None:
            text = f"{self.name} ≤ {figure(high)}"
        elif self.style == "whole" and high == low + 1:
            text = f"{self.name} = {figure(high)}"
        else:
            text = f"{figure(low)} < {self.name} ≤ {figure(high)}"
        return f"({text} or is missing)" if self.missing_position and allowed[-1] else text


@saved_type
@dataclass(eq=False)
class CategoryVariable(Variable):
    """It fills a position for each of its `labels` or, if `indexed`, one for their place."""

    labels: list[str]
    indexed: bool = False

    @property
    def size(self) -> int:
        return len(self.labels) + 1

    def codes(self, points: FloatArray) -> IntArray:
        if self.indexed:
            return points[:, self.position].astype(np.int64)
        own = points[:, self.position : self.position + len(self.labels)]
        return np.where(own.max(axis=1) == 1, own.argmax(axis=1), len(self.labels))

    def splits(self, sums: FloatArray) -> BoolArray:
        """The labels are ranked along the line on which their means differ most."""
        seen = np.flatnonzero(sums[:, -1] > 0)
        weights = sums[seen, -1:]
        means = sums[seen, :-1] / weights - sums[:, :-1].sum(axis=0) / weights.sum()
        line = np.linalg.svd(means * np.sqrt(weights), full_matrices=False)[2][0]
        ranks = np.full(self.size, -1)
        ranks[seen[np.argsort(means @ line)]] = np.arange(len(seen))
        counts = np.unique(np.linspace(1, len(seen), _MOST_SETS).astype(int))[:-1, None]
        # The shorter list is the one that is named, and all other labels go with the longer.
        return np.where(2 * counts <= len(seen), ranks < counts, ranks >= counts) & (ranks >= 0)

    def phrase(self, allowed: BoolArray) -> str:
        labels = np.array([*(label or "empty" for label in self.labels), "unknown"], object)
        inside, outside = labels[allowed].tolist(), labels[~allowed].tolist()
        if not allowed[-1] or len(inside) <= len(outside):
            return f"{self.name} is {listed(inside)}"
        return f"{self.name} is {'neither' if outside[1:] else 'not'} {listed(outside, 'nor')}"


@saved_type
@dataclass(eq=False)
class CycleVariable(Variable):
    """A time's hour, its weekday, or its twelfth of the year."""

    cycle: str

    def __post_init__(self) -> None:
        check_choice("cycle", self.cycle, _PARTS)
        count = len(_PARTS[self.cycle])
        middles = (np.arange(count) - _FIRST_PART[self.cycle] + 0.5) / count
        # Half a second early, so that a time on the hour falls in the hour that it begins.
        angles = 2 * np.pi * (middles - 0.5 / CYCLES[self.cycle])
        self.directions = np.array([[*np.sin(angles), 0], [*np.cos(angles), 0]])
        self.offsets = 0.5 * (np.arange(count + 1) == count)

    @property
    def size(self) -> int:
        return len(self.offsets)

    def codes(self, points: FloatArray) -> IntArray:
        waves = points[:, self.position : self.position + 2]
        return (waves @ self.directions + self.offsets).argmax(axis=1)

    def splits(self, sums: FloatArray) -> BoolArray:
        first, last = np.triu_indices(self.size - 1)
        codes = np.arange(self.size)
        return (first[:, None] <= codes) & (codes <= last[:, None])

    def phrase(self, allowed: BoolArray) -> str:
        parts, known = _PARTS[self.cycle], allowed[:-1]
        if known.all() or not known.any():
            return f"{self.name} is {'not ' * int(known.all())}missing"
        stretches = []
        for first in np.flatnonzero(known & ~np.roll(known, 1)):
            last = (first + np.roll(known, -first).argmin() - 1) % len(parts)
            if self.cycle == "day":
                stretches.append(f"{parts[first]}:00 to {parts[last]}:59")
            else:
                stretches.append(" to ".join(dict.fromkeys([parts[first], parts[last]])))
        return f"{self.name} is {'about ' * (self.cycle == 'year')}{listed(stretches)}"


def _numbered(name: str, shape: tuple[int, ...] | None) -> list[Column]:
    names = [f"{name}[{i}]" for i in range(math.prod(shape))] if shape else [name]
    return list(map(Column, names))


def _flattened(name: str, space: Space[Any]) -> list[Column]:
    """As Gymnasium flattens it, with a position for each value of a discrete part."""
    parts: Iterable[tuple[Any, Space[Any]]]
    if isinstance(space, spaces.Discrete):
        return [
            Column(name, "category", categories=tuple(map(str, space.start + np.arange(space.n))))
        ]
    if isinstance(space, spaces.Dict):
        parts = ((repr(key), part) for key, part in space.items())
    elif isinstance(space, spaces.Tuple):
        parts = enumerate(space)
    elif isinstance(space, spaces.MultiDiscrete):
        parts = enumerate(
            spaces.Discrete(n, start=first) for first, n in zip(*choices(space), strict=True)
        )
    else:
        return _numbered(name, (size,) if (size := spaces.flatdim(space)) > 1 else ())
    return [column for key, part in parts for column in _flattened(f"{name}[{key}]", part)]


def columns_of(schema: Schema) -> list[Column]:
    """Unnamed ones are called obs[0], obs[1] and so on, or obs['key'] in a dict."""
    if schema.columns:
        return schema.columns
    space: Any = schema.observation_space
    own = (
        _flattened("obs", space)
        if is_structured(space)
        else _numbered("obs", schema.observation_shape)
    )
    starts = accumulate((len(column.positions) for column in own), initial=0)
    return [replace(column, start=start) for column, start in zip(own, starts, strict=False)]


def variables_of(column: Column, points: FloatArray) -> Iterator[Variable]:
    if column.kind == "category":
        yield CategoryVariable(column.name, column.start, list(column.categories), column.indexed)
    elif column.kind == "time":
        for i, cycle in enumerate(column.cycles):
            yield CycleVariable(column.name, column.start + 2 * i, cycle)
    else:
        yield NumberVariable.of(column, points)

"""How a table's observed columns become rows of numbers, and come back."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from lspi._utils.arrays import Array, FloatArray
from lspi._utils.threads import workers
from lspi.data.names import column_key, folded
from lspi.storage.registry import saved_type

KINDS = ("number", "flag", "category", "time")
CYCLES = {"day": 86_400, "week": 7 * 86_400, "year": 31_556_952}
"""Their lengths in seconds."""
WAVE_DECIMALS = 9
"""So that sines which should be equal are, whoever computes them."""
MOST_CATEGORIES = 200
MOST_STATES = 10_000
"""The limit on categories where they are the whole observation, and so need no position each."""
_LARGEST_SHARE = 0.999
_BLOCK_ROWS = 4096
_READ_ALIKE = "read one table with like= the other's schema"


class Labels(NamedTuple):
    """Row i holds `texts[codes[i]]`. A missing cell is the empty text."""

    texts: Sequence[str]
    codes: Array


Cells: TypeAlias = Array | Labels
"""Categories are labels. All else is numbers, NaN where missing; a time is seconds since 1970."""


@saved_type
@dataclass(frozen=True)
class Column:
    """One observed column, and the numbers that stand for it in a dataset's rows.

    A number or a flag fills one position, and a category one for each of its values. A time fills
    two for each of its cycles: the sine and cosine of its phase.
    """

    name: str
    kind: str = "number"
    start: int = 0
    """The first of its `positions`."""
    fill: float | None = None
    """What a missing number or flag is read as: the log's median. None refuses one."""
    marks_missing: bool = False
    """Whether a number or flag has a second position, which is 1 where the cell was missing."""
    categories: tuple[str, ...] = ()
    counts: tuple[int, ...] = ()
    """The log's rows in each category."""
    indexed: bool = False
    """Whether a category is one whole number instead: its place, or for an unknown one the next."""
    cycles: tuple[str, ...] = ()
    ignored: bool = False
    """Whether it is an id or a clock, whose one position is always 0."""
    within: str | None = None
    """The table's column whose cells hold this one, in a vector or a mapping."""

    @cached_property
    def position_names(self) -> list[str]:
        if self.ignored or self.indexed:
            return [self.name]
        if self.kind == "category":
            return [f"{self.name}={category}" for category in self.categories]
        if self.kind == "time":
            return [f"{self.name} {c} {wave}" for c in self.cycles for wave in ("sin", "cos")]
        return [self.name, f"{self.name} missing"][: 1 + self.marks_missing]

    @property
    def positions(self) -> range:
        """Where it lies in a flattened row."""
        return range(self.start, self.start + len(self.position_names))

    @property
    def is_plain(self) -> bool:
        """Whether its one position simply holds the cell."""
        return self.kind in ("number", "flag") and not (self.ignored or self.marks_missing)

    @property
    def unknown_row(self) -> FloatArray:
        """What an unknown category is read as: the known ones' shares, none of which is 1."""
        return np.minimum(np.divide(self.counts, sum(self.counts)), _LARGEST_SHARE)

    @cached_property
    def _places(self) -> dict[str, int]:
        exact = {text: place for place, text in enumerate(self.categories)}
        return {_loosely(text): place for text, place in exact.items()} | exact

    def encoder(self, cells: Cells) -> Callable[[slice], Array]:
        """The function from a stretch of rows to their numbers, (rows, positions)."""
        if self.ignored:
            return lambda rows: np.zeros((1, 1), np.int8)
        if isinstance(cells, Labels):
            known, unknown = self._places, len(self.categories)
            places = [known.get(text, known.get(_loosely(text), unknown)) for text in cells.texts]
            table = np.array(places)[:, None]
            if not self.indexed:
                table = np.vstack([np.eye(unknown), self.unknown_row])[places]
            return lambda rows: table.take(cells.codes[rows], axis=0)
        if self.kind == "time":
            return lambda rows: self._waves(cells[rows])
        if not (missing := np.isnan(cells)).any() and not self.marks_missing:
            return lambda rows: cells[rows, None]
        if self.fill is None:
            raise ValueError(f"column {self.name!r} has an empty cell, and no value to stand in")
        parts = [np.where(missing, self.fill, cells), missing][: 1 + self.marks_missing]
        return lambda rows: np.column_stack([part[rows] for part in parts])

    def _waves(self, seconds: Array) -> FloatArray:
        lengths = np.array([CYCLES[cycle] for cycle in self.cycles])
        angles = 2 * np.pi * (seconds[:, None] % lengths / lengths)
        waves = np.stack([np.sin(angles), np.cos(angles)], axis=2).reshape(len(seconds), -1)
        # A missing time is the middle of each circle.
        return np.nan_to_num(waves).round(WAVE_DECIMALS) + 0.0

    def cells(self, rows: Array) -> Cells:
        """The inverse of `encoder`, from flat rows. A time cannot be had back from its cycles."""
        own = rows[:, self.start : self.positions.stop]
        if self.kind == "category":
            known = np.where(own.max(axis=1) == 1, own.argmax(axis=1), len(self.categories))
            return Labels([*self.categories, ""], own[:, 0] if self.indexed else known)
        return np.where(own[:, 1] > 0.5, np.nan, own[:, 0]) if self.marks_missing else own[:, 0]


def _loosely(text: str) -> str:
    """A frame turns the category 3 into 3.0 as soon as a cell is missing."""
    return folded(text).removesuffix(".0")


def laid_out(columns: Iterable[Column]) -> list[Column]:
    """The same columns, placed side by side. Too many categories are refused."""
    placed: list[Column] = []
    for column in columns:
        check_categories(column.name, len(column.categories), column.indexed)
        placed.append(replace(column, start=placed[-1].positions.stop if placed else 0))
    return placed


def check_categories(name: str, count: int, indexed: bool) -> None:
    if count > (limit := MOST_STATES if indexed else MOST_CATEGORIES):
        raise ValueError(
            f"column {name!r} has {count:,} categories, over the limit of {limit:,}. If it is an "
            "id or free text, leave it out of observations=; otherwise group its rare values"
        )


def _assembled(
    columns: Sequence[Column], encoders: Sequence[Callable[[slice], Array]], count: int
) -> Array:
    kind = np.result_type(*(encoder(slice(1)) for encoder in encoders))
    rows = np.empty((count, columns[-1].positions.stop), kind)
    places = [slice(column.start, column.positions.stop) for column in columns]

    def write(first: int) -> None:  # A block at a time, so that its rows stay in the cache.
        block = slice(first, first + _BLOCK_ROWS)
        for place, encoder in zip(places, encoders, strict=True):
            rows[block, place] = encoder(block)

    firsts = range(0, count, _BLOCK_ROWS)
    with workers(None, len(firsts)) as each:
        list(each(write, firsts))
    return rows


def encoded(columns: Sequence[Column], cells: Sequence[Cells]) -> Array:
    """(rows, positions), from each column's cells."""
    count = len(cells[0].codes if isinstance(cells[0], Labels) else cells[0])
    return _assembled(columns, list(map(Column.encoder, columns, cells)), count)


def _counterparts(columns: Sequence[Column], others: Sequence[Column]) -> list[Column | None]:
    """For each column, the other of the same name, or else the first whose name is alike."""
    exact = {other.name: other for other in reversed(others)}
    alike = {column_key(other.name): other for other in reversed(others)}
    return [exact.get(column.name) or alike.get(column_key(column.name)) for column in columns]


def _converter(column: Column, source: Column) -> Callable[[Array], Callable[[slice], Array]]:
    if column.ignored:
        return column.encoder
    kinds = {column.kind, source.kind}
    if source.ignored or (len(kinds) > 1 and kinds != {"number", "flag"}):
        read = "ignored" if source.ignored else f"a {source.kind}"
        raise ValueError(
            f"column {column.name!r} is a {column.kind} in one table, but {read} in the other: "
            + _READ_ALIKE
        )
    if column.kind != "time":
        return lambda rows: column.encoder(source.cells(rows))
    if not set(column.cycles) <= set(source.cycles):
        raise ValueError(f"the time {column.name!r} has other cycles in each table: {_READ_ALIKE}")
    firsts = [source.start + 2 * source.cycles.index(cycle) for cycle in column.cycles]
    places = np.add.outer(firsts, [0, 1]).ravel()
    return lambda rows: rows[:, places].__getitem__


def translator(columns: Sequence[Column], sources: Sequence[Column]) -> Callable[[Array], Array]:
    """The function from flat rows in the encoding `sources` to rows in that of `columns`."""
    pairs = zip(columns, _counterparts(columns, sources), strict=True)
    found = [source or (column if column.ignored else None) for column, source in pairs]
    if missing := [c.name for c, source in zip(columns, found, strict=True) if source is None]:
        raise ValueError(
            f"the columns {missing} are needed, but the data observes {[c.name for c in sources]}"
        )
    converters = list(map(_converter, columns, filter(None, found)))
    return lambda rows: _assembled(columns, [each(rows) for each in converters], len(rows))


def merged_columns(tables: Sequence[Sequence[Column]]) -> list[Column]:
    """An encoding that holds all of theirs, with the columns in the first table's order."""
    names = [sorted(column_key(column.name) for column in table) for table in tables]
    if other := next((each for each in names if each != names[0]), None):
        raise ValueError(f"the datasets differ in observation_columns: {names[0]} and {other}")
    merged = []
    for column, *found in zip(
        tables[0], *(_counterparts(tables[0], t) for t in tables), strict=True
    ):
        alike = list(filter(None, found))
        counts: dict[str, int] = {}
        for each in alike:
            for category, count in zip(each.categories, each.counts, strict=True):
                counts[category] = counts.get(category, 0) + count
        widest = replace(
            max(alike, key=lambda each: (not each.ignored, len(each.cycles), each.kind != "flag")),
            name=column.name,
            marks_missing=any(each.marks_missing for each in alike),
            categories=tuple(sorted(counts)),
            counts=tuple(counts[category] for category in sorted(counts)),
        )
        merged.append(widest)
    return laid_out(merged)

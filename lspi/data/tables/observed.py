"""A table's observed columns: finding their encoding, and reading them by it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi.data import oddities
from lspi.data.encoding import (
    CYCLES,
    MOST_STATES,
    Cells,
    Column,
    Labels,
    check_categories,
    encoded,
)
from lspi.data.names import column_key, grouped
from lspi.data.tables.files import Dialect, Wanted
from lspi.data.tables.headings import usual_columns
from lspi.data.tables.sheets import Sheet, find
from lspi.data.tables.spellings import seconds

_PARTS_OF_CYCLE = {"day": 12, "week": 7, "year": 12}


def read_cells(sheet: Sheet, name: str, kind: str) -> Cells:
    if kind == "category":
        return sheet.labels(name)
    if sheet.holds_times(name) or (kind == "time" and sheet.holds_text(name)):
        return seconds(sheet.times(name))
    values = sheet.numbers(name, f". If the column is text, pass kinds={{{name!r}: 'category'}}")
    if kind == "time":
        sheet.refuse(name, ~np.isnan(values), "is a number, not a date or a time")
    return values


def is_missing(cells: Cells) -> BoolArray:
    if isinstance(cells, Labels):
        return np.array([not text for text in cells.texts])[cells.codes]
    return np.isnan(cells)


class Observed(NamedTuple):
    """One column as it was read, with its successor's cells if the table has those."""

    name: str
    kind: str
    is_stated: bool
    cells: Cells
    later: Cells | None


def read_observed(
    sheet: Sheet, name: str, successor: str | None, stated: str | None, is_alone: bool
) -> Observed:
    kind = stated or sheet.kind(name)
    cells = None if kind == "category" else read_cells(sheet, name, kind)
    if not stated and kind == "number" and sheet.has_long_ids(name, np.asarray(cells)):
        recur = sheet.count_distinct(name) <= max(len(sheet.lines) // 2, oddities.LEAST_ROWS)
        kind, cells = ("category", None) if recur else (kind, cells)
    if cells is None:
        check_categories(name, sheet.count_distinct(name), is_alone)
        cells = sheet.labels(name)
    later = None if successor is None else read_cells(sheet, successor, kind)
    return Observed(name, kind, stated is not None, cells, later)


class Evidence(NamedTuple):
    """The transitions that an encoding is fitted on."""

    rows: IntArray
    """The table's row of each."""
    going: IntArray
    """The rows whose successors matter."""
    outcomes: oddities.Outcomes
    lines: IntArray
    is_alone: bool
    """Whether there is just one observed column."""


def fitted(observed: Observed, evidence: Evidence) -> tuple[Column, str | None]:
    """The column's encoding, and anything that the user should hear about it."""
    if isinstance(observed.cells, Labels):
        return _category(observed, observed.cells, evidence)
    if observed.kind == "time":
        return _time(observed, observed.cells, evidence)
    return _number(observed, observed.cells, evidence)


def _suspected(column: Column, matters: bool, what: str) -> tuple[Column, str]:
    """An id or a clock takes new values after the log ends, so a policy should not lean on it."""
    said = f"The column {column.name!r} looks like {what}"
    if matters:
        return column, f"{said}. It is kept, as the outcomes vary with it, but may not carry over."
    override = f"kinds={{{column.name!r}: {column.kind!r}}}"
    note = f"{said}, and no outcome varies with it, so it is ignored. {override} keeps it."
    return Column(column.name, column.kind, ignored=True), note


def _category(observed: Observed, cells: Labels, evidence: Evidence) -> tuple[Column, str | None]:
    counts = dict(zip(cells.texts, np.bincount(cells.codes).tolist(), strict=True))
    if isinstance(later := observed.later, Labels):
        reached = np.unique(later.codes[evidence.going])
        counts = {later.texts[code]: 0 for code in reached} | counts
    names = tuple(sorted(counts))
    # A place must not be mistaken for a category that is itself a small number.
    is_small = any(name.isdecimal() and int(name) <= MOST_STATES for name in names)
    column = Column(
        observed.name,
        "category",
        categories=names,
        counts=tuple(counts[name] for name in names),
        indexed=evidence.is_alone and not is_small,
    )
    rows, episodes = len(evidence.rows), evidence.outcomes.episodes
    if observed.is_stated or evidence.is_alone or rows < oddities.LEAST_ROWS or len(names) < 10:
        return column, None
    codes = cells.codes[evidence.rows]
    names_episodes = np.array_equal(np.diff(codes) != 0, np.diff(episodes) != 0)
    if 2 * len(names) > rows or (names_episodes and len(names) > episodes.max()):
        return _suspected(column, evidence.outcomes.depend_on(codes.astype(np.int64)), "an id")
    return column, None


def _time(observed: Observed, cells: Array, evidence: Evidence) -> tuple[Column, str | None]:
    """A moment never comes again, but its place in the day, the week and the year does."""
    known = cells[evidence.rows]
    span = np.ptp(known[~np.isnan(known)]) if not np.isnan(known).all() else 0
    cycles = []
    for cycle, length in CYCLES.items():
        parts = np.nan_to_num(known % length * _PARTS_OF_CYCLE[cycle] // length, nan=-1)
        recurs = span >= (length / 2 if cycle == "day" else 2 * length)
        if observed.is_stated:
            is_kept = recurs or cycle == "day"
        else:
            is_kept = recurs and evidence.outcomes.depend_on(parts.astype(np.int64))
        if is_kept:
            cycles.append(cycle)
    column = Column(observed.name, "time", cycles=tuple(cycles))
    return (column, None) if cycles else _suspected(column, False, "a clock")


def _number(observed: Observed, cells: Array, evidence: Evidence) -> tuple[Column, str | None]:
    missing = np.isnan(cells)
    filled = cells[~missing] if missing.any() else cells
    later = observed.later
    lacks_later = isinstance(later, np.ndarray) and np.isnan(later[evidence.going]).any()
    middle = oddities.quantiles(filled, 0.5) if len(filled) else 0
    marks = bool(lacks_later or (0 < len(filled) < len(cells)))
    column = Column(observed.name, observed.kind, fill=float(middle), marks_missing=marks)
    if observed.is_stated or observed.kind == "flag":
        return column, None
    if not (marks or evidence.is_alone) and oddities.may_count(cells[evidence.rows[:1000]]):
        ordered, outcomes = cells[evidence.rows], evidence.outcomes
        if oddities.counts_up(ordered, outcomes.episodes):
            return _suspected(column, outcomes.depend_on_size(ordered), "a clock or an id")
    if len(wild := oddities.wild_cells(filled)):
        if oddities.is_skewed(filled):
            return column, (
                f"The column {column.name!r} is heavily skewed. The default features use its "
                "ranks; with your own, take its logarithm."
            )
        worst = wild[np.abs(filled[wild] - middle).argmax()]
        return column, (
            f"The column {column.name!r} is far from its usual values in {len(wild):,} of its "
            f"rows, such as {filled[worst]:g} in row {evidence.lines[~missing][worst]}. If that "
            "stands for a missing reading, empty the cell."
        )
    return column, None


def column_named(name: str, present: Sequence[str]) -> str | None:
    """Also if `to_table` has given it a prefix."""
    if found := find(name, present):
        return found
    key = column_key(name)
    alike = grouped(tuple(present), column_key).get(key)
    return alike[0] if alike and not key.isdecimal() else None


def holders(columns: Sequence[Column], present: Sequence[str]) -> list[str | None]:
    """For each column, the table's column that is it or holds it."""
    return [
        column_named(column.name, present)
        or (column.within and column_named(column.within, present))
        for column in columns
    ]


def _cells_by_name(sheet: Sheet, columns: Sequence[Column]) -> list[Cells]:
    found = holders(columns, sheet.names)
    pairs = list(zip(columns, found, strict=True))
    if lacking := [c.within or c.name for c, name in pairs if name is None and not c.ignored]:
        raise ValueError(
            f"the columns {list(dict.fromkeys(lacking))} are missing; there are {sheet.names}"
        )
    cells: list[Cells] = []
    for column, holder in pairs:
        parts = [] if holder is None or column.ignored else sheet.parts(holder)
        if holder in sheet.vectors and parts and len(parts) != (length := found.count(holder)):
            raise ValueError(f"column {holder!r} has vectors of {len(parts)}, not of {length}")
        name = column_named(column.name, parts) if column.within else next(iter(parts), None)
        if name is not None:
            cells.append(read_cells(sheet, name, column.kind))
            continue
        if parts == [holder]:  # Vectors or mappings were expected, so only empty cells will do.
            sheet.refuse(parts[0], ~is_missing(sheet.labels(parts[0])), "is no vector or mapping")
        empty = np.zeros(len(sheet.lines), np.int64)
        cells.append(Labels([""], empty) if column.kind == "category" else empty + np.nan)
    return cells


def read_observations(
    source: Any, columns: Sequence[Column] | None, dialect: Dialect | None = None
) -> Array:
    """A flat row for each of the table's, by those columns or else by the usual names."""

    def holding(names: list[str]) -> list[str]:
        if columns is None:
            return usual_columns("observations", names)
        return list(filter(None, holders(columns, names)))

    def texts(names: list[str]) -> list[str]:
        categories = [column for column in columns or () if column.kind == "category"]
        return list(filter(None, holders(categories, names)))

    sheet = Sheet(source, dialect or Dialect(), Wanted(lambda names: bool(holding(names)), texts))
    if not len(sheet.lines):
        raise ValueError("the table is empty: it has no rows")
    if columns is not None:
        return encoded(columns, _cells_by_name(sheet, columns))
    if not (names := holding(sheet.names)):
        raise ValueError(f"expected the columns obs_0, obs_1, ..., not {sheet.names}")
    return np.column_stack([sheet.complete(part) for name in names for part in sheet.parts(name)])


def as_batch_of_one(record: Mapping[Any, Any], columns: Sequence[Column]) -> dict[str, Any] | None:
    """A dict of cells as a table of one row. None if it is a dict of whole columns."""
    record = {str(name): cell for name, cell in record.items()}
    for column, holder in zip(columns, holders(columns, list(record)), strict=True):
        if holder is None or isinstance(cell := record[holder], Mapping):
            continue
        is_held = column_named(column.name, [holder]) is None
        if np.ndim(cell) > is_held or (np.ndim(cell) and isinstance(next(iter(cell), 0), Mapping)):
            return None
    return {name: [cell[()] if type(cell) is np.ndarray else cell] for name, cell in record.items()}


def placed_within(column: Column, holder: str) -> Column:
    return replace(
        column, name=column.name.strip(), within=None if holder == column.name else holder.strip()
    )

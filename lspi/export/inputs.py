"""From what a caller passes to the rows of numbers that the policy was fitted on."""

import math
import unicodedata
from typing import NamedTuple

import numpy as np

from lspi._utils.arrays import Array, FloatArray, all_settings
from lspi._utils.rows import RowIndex
from lspi.data.encoding import CYCLES, WAVE_DECIMALS, Column, Labels
from lspi.data.schema import Schema
from lspi.export.graph import Graph, NotExportable, Tensor, joined
from lspi.features.basis import as_points
from lspi.features.indicators import as_float32

_LARGEST_EXACT_FLOAT32 = 2**24
_NARROW = 32


class Points(NamedTuple):
    """Flat rows, in float64."""

    rows: Tensor
    width: int
    were_float32: bool

    def selection(self, columns: Array) -> FloatArray:
        """The matrix that picks out those columns."""
        return 1.0 * (np.arange(self.width)[:, None] == columns)

    def columns(self, places: Array) -> Tensor:
        """Those columns. In narrow rows a product picks them out faster than Gather does."""
        is_narrow = self.width <= _NARROW
        return self.rows @ self.selection(places) if is_narrow else self.rows.columns(places)

    def places_among(self, states: Array) -> Tensor:
        """Each row's first equal among `states`, or else their number.

        Each value is replaced by its place among the distinct values, and a row of those is
        hashed. Fractions that are equal as float32 count as equal.
        """
        cells, rows = as_float32(as_points(states)), self.rows
        if abs(cells).max() > _LARGEST_EXACT_FLOAT32 and self.were_float32:
            raise NotExportable("its states are numbers too long for float32: name their columns")
        if not self.were_float32:
            rounded = rows.astype(np.float32).astype(np.float64)
            rows = rows.op("Equal", rows.op("Round")).where(rows, rounded)
        values, codes = np.unique(cells, return_inverse=True)
        firsts = RowIndex(cells).groups()[0]
        most, rng = 2**62 // (len(values) * self.width), np.random.default_rng(0)
        factors = rng.integers(most, size=self.width)
        while len(set(keys := codes.reshape(cells.shape)[firsts] @ factors)) < len(firsts):
            factors = rng.integers(most, size=self.width)
        found = rows.places_among(values + 0.0, np.arange(len(values)), len(values)) @ factors
        return found.places_among(keys, firsts, len(states))


def named_columns(schema: Schema) -> list[Column] | None:
    """Those that a caller passes one by one. None if it passes one matrix."""
    columns = schema.columns or []
    if all(c.is_plain and c.name in ("obs", f"obs_{c.start}", str(c.start)) for c in columns):
        return None
    if not (used := [column for column in columns if not column.ignored]):
        raise NotExportable("all its columns are ids or clocks, which it ignores")
    return used


def _category(column: Column, texts: Tensor) -> Tensor:
    """A graph cannot fold case or trim, so the usual spellings of each category are listed."""
    spellings = [*column.categories]
    for category in column.categories:
        text = unicodedata.normalize("NFC", category)
        cases = (text, text.lower(), text.upper(), text.title(), text.capitalize())
        spellings += [*cases, f"{text}.0", text.removesuffix(".0")]
        spellings += [unicodedata.normalize("NFD", each) for each in cases]
    padded = [form.format(text) for text in spellings for form in (" {}", "{} ", " {} ")]
    spellings = list(dict.fromkeys(spellings + padded))
    every = Labels([*spellings, "\0" + max(spellings)], np.arange(len(spellings) + 1))
    encoded = column.encoder(every)(slice(None)).astype(np.float64)
    table, places = np.unique(encoded, axis=0, return_inverse=True)
    return texts.places_among(spellings, places[:-1], places[-1]).rows_of(table)


def _time(column: Column, seconds: Tensor) -> Tensor:
    lengths = np.repeat([CYCLES[cycle] for cycle in column.cycles], 2)
    angles = seconds.op("Mod", lengths, fmod=1) * (2 * np.pi / lengths)
    waves = (angles + np.tile([0, np.pi / 2], len(column.cycles))).op("Sin")
    return seconds.op("IsNaN").where(
        0.0, (waves * 10**WAVE_DECIMALS).op("Round") / 10**WAVE_DECIMALS
    )


def _encoded(graph: Graph, columns: list[Column], width: int) -> Tensor:
    parts: list[Tensor] = []
    positions: list[int] = []
    numbers: dict[Column, Tensor] = {}
    for column in columns:
        cells = graph.input(column.name, object if column.kind == "category" else np.float64)
        if column.kind in ("number", "flag"):
            numbers[column] = cells.unsqueezed()
            continue
        is_time = column.kind == "time"
        parts.append(_time(column, cells.unsqueezed()) if is_time else _category(column, cells))
        positions += column.positions
    if numbers:
        missing = (cells := joined(list(numbers.values()))).op("IsNaN")
        parts.append(missing.where([np.nan if c.fill is None else c.fill for c in numbers], cells))
        positions += [column.start for column in numbers]
        if any(column.marks_missing for column in numbers):
            parts.append(missing.astype(np.float64))
            positions += [c.start + 1 if c.marks_missing else -1 for c in numbers]
    rows = joined(parts)
    if ignored := sorted(set(range(width)) - set(positions)):
        rows, positions = rows.shaped("Pad", [0, 0, 0, len(ignored)]), positions + ignored
    order = [positions.index(place) for place in range(width)]
    return rows if order == list(range(len(positions))) else rows.columns(order)


def observed(graph: Graph, schema: Schema) -> Points:
    width, columns = math.prod(schema.observation_shape or ()), named_columns(schema)
    if columns is None:
        rows = graph.input("observations", np.float32, width).astype(np.float64)
    else:
        rows = _encoded(graph, columns, width)
    total = rows.op("ReduceSum", keepdims=0)
    checked = rows.refusing((total - total).op("IsNaN"), "an observation is NaN or infinite")
    return Points(checked, width, columns is None)


def legal_actions(graph: Graph, schema: Schema) -> Tensor:
    """Each action column's masks side by side, as 1 and 0."""
    if schema.is_continuous:
        raise ValueError("masks are for discrete actions, and these are continuous")
    counts = schema.action_counts
    masks = graph.input("action_masks", np.bool_, int(counts.sum())).astype(np.float64)
    owners = np.repeat(np.eye(len(counts)), counts, axis=0)
    is_stuck = (masks @ owners).op("ReduceMin", keepdims=0) <= 0
    return masks.refusing(is_stuck, "action_masks allows no action")


def legal_together(masks: Tensor, schema: Schema) -> Tensor:
    """Whether each joint action is, from `legal_actions`."""
    if len(counts := schema.action_counts) > 1:
        places = all_settings(counts) + np.cumsum(counts) - counts
        first, *others = map(masks.columns, places.T)
        masks = first.op("Min", *others)
    return masks > 0

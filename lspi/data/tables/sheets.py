"""A table's cells as numbers, flags, labels or times, with errors that name the row."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lspi._utils.arrays import Array, BoolArray, IntArray
from lspi.data.encoding import Labels
from lspi.data.names import grouped, plain
from lspi.data.tables import spellings
from lspi.data.tables.files import FORMULA, MISSING, Dialect, Wanted, read_source
from lspi.data.tables.nested import parts_of
from lspi.data.tables.spellings import Numerals, among, matches

_EXACT = 2**53
"""Floats merge whole numbers beyond this."""
_HEAD = 1000
LARGE_TABLE = 50_000


def _is_number(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def _is_time(kind: Any) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind) or pa.types.is_time(kind)


def _simplified(cells: Any) -> Any:
    """In one of the few Arrow types that the code below handles."""
    kind = cells.type
    cells = cells if isinstance(cells, pa.ChunkedArray) else pa.chunked_array([cells])
    if pa.types.is_dictionary(kind):
        chunks = [pa.chunked_array([each.dictionary]) for each in cells.chunks]
        pairs = zip(map(_simplified, chunks), cells.chunks, strict=True)
        taken = [part for known, each in pairs for part in known.take(each.indices).chunks]
        return pa.chunked_array(taken) if taken else cells
    if pa.types.is_large_string(kind) or pa.types.is_string_view(kind):
        return cells.cast(pa.string())
    if pa.types.is_duration(kind):
        return pa.chunked_array([pa.array(cells.to_numpy() / np.timedelta64(1, "s"))])
    if pa.types.is_decimal(kind):
        return cells.cast(pa.string())  # They are often ids, which a float would round.
    return cells.cast(pa.float64()) if pa.types.is_null(kind) else cells


def _may_be_thousands(values: Array) -> bool:
    """Whether all could have been whole numbers written as 1.200 or 800."""
    sizes = np.abs(values[np.isfinite(values)])
    fits = (sizes < 1000) & ((sizes >= 1) | (sizes == 0))
    return bool(fits.all() and np.allclose(sizes.round(3), sizes, 0, 1e-9))


class Sheet:
    """Columns by the names that the table gives them."""

    def __init__(self, source: Any, dialect: Dialect, wanted: Wanted) -> None:
        table, self.lines, self._as_text, self.unnamed_index = read_source(source, dialect, wanted)
        self.dialect, self.is_text_file = dialect, self._as_text is not None
        self.columns: dict[str, Any] = {}
        self._twice: set[str] = set()
        for name, cells in zip(table.column_names, table.columns, strict=True):
            if name in self.columns and not self.columns[name].equals(cells):
                self._twice.add(name)
            self.columns[name] = cells
        self.names = [name for name in self.columns if name.strip()]
        self._kept: IntArray | None = None
        self._known: dict[str, tuple[Any, Array]] = {}
        self._parts: dict[str, list[str]] = {}
        self.vectors: set[str] = set()
        """The columns that `parts` has found to hold vectors."""

    def drop_empty_rows(self) -> IntArray:
        """Returns their numbers."""
        empty = np.arange(len(self.lines))
        for cells in sorted(self.columns.values(), key=lambda each: not _is_number(each.type)):
            if not len(empty):
                break
            cells = _simplified(cells if len(empty) == len(cells) else cells.take(empty))
            if pa.types.is_string(cells.type):
                empty = empty[matches(cells.fill_null(""), r"^\s*$")]
            else:
                empty = empty[cells.is_null(nan_is_null=True).to_numpy()]
        numbers = self.lines[empty]
        if len(empty):
            self._kept = kept = np.delete(np.arange(len(self.lines)), empty)
            self.columns = {name: cells.take(kept) for name, cells in self.columns.items()}
            self.lines = self.lines[kept]
        return numbers

    def release(self, names: Sequence[str]) -> None:
        """Give back the memory of columns that have been read."""
        for name in names:
            self.columns.pop(name, None)
            self._known.pop(name, None)
        if len(self.lines) > LARGE_TABLE:
            pa.default_memory_pool().release_unused()

    def _column(self, name: str) -> Any:
        if name in self._twice:
            raise ValueError(f"two columns are named {name!r}")
        return _simplified(self.columns[name])

    def parts(self, name: str) -> list[str]:
        """The column itself or, if its cells are vectors or mappings, a new one for each part."""
        if name not in self._parts:
            try:
                found = parts_of(self._column(name))
            except ValueError as error:
                raise ValueError(f"column {name!r}: {error}") from error
            self._parts[name] = [name] if found is None else []
            for key, cells in (found or {}).items():
                if (part := f"{name.strip()}_{key}") in self.columns:
                    self._twice.add(part)
                self.columns[part] = cells
                self.vectors |= {name} if isinstance(key, int) else set()
                self._parts[name] += self.parts(part)
        return self._parts[name]

    def _distinct(self, name: str, as_written: bool = False) -> tuple[Any, Array]:
        """The different texts, and each row's place among them. Work on text is done on these."""
        cells = self._column(name)
        if as_written and self._as_text and name in self.names and cells.type != pa.string():
            cells = self._as_text(name)
            cells = self.columns[name] = cells if self._kept is None else cells.take(self._kept)
            self._known.pop(name, None)
        if name not in self._known:
            if pa.types.is_floating(cells.type):
                cells = pc.if_else(pc.is_nan(cells), None, cells)
            try:
                coded = cells.dictionary_encode(null_encoding="encode").combine_chunks()
                texts = coded.dictionary.cast(pa.string()).fill_null("")
            except pa.ArrowException as error:
                raise ValueError(f"column {name!r} holds {cells.type}, not plain cells") from error
            texts = pc.utf8_trim_whitespace(pc.utf8_rtrim(texts, "\0"))
            if self.is_text_file:  # Undoes what `write_table` does, and a quote after a space.
                texts = pc.replace_substring_regex(texts, '^"(.*)"$', r"\1")
                texts = pc.replace_substring_regex(texts, f"^'({FORMULA})", r"\1")
            merged = pc.utf8_normalize(texts, "NFC").dictionary_encode()
            codes = merged.indices.to_numpy()[coded.indices.to_numpy()]
            self._known[name] = merged.dictionary, codes
        return self._known[name]

    def count_distinct(self, name: str) -> int:
        return len(self._distinct(name, as_written=True)[0])

    def labels(self, name: str) -> Labels:
        texts, codes = self._distinct(name, as_written=True)
        return Labels(texts.to_pylist(), codes)

    def ids(self, name: str) -> IntArray:
        """A number for each different cell, in their order. No float stands in between."""
        if pa.types.is_floating((cells := self._column(name)).type) and not self.is_text_file:
            problem = "is too long for a float to keep ids apart: store them as text"
            self.refuse(name, np.abs(cells.to_numpy()) > _EXACT, problem)
        texts, codes = self._distinct(name, as_written=True)
        self.refuse(name, matches(texts, "(?i)^(nan|#?n/a|null|#.*!)?$")[codes], "is no id")
        merged = pc.utf8_normalize(texts, "NFKC").dictionary_encode()  # Wide digits are digits.
        texts, codes = merged.dictionary, merged.indices.to_numpy()[codes]
        keys = pa.table({"length": pc.utf8_length(texts), "text": texts})
        order = pc.sort_indices(keys, [("length", "ascending"), ("text", "ascending")])
        return np.argsort(order.to_numpy())[codes]

    def refuse(self, name: str, bad: Array, problem: str, advice: str = "") -> None:
        if bad.any():
            texts, codes = self._distinct(name)
            cell = texts[int(codes[row := int(bad.argmax())])].as_py()
            what = (
                f"{cell!r} {problem or 'is not a known, finite value'}"
                if cell
                else "the cell is empty"
            )
            raise ValueError(f"row {self.lines[row]}, column {name!r}: {what}{advice}")

    def holds_text(self, name: str) -> bool:
        return bool(pa.types.is_string(self._column(name).type))

    def holds_times(self, name: str) -> bool:
        cells = self._column(name)
        if not pa.types.is_string(cells.type):
            return _is_time(cells.type)
        head = pc.utf8_trim_whitespace(cells[:_HEAD]).fill_null("")
        filled = head.filter(~among(head, MISSING))
        if self.dialect.time_format and len(filled):
            return bool(spellings.time_readings(filled, self.dialect.time_format))
        return 2 * matches(filled, spellings.TIME_LIKE).sum() > len(filled)

    def kind(self, name: str) -> str:
        """One of `encoding.KINDS`. A few words among numbers are faults, not categories."""
        cells = self._column(name)
        if self.holds_times(name):
            return "time"
        if pa.types.is_boolean(cells.type):
            return "flag"
        if pa.types.is_dictionary(self.columns[name].type):
            return "category"
        if _is_number(cells.type):
            return "number"
        texts, codes = self._distinct(name)
        if len(texts) > 20 and matches(texts[:_HEAD], r"^-?[\d.,]+ [^\d]{1,6}$").mean() > 0.9:
            return "number"  # Such as "12 kg", which is then refused and not taken for a label.
        if len(texts) > _HEAD and Numerals.of(texts[:_HEAD]).words.mean() > 0.9:
            return "category"
        numerals, counts = Numerals.of(texts), np.bincount(codes)
        flags, filled = among(texts, list(spellings.FLAG_WORDS)), counts[~numerals.missing].sum()
        if flags.any() and np.all(flags | numerals.missing | matches(texts, "^[01]$")):
            return "flag"
        words = counts[numerals.words | flags].sum()
        are_levels = len(texts) <= 20 and words >= max(5, filled / 20)  # Such as 1, 2, 3 and "4+".
        return "category" if words and (2 * words > filled or are_levels) else "number"

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks that the table's first rows show."""
        marks: set[str] = set()
        for cells in [_simplified(self.columns[name][:_HEAD]) for name in self.names]:
            if pa.types.is_string(cells.type):
                numerals = Numerals.of(pc.utf8_trim_whitespace(cells).fill_null(""))
                marks |= set() if numerals.words.any() else numerals.marks
            elif self.is_text_file and pa.types.is_floating(cells.type):
                values = cells.to_numpy()
                shows_point = np.nansum(np.modf(values)[0] != 0) and not _may_be_thousands(values)
                marks |= {"."} if shows_point else set()
        return marks

    def numbers(self, name: str, advice: str = "") -> Array:
        """NaN stands for a missing cell."""
        cells = self._column(name)
        if not _is_number(cells.type):
            return self._parsed(name, advice)
        values = (cells.cast(pa.float64(), safe=False) if cells.null_count else cells).to_numpy()
        if values.dtype.kind == "f":
            self.refuse(name, np.isinf(values), "is not finite")
            in_doubt = self.is_text_file and not self.dialect.decimal and name in self.names
            in_doubt = in_doubt and pa.types.is_floating(cells.type)
            if in_doubt and _may_be_thousands(values[:_HEAD]) and self._marks != {"."}:
                return self._parsed(name, advice).astype(np.float64)
        return values

    def _parsed(self, name: str, advice: str) -> Array:
        """1,234 is ambiguous, unless `decimal`, its column or the other columns show the mark."""
        texts, codes = self._distinct(name, as_written=True)
        numerals = Numerals.of(texts)
        self.refuse(name, numerals.words[codes], "is not a number", advice)
        marks = {self.dialect.decimal} if self.dialect.decimal else numerals.marks or self._marks
        if len(marks) != 1:
            doubtful = numerals.doubtful("[.,]" if "," in marks else ",")
            if matches(texts, r"^-?[1-9]\d\d$").any():  # What writes 1.200 would write 800.000.
                doubtful |= numerals.doubtful(r"\.\d\d0$")
            problem = "may have a decimal mark or a thousands mark: pass decimal=',' or '.'"
            self.refuse(name, doubtful[codes], problem)
        values = numerals.values("," if marks == {","} else ".")[codes]
        self.refuse(name, np.isinf(values), "is not finite")
        return values

    def complete(self, name: str, optional: Any = False) -> Array:
        """Numbers, which may be missing only where `optional` holds, and are 0 there."""
        values = self.numbers(name)
        self.refuse(name, (missing := np.isnan(values)) & ~np.asarray(optional), "")
        return np.where(missing, 0, values) if missing.any() else values

    def flags(self, name: str, optional: Any = False) -> BoolArray:
        values = self.complete(name, optional)
        self.refuse(name, (values != 0) & (values != 1), "is neither true nor false")
        return values != 0

    def times(self, name: str) -> Array:
        """As datetime64, with NaT for a missing cell. Times with a zone come in UTC."""
        cells = self._column(name)
        if pa.types.is_time(cells.type):
            return cells.cast(pa.time64("ns")).cast(pa.int64()).cast(pa.timestamp("ns")).to_numpy()
        if _is_time(cells.type):
            times = cells.to_numpy()
            return times.astype("datetime64[s]") if pa.types.is_date(cells.type) else times
        texts, codes = self._distinct(name)
        readings = spellings.time_readings(texts, self.dialect.time_format)
        advice = ": pass its time_format, such as '%d/%m/%Y %H:%M'"
        if len(readings) > 1:
            differ = (readings[0] != readings[1]) & ~np.isnat(readings[0])
            self.refuse(name, differ[codes], "may have the day or the month first", advice)
        if not readings:
            odd = ~matches(texts, spellings.TIME_LIKE) & ~among(texts, MISSING)
            odd = odd if odd.any() else ~among(texts, MISSING)
            self.refuse(name, odd[codes], "is not a time in one form with the others", advice)
        return readings[0][codes]

    def has_long_ids(self, name: str, values: Array) -> bool:
        """Whether its numbers are whole, and too long for a float to keep apart."""
        if values.dtype.kind == "b" or not np.any((values > _EXACT) | (values < -_EXACT)):
            return False
        return bool(matches(self._distinct(name, as_written=True)[0], r"^(-?\d+)?$").all())


def find(name: Any, present: Sequence[str]) -> str | None:
    """The column with exactly that name, or else the one that differs only in case and spacing."""
    if str(name) in present:
        return str(name)
    key = plain(name)
    alike = grouped(tuple(present), plain).get(key, [])
    if len(alike) > 1:
        raise ValueError(f"two columns are named {key!r}: {alike}")
    return alike[0] if alike else None

"""Reading a table's cells, as people and spreadsheets save them. Arrow does the parsing."""

import csv
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from lspi._utils.arrays import Array, BoolArray, FloatArray
from lspi.storage.archive import replacing

_HEADER_LINES = 50
_WORDS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_NUMBER = r"^[+-]?((\d+|[1-9]\d{{0,2}}([{group} ]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[+-]?\d+)?$"
_FORMULA = r"'*[=+\-@]"


def plain(name: Any) -> str:
    """A column's name, without its case, spacing and punctuation."""
    return re.sub(r"[\s_.\-]+", "_", str(name).strip().casefold())


def _is_parquet(path: Any) -> bool:
    return Path(path).suffix.lower() in (".parquet", ".pq")


def _find_header(path: Path, encoding: str, is_header: Callable[[list[str]], bool]) -> Any:
    """The number of lines above the header, the separator, and the column names."""
    try:
        with path.open(encoding="utf-8-sig" if encoding == "utf-8" else encoding) as file:
            lines = list(islice(iter(lambda: file.readline(1 << 22), ""), _HEADER_LINES))
    except UnicodeError as error:
        raise ValueError(f"{path} is not {encoding} text: pass its encoding") from error
    found = None
    for number, line in enumerate(lines):
        names, separator = max(
            (
                (
                    next(
                        csv.reader([line.replace("\0", "")], delimiter=each, skipinitialspace=True),
                        [],
                    ),
                    each,
                )
                for each in ",;\t|"
            ),
            key=lambda split: len(split[0]),
        )
        if is_header([plain(name) for name in names]):
            return number, separator, names
        if found is None or len(names) > len(found[2]):
            found = number, separator, names
    if found is None:
        raise ValueError(f"{path} is empty")
    return found  # The caller names the columns that it misses there.


@dataclass
class Sheet:
    """Columns by their plain names. `lines` count from 1 in a text file, and otherwise from 0."""

    columns: dict[str, Any]
    lines: Array
    decimal: str | None

    @classmethod
    def read(
        cls, source: Any, is_header: Callable[[list[str]], bool], encoding: str, decimal: str | None
    ) -> "Sheet":
        first = 0
        if not isinstance(source, str | PathLike):
            table = _from_frame(source)
        elif _is_parquet(source):
            table = parquet.read_table(source)
        else:
            above, separator, names = _find_header(Path(source), encoding, is_header)
            table = _from_text(source, above, separator, names, encoding, decimal)
            first = above + 2
        columns: dict[str, Any] = {}
        for name, column in zip(map(plain, table.column_names), table.columns, strict=True):
            if name in columns and name and not columns[name].equals(column):
                raise ValueError(f"two columns are named {name!r}")
            columns[name] = column
        sheet = cls(columns, first + np.arange(len(table)), decimal)
        filled = ~np.logical_and.reduce([sheet.blanks(name) for name in columns])
        return sheet if filled.all() else sheet.keeping(filled)

    def keeping(self, rows: Array) -> "Sheet":
        pick = np.flatnonzero(rows) if rows.dtype == np.bool_ else rows
        columns = {name: column.take(pick) for name, column in self.columns.items()}
        return Sheet(columns, self.lines[pick], self.decimal)

    def _column(self, name: str) -> Any:
        if name not in self.columns:
            raise ValueError(f"there is no column {name!r}; the columns are {list(self.columns)}")
        return self.columns[name]

    def _is_numeric(self, name: str) -> bool:
        kind = self._column(name).type
        return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)

    def text(self, name: str) -> Any:
        return pc.utf8_trim_whitespace(self._column(name).cast(pa.string())).fill_null("")

    def blanks(self, name: str) -> BoolArray:
        blank = (
            self._column(name).is_null()
            if self._is_numeric(name)
            else pc.equal(self.text(name), "")
        )
        return blank.to_numpy()

    def refuse(self, name: str, bad: Array, problem: str) -> None:
        if bad.any():
            cell = self.text(name)[row := int(bad.argmax())].as_py()
            what = f"{cell!r} {problem}" if cell else "the cell is empty"
            raise ValueError(f"row {self.lines[row]}, column {name!r}: {what}")

    def _spellings(self, name: str) -> tuple[Any, BoolArray, BoolArray]:
        """The cells' text, and which are numbers with a decimal point, and with a decimal comma."""
        text = pc.utf8_lower(pc.utf8_normalize(self.text(name), "NFKC"))
        text = pc.replace_substring(text, "−", "-")
        for word, digit in _WORDS.items():
            text = pc.if_else(pc.equal(text, word), digit, text)
        point, comma = (
            pc.match_substring_regex(text, _NUMBER.format(mark=mark, group=group)).to_numpy()
            for mark, group in (".,", ",.")
        )
        return text, point, comma

    def holds_names(self, name: str) -> bool:
        """Whether most of its filled cells are words rather than numbers."""
        if self._is_numeric(name):
            return False
        _, point, comma = self._spellings(name)
        return 2 * (point | comma).sum() < (~self.blanks(name)).sum()

    def numbers(self, name: str, optional: Any = False) -> Array:
        """Where `optional` holds, an empty cell counts as 0."""
        column = self._column(name)
        if not self._is_numeric(name):
            column = self._parsed(name)
        if column.null_count:
            self.refuse(name, column.is_null().to_numpy() & ~np.asarray(optional), "")
            column = column.cast(pa.float64()).fill_null(0)
        values = column.to_numpy()
        self.refuse(name, ~np.isfinite(values), "is not finite")
        return values

    def _parsed(self, name: str) -> Any:
        """1,234 is ambiguous, unless `decimal` or the column's other cells show the mark."""
        text, point, comma = self._spellings(name)
        self.refuse(name, ~point & ~comma & ~self.blanks(name), "is not a number")
        points_shown, commas_shown = (point & ~comma).any(), (comma & ~point).any()
        if self.decimal is None and points_shown == commas_shown:
            marked = pc.match_substring_regex(text, "[.,]" if commas_shown else ",").to_numpy()
            problem = "may have a decimal mark or a thousands mark: pass decimal=',' or '.'"
            self.refuse(name, point & comma & marked, problem)
        prefer_comma = commas_shown if self.decimal is None else self.decimal == ","
        as_comma = pc.replace_substring(pc.replace_substring_regex(text, "[. ]", ""), ",", ".")
        as_point = pc.replace_substring_regex(text, "[, ]", "")
        digits = pc.if_else(comma & (~point | prefer_comma), as_comma, as_point)
        return pc.if_else(point | comma, digits, None).cast(pa.float64())

    def flags(self, name: str, optional: Any = False) -> BoolArray:
        values = self.numbers(name, optional)
        self.refuse(name, (values != 0) & (values != 1), "is neither true nor false")
        return values != 0

    def stacked(self, names: Sequence[str], optional: Any = False) -> FloatArray:
        return np.column_stack([self.numbers(name, optional) for name in names])

    def labels(self, name: str) -> tuple[list[str], Array]:
        """The distinct texts in order of appearance, and each row's place among them."""
        text = pc.replace_substring_regex(self.text(name), f"^'({_FORMULA})", r"\1")
        coded = text.combine_chunks().dictionary_encode()
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()


def _from_frame(frame: Any) -> Any:
    if not hasattr(frame, "iloc"):
        return pa.table(frame)
    # pandas columns of mixed Python objects have no Arrow type.
    mixed = {name: "string" for name, kind in frame.dtypes.items() if kind == np.dtype(object)}
    return pa.Table.from_pandas(frame.astype(mixed), preserve_index=False)


def _from_text(
    path: Any, above: int, separator: str, names: list[str], encoding: str, decimal: str | None
) -> Any:
    try:
        return arrow_csv.read_csv(
            path,
            arrow_csv.ReadOptions(skip_rows=above + 1, column_names=names, encoding=encoding),
            arrow_csv.ParseOptions(
                delimiter=separator,
                ignore_empty_lines=False,  # Kept, so that rows keep their numbers.
                newlines_in_values=True,
                invalid_row_handler=lambda row: (
                    "error" if row.text.strip(f" \t{separator}\x1a") else "skip"
                ),
            ),
            arrow_csv.ConvertOptions(null_values=[""], decimal_point=decimal or "."),
        )
    except pa.ArrowInvalid as error:
        raise ValueError(f"{path}: {error}") from error


def write_table(columns: dict[str, Any], path: Any) -> None:
    """As Parquet, or as text separated by tabs for .tsv and otherwise by commas."""
    table = pa.table(columns)
    with replacing(path) as file:
        if _is_parquet(path):
            parquet.write_table(table, file)
            return
        for number, (name, column) in enumerate(
            zip(table.column_names, table.columns, strict=True)
        ):
            if pa.types.is_string(column.type):  # A spreadsheet would run "=..." as a formula.
                inert = pc.replace_substring_regex(column, f"^({_FORMULA})", r"'\1")
                table = table.set_column(number, name, inert)
        separator = "\t" if Path(path).suffix.lower() == ".tsv" else ","
        arrow_csv.write_csv(table, file, arrow_csv.WriteOptions(delimiter=separator))

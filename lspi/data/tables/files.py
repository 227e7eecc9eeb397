"""Tables from and to files and frames, as Arrow tables. Libraries do the parsing."""

import csv
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from lspi._utils.arrays import IntArray
from lspi._utils.checks import check_choice, check_int
from lspi.data.tables.suffixes import table_format
from lspi.storage.archive import replacing

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "NaT", "?")
"""How exports write a number or a time that is not known."""
FORMULA = r"'*[=+\-@\t\r]"
_HEADER_LINES = 50
_EXCEL_ROWS, _EXCEL_COLUMNS = 1_048_575, 16_384


@dataclass
class Dialect:
    """What the user says about a file. See `Dataset.from_table`."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    header_row: int | None = None
    decimal: str | None = None
    time_format: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        check_choice("decimal", self.decimal, [None, ".", ","])
        if self.header_row is not None:
            self.header_row = check_int("header_row", self.header_row)
        if self.delimiter is not None and len(self.delimiter.encode()) != 1:
            raise ValueError(f"delimiter must be one ASCII character, not {self.delimiter!r}")


class Wanted(NamedTuple):
    """What a reader is looking for, as questions about a row of column names."""

    is_header: Callable[[list[str]], bool]
    verbatim: Callable[[list[str]], Iterable[str]]
    """The columns of a text file that must not be taken for numbers, such as ids."""


class Source(NamedTuple):
    table: Any
    lines: IntArray
    """Each row's number, as an editor or a spreadsheet shows it. Other rows count from 0."""
    as_text: Callable[[str], Any] | None = None
    """Reads a column of a text file again, as it was written."""
    unnamed_index: Sequence[str] = ()
    """The columns that were a frame's unnamed index."""


def read_source(source: Any, dialect: Dialect, wanted: Wanted) -> Source:
    if not isinstance(source, str | PathLike):
        return _from_memory(source)
    path, (kind, _) = Path(source), table_format(source)
    if not path.exists():
        raise FileNotFoundError(f"there is no file {path}")
    try:
        if kind == "parquet":
            return _numbered(parquet.read_table(path))
        if kind == "excel":
            return _from_excel(path, dialect, wanted)
        if kind in ("csv", "tsv"):
            return _from_text(path, dialect, wanted)
        with _opened(path, dialect) as file:
            if kind == "json":
                return _from_json(json.load(file))
            return _from_memory([json.loads(line) for line in file if line.strip()])
    except UnicodeError as error:
        raise ValueError(f"{path} is not {dialect.encoding} text: pass its encoding") from error
    except (pa.ArrowInvalid, json.JSONDecodeError, csv.Error, OSError) as error:
        advice = ". If it was misread, pass delimiter=, header_row= or encoding=" * (kind == "csv")
        raise ValueError(f"{path}: {error}{advice}") from error


def _numbered(table: Any, first: int = 0) -> Source:
    return Source(table, first + np.arange(len(table)))


def _opened(path: Path, dialect: Dialect) -> io.TextIOWrapper:
    encoding = "utf-8-sig" if dialect.encoding == "utf-8" else dialect.encoding
    return io.TextIOWrapper(_stream(path), encoding)


def _stream(path: Path) -> Any:
    return pa.input_stream(path, compression=table_format(path)[1])


def arrow_column(values: Any) -> Any:
    """Cells of several Python types have no Arrow type, and become text."""
    if isinstance(values, np.ndarray) and values.ndim > 1:
        values = list(values)
    try:
        return pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        cells = (each.tolist() if isinstance(each, np.ndarray) else each for each in values)
        return pa.array([None if each is None else str(each) for each in cells], pa.string())


def _table(names: Iterable[Any], columns: Iterable[Any]) -> Any:
    return pa.table(list(map(arrow_column, columns)), names=list(map(str, names)))


def _from_memory(source: Any) -> Source:
    if hasattr(source, "iloc"):
        return _from_pandas(source)
    if isinstance(source, np.ndarray) and source.dtype.names:
        source = {name: source[name] for name in source.dtype.names}
    if isinstance(source, list) and all(isinstance(row, Mapping) for row in source):
        names = dict.fromkeys(name for row in source for name in row)
        source = {name: [row.get(name) for row in source] for name in names}
    if isinstance(source, Mapping):
        sizes = {
            name: len(cells) if isinstance(cells, Sized) and not isinstance(cells, str) else None
            for name, cells in source.items()
        }
        if len(set(sizes.values())) > 1 or None in sizes.values():
            raise ValueError(
                f"each column needs a cell for every row, but their lengths are {sizes}"
            )
        return _numbered(_table(source, source.values()))
    if not hasattr(source, "__arrow_c_stream__"):
        raise TypeError(
            "a table is a file, a data frame, a dict of columns or a list of dicts, "
            f"not {type(source).__name__}"
        )
    return _numbered(pa.table(source))


def _from_pandas(frame: Any) -> Source:
    names, columns, unnamed = list(frame.columns), [cells for _, cells in frame.items()], []
    for level, name in enumerate(frame.index.names):
        if name is None:
            name = "index" if frame.index.nlevels == 1 else f"level_{level}"
            unnamed.append(name)
        if name not in names:
            names.append(name)
            columns.append(frame.index.get_level_values(level))
    return _numbered(_table(names, map(_in_arrows_types, columns)))._replace(unnamed_index=unnamed)


def _in_arrows_types(cells: Any) -> Any:
    """pandas' periods become the times at which they start, and its intervals text."""
    if str(cells.dtype).startswith("period"):
        return cells.array.to_timestamp().to_numpy()
    if str(getattr(cells.dtype, "categories", cells).dtype).startswith("interval"):
        return cells.astype("string")
    return cells


def _from_json(content: Any) -> Source:
    """Records, or columns: as lists, or keyed by row as pandas writes them."""
    parts = list(content.values()) if isinstance(content, dict) else content
    shapes = set(map(type, parts)) if isinstance(parts, list) else {None}
    if not (shapes <= {dict} or (shapes == {list} and isinstance(content, dict))):
        raise ValueError("a JSON table is a list of objects, or an object with a list for a column")
    if isinstance(content, dict) and shapes == {dict}:
        rows = dict.fromkeys(row for cells in parts for row in cells)
        content = {name: list(map(cells.get, rows)) for name, cells in content.items()}
    return _from_memory(content)


def _header(path: Path, readings: Sequence[list[str]], dialect: Dialect, wanted: Wanted) -> int:
    """Which of the first rows is the header. Failing that the widest, for the error to show."""
    if not any(readings):
        raise ValueError(f"{path} is empty")
    if dialect.header_row is not None:
        if dialect.header_row > len(readings):
            raise ValueError(f"header_row is {dialect.header_row}, past the end of {path}")
        return dialect.header_row - 1
    found = (number for number, names in enumerate(readings) if wanted.is_header(names))
    # A frame's index comes first, and has no heading.
    widths = [sum(map(bool, names[1:])) + any(names) for names in readings]
    return next(found, int(np.argmax(widths)))


def _from_excel(path: Path, dialect: Dialect, wanted: Wanted) -> Source:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            name = check_choice("sheet", dialect.sheet or book.sheet_names[0], book.sheet_names)
            rows = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
    except CalamineError as error:
        raise ValueError(f"{path} is not an Excel workbook: {error}") from error
    rows = [list(map(_excel_cell, row)) for row in rows]
    head = rows[: dialect.header_row or _HEADER_LINES]
    readings = [["" if cell is None else str(cell) for cell in row] for row in head]
    above = _header(path, readings, dialect, wanted)
    columns = [[row[place] for row in rows[above + 1 :]] for place in range(len(rows[above]))]
    return _numbered(_table(readings[above], columns), above + 2)


def _excel_cell(cell: Any) -> Any:
    """Excel has no whole numbers, and a time at midnight comes as a date."""
    if type(cell) is float and cell.is_integer() and abs(cell) <= 2**53:
        return int(cell)
    if type(cell) is date:
        return datetime.combine(cell, time())
    return None if cell == "" else cell


def _split(line: str, delimiters: str) -> tuple[list[str], str]:
    splits = (
        (
            next(csv.reader([line.replace("\0", "")], delimiter=each, skipinitialspace=True), []),
            each,
        )
        for each in delimiters
    )
    return max(splits, key=lambda split: len(split[0]))


def _from_text(path: Path, dialect: Dialect, wanted: Wanted) -> Source:
    with _opened(path, dialect) as file:
        lines = iter(lambda: file.readline(1 << 22), "")
        head = list(islice(lines, dialect.header_row or _HEADER_LINES))
    splits = [_split(line, dialect.delimiter or ",;\t|") for line in head]
    above = _header(path, [names for names, _ in splits], dialect, wanted)
    names, delimiter = splits[above]
    spaces: list[int | None] = []

    def skip_if_blank(row: Any) -> str:
        spaces.append(row.number)
        return "error" if row.text.strip(f" \t{delimiter}\x1a") else "skip"

    def parse(texts: Iterable[str], only: Sequence[str] = (), threads: bool = True) -> Any:
        spaces.clear()
        with _stream(path) as stream:
            return arrow_csv.read_csv(
                stream,
                arrow_csv.ReadOptions(
                    skip_rows=above + 1,
                    column_names=names,
                    encoding=dialect.encoding,
                    use_threads=threads,
                ),
                arrow_csv.ParseOptions(
                    delimiter=delimiter,
                    ignore_empty_lines=False,  # Kept, so that rows keep their numbers.
                    newlines_in_values=True,
                    invalid_row_handler=skip_if_blank,
                ),
                arrow_csv.ConvertOptions(
                    column_types=dict.fromkeys(texts, pa.string()),
                    include_columns=only,
                    null_values=MISSING,
                    decimal_point=dialect.decimal or ".",
                ),
            )

    def read(texts: Sequence[str], only: Sequence[str] = ()) -> Any:
        table = parse(texts, only)
        if not spaces:
            return table
        # A line of spaces is an empty row too. Only one thread can tell which line it was.
        table = parse(texts, only, threads=False)
        skipped = np.isin(above + 2 + np.arange(len(table) + len(spaces)), np.array(spaces))
        return table.take(pa.array(np.cumsum(~skipped) - 1, mask=skipped))

    if len(head) == above + 1 and len(head) != (dialect.header_row or _HEADER_LINES):
        raise ValueError(f"{path} is empty: it has a header, but no rows")
    table = read(list(wanted.verbatim(names)))
    if any(pa.types.is_binary(kind) for kind in table.schema.types):
        raise UnicodeError
    return _numbered(table, above + 2)._replace(as_text=lambda name: read([name], [name])[0])


def write_table(columns: Mapping[str, Any], path: str | PathLike[str]) -> None:
    """In the format that the suffix names. The file appears whole or not at all."""
    table, (kind, compression) = pa.table(columns), table_format(path, writing=True)
    with replacing(path) as file:
        if compression is None:
            _write(table, kind, file)
            return
        packed = pa.BufferOutputStream()  # A compressor closes the file that it is given.
        with pa.CompressedOutputStream(packed, compression) as stream:
            _write(table, kind, stream)
        file.write(packed.getvalue())


def _write(table: Any, kind: str, file: BinaryIO) -> None:
    if kind == "parquet":
        parquet.write_table(table, file)
    elif kind == "excel":
        _write_excel(table, file)
    elif kind == "json":
        file.write(json.dumps(table.to_pylist(), ensure_ascii=False).encode())
    elif kind == "jsonl":
        for row in table.to_pylist():
            file.write(json.dumps(row, ensure_ascii=False).encode() + b"\n")
    else:
        # A spreadsheet would run "=..." as a formula.
        inert = [
            pc.replace_substring_regex(cells, f"^({FORMULA})", r"'\1")
            if pa.types.is_string(cells.type)
            else cells
            for cells in table.columns
        ]
        options = arrow_csv.WriteOptions(delimiter="\t" if kind == "tsv" else ",")
        arrow_csv.write_csv(pa.table(inert, names=table.column_names), file, options)


def _write_excel(table: Any, file: BinaryIO) -> None:
    from xlsxwriter import Workbook

    if table.num_rows > _EXCEL_ROWS or table.num_columns > _EXCEL_COLUMNS:
        raise ValueError(
            f"an Excel sheet holds {_EXCEL_ROWS:,} rows of {_EXCEL_COLUMNS:,} columns, not "
            f"{table.num_rows:,} of {table.num_columns:,}: write .parquet or .csv.gz"
        )
    with Workbook(file, {"in_memory": True}) as book:
        sheet = book.add_worksheet()
        for place, name in enumerate(table.column_names):
            for row, cell in enumerate([name, *table[place].to_pylist()]):
                # `write` would turn some text into formulas or links, and round long ids.
                if isinstance(cell, str) or (isinstance(cell, int) and abs(cell) >= 10**15):
                    if sheet.write_string(row, place, str(cell)):
                        raise ValueError(f"a cell of {name!r} is too long for Excel: write .csv")
                else:
                    sheet.write(row, place, cell)

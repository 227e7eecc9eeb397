"""Which format a table's file name stands for."""

from os import PathLike
from pathlib import Path

_TEXT = {
    ".csv": "csv",
    ".txt": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
}
_BINARY = {".parquet": "parquet", ".pq": "parquet", ".xlsx": "excel"}
_READ_ONLY = dict.fromkeys((".xls", ".xlsm", ".ods"), "excel")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}


def _parts(path: str | PathLike[str]) -> tuple[str, str | None]:
    name = Path(Path(path).name.lower())
    compression = _COMPRESSIONS.get(name.suffix)
    return (name.with_suffix("") if compression else name).suffix or name.name, compression


def is_table_file(path: str | PathLike[str]) -> bool:
    return _parts(path)[0] in _TEXT | _BINARY | _READ_ONLY


def table_format(path: str | PathLike[str], writing: bool = False) -> tuple[str, str | None]:
    """The format and the compression. An unknown suffix is refused."""
    suffix, compression = _parts(path)
    binary = _BINARY if writing else _BINARY | _READ_ONLY
    if kind := (_TEXT if compression else _TEXT | binary).get(suffix):
        return kind, compression
    raise ValueError(
        f"the suffix of {path} names no table format: use {', '.join([*binary, *_TEXT])}. "
        f"A text format may be followed by {', '.join(_COMPRESSIONS)}"
    )

"""Where a command may write. These are checked before the work, so that a mistake fails early."""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from lspi.data.tables.suffixes import is_table_file
from lspi.storage.archive import kind_of

RUNS = Path("runs")


def _holds_data(path: Path) -> bool:
    kind = kind_of(path)
    return kind == "Dataset" or (kind is None and is_table_file(path))


def require_writable(output: Path, *inputs: str | Path, is_data: bool = False) -> None:
    """It may replace no input. Unless it `is_data` itself, it may replace no dataset or table."""
    if not output.resolve().parent.is_dir():
        raise FileNotFoundError(f"cannot write {output}: there is no folder {output.parent}")
    if output.is_dir():
        raise IsADirectoryError(f"cannot write {output}: it is a folder, so name a file in it")
    if not output.is_file():
        return
    if any(Path(each).exists() and output.samefile(each) for each in inputs):
        raise ValueError(f"{output} is also the input, which would be lost: choose another name")
    if not is_data and _holds_data(output):
        raise ValueError(f"{output} holds data, which would be lost: choose another name")


def require_folder(folder: Path) -> None:
    """It must be a folder, or a place where one can be made."""
    nearest = next(each for each in (folder.resolve(), *folder.resolve().parents) if each.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
        raise OSError(f"cannot write into {folder}: {nearest} is not a writable folder")


def run_folder(given: Path | None, env_id: str) -> Path:
    """Makes the given folder, or else a new one that no other run has or can get."""
    if given is not None:
        given.mkdir(parents=True, exist_ok=True)
        return given
    RUNS.mkdir(exist_ok=True)
    numbers = count(1)
    while True:
        with suppress(FileExistsError):
            (folder := RUNS / f"{env_id.rpartition('/')[2]}-{next(numbers)}").mkdir()
            return folder

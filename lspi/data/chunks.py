"""A dataset kept on disk as a folder of ordinary dataset files."""

import secrets
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from os import PathLike
from pathlib import Path
from typing import Self

from lspi._utils.text import counted
from lspi.data.dataset import Dataset
from lspi.data.folders import chunk_paths, joined_chunks
from lspi.data.joining import conformed, joined_schema, settings
from lspi.data.schema import Schema
from lspi.storage import archive


class ChunkWriter:
    """Each chunk appears whole or not at all, under a name that no other writer uses."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._run, self._written = f"{time.time_ns():020d}{secrets.token_hex(4)}", 0

    def write(self, chunk: Dataset) -> None:
        chunk.save(self.folder / f"{self._run}-{self._written:08d}.lspi")
        self._written += 1


def _loaded(path: Path, schema: Schema, is_given: bool) -> Dataset:
    chunk = Dataset.load(path)
    own = chunk.schema
    layouts = [(each.action_space, each.action_names, each.columns) for each in (own, schema)]
    if layouts[0] == layouts[1] and schema.reader_of(own) is None:
        return chunk
    if schema.observation_shape is None:
        schema = replace(schema, observation_shape=own.observation_shape)
    return Dataset.from_saved(conformed(chunk, schema) | settings(schema, is_given))


class Chunks:
    """The `.lspi` files now in a folder, in order of name. Iterating loads one at a time.

    Parameters
    ----------
    folder
        Where a recorder or `Chunks.write` put the files.
    """

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.paths = chunk_paths(folder)

    def __repr__(self) -> str:
        return f"Chunks({counted(len(self.paths), 'file')} in {str(self.paths[0].parent)!r})"

    @classmethod
    def write(cls, folder: str | PathLike[str], datasets: Iterable[Dataset]) -> Self:
        """Add each dataset to the folder as a chunk. No episode continues into the next.

        Parameters
        ----------
        folder
            Where the files go. It is created if need be, and files already there are kept.
        datasets
            The chunks. A generator keeps only one in memory at a time.
        """
        for dataset in datasets:
            ChunkWriter(folder).write(dataset)
        return cls(folder)

    def __iter__(self) -> Iterator[Dataset]:
        return (load() for load in self.loaders())

    def loaders(self) -> list[Callable[[], Dataset]]:
        """A function for each chunk that loads it, with the columns and actions that all share."""
        return [partial(_loaded, path, *self._shared) for path in self.paths]

    @cached_property
    def _shared(self) -> tuple[Schema, bool]:
        """Tables that were read one by one each have their own categories and actions."""
        keys = ("observation_space", "action_space", "metadata", "action_space_given")
        headers = [archive.read(path, expected="Dataset", only=keys) for path in self.paths]
        parts = [(Schema(None, *facts), given) for *facts, given in headers]
        return joined_schema(parts)

    def load(self) -> Dataset:
        """All of it in memory, with the episodes that span a recorder's chunks joined again."""
        return Dataset.from_saved(joined_chunks(self.paths, list(map(Dataset.load, self.paths))))

"""A dataset kept on disk as a folder of ordinary dataset files."""

import secrets
import time
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Self

import numpy as np

from lspi.data.dataset import Dataset


class ChunkWriter:
    """Each chunk appears whole or not at all, under a name that no other writer uses."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).absolute()
        self.folder.mkdir(parents=True, exist_ok=True)
        self._run, self._written = f"{time.time_ns():020d}{secrets.token_hex(4)}", 0

    def write(self, chunk: Dataset) -> None:
        chunk.save(self.folder / f"{self._run}-{self._written:08d}.lspi")
        self._written += 1


class Chunks:
    """The `.lspi` files now in a folder, in order of name. Iterating loads one at a time."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.paths = sorted(Path(folder).absolute().glob("*.lspi"))
        if not self.paths:
            raise ValueError(f"the dataset is empty: {folder} holds no .lspi files")

    @classmethod
    def write(cls, folder: str | PathLike[str], datasets: Iterable[Dataset]) -> Self:
        """Add each dataset to the folder as a chunk. No episode continues into the next."""
        for dataset in datasets:
            ChunkWriter(folder).write(dataset)
        return cls(folder)

    def __iter__(self) -> Iterator[Dataset]:
        return map(Dataset.load, self.paths)

    def load(self) -> Dataset:
        """All of it in memory, with the episodes that span a recorder's chunks joined again."""
        parts, keys = list(self), []
        runs = np.unique(
            [path.name.rpartition("-")[0] or path.name for path in self.paths], return_inverse=True
        )[1]
        for number, (run, part) in enumerate(zip(runs, parts, strict=True)):
            if part.episode_ids is not None and part.metadata.get("streamed"):
                key = np.broadcast_arrays(run, 0, part.episode_ids)
            else:
                key = np.broadcast_arrays(run, number, part.episode_numbers())
            keys.append(np.column_stack(key))
        episodes = np.unique(np.vstack(keys), axis=0, return_inverse=True)[1].ravel()
        whole = Dataset.concatenate(parts).replace(episode_ids=episodes)
        whole.metadata.pop("streamed", None)
        return whole[np.argsort(episodes, kind="stable")]

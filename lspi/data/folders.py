"""Which files of a folder are a dataset's chunks, and what they hold together."""

from collections.abc import Sequence
from os import PathLike
from pathlib import Path

import numpy as np

from lspi._utils.arrays import IntArray
from lspi.data.joining import joined_fields
from lspi.data.transitions import Fields, Transitions
from lspi.storage import archive


def chunk_paths(folder: str | PathLike[str]) -> list[Path]:
    """Hidden files are other programs', such as the `._x.lspi` that macOS leaves."""
    found = Path(folder).absolute().glob("[!.]*.lspi")
    paths = [path for path in sorted(found) if path.is_file() and not _holds_an_agent(path)]
    if not paths:
        raise ValueError(f"the dataset is empty: {folder} holds no .lspi files")
    return paths


def _holds_an_agent(path: Path) -> bool:
    return archive.kind_of(path) not in ("Dataset", None)  # A damaged chunk must not be skipped.


def _episodes_across(paths: Sequence[Path], parts: Sequence[Transitions]) -> IntArray:
    """Each row's episode. Only within one recorder's run does an episode span several chunks."""
    names = [path.name.rpartition("-")[0] or path.name for path in paths]
    runs, keys = np.unique(names, return_inverse=True)[1], []
    for number, (run, part) in enumerate(zip(runs, parts, strict=True)):
        if part.episode_ids is not None and part.metadata.get("streamed"):
            key = np.broadcast_arrays(run, 0, part.episode_ids)
        else:
            key = np.broadcast_arrays(run, number, part.episode_numbers())
        keys.append(np.column_stack(key))
    return np.unique(np.vstack(keys), axis=0, return_inverse=True)[1].ravel()


def joined_chunks(paths: Sequence[Path], parts: Sequence[Transitions]) -> Fields:
    """The rows of the `parts` that were loaded from these files, episode by episode."""
    episodes = _episodes_across(paths, parts)
    fields: Fields = joined_fields(parts) | {"episode_ids": episodes}
    fields["metadata"].pop("streamed", None)
    if unused := sum(part.metadata.get("unused_rows", 0) for part in parts):
        fields["metadata"]["unused_rows"] = unused
    order = np.argsort(episodes, kind="stable")
    return {
        name: own[order] if isinstance(own, np.ndarray) else own for name, own in fields.items()
    }

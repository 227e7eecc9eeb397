"""The transitions a recorder has seen, kept in chunks of arrays."""

import atexit
import os
import sys
import warnings
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from functools import partial
from os import PathLike
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
from gymnasium import Space, spaces

from lspi._utils.arrays import Array, BoolArray
from lspi._utils.checks import check_int
from lspi.data.chunks import Chunks, ChunkWriter
from lspi.data.columns import faulty_rows
from lspi.data.dataset import Dataset
from lspi.data.exchange.steps import UnusedRowsWarning
from lspi.data.spaces import choices, is_discrete, is_structured, row_shape

CHUNK_ROWS = 4096
FILE_ROWS = 100_000


def _whole_number(value: Any) -> Any:
    return value if type(value) is int else np.asarray(value).item()


def keeper(space: Space[Any]) -> Callable[[Any], Any]:
    """The function that copies a value of `space` into the form a dataset stores."""
    if isinstance(space, spaces.Discrete):
        return _whole_number
    if is_structured(space):
        row_shape(space)  # Refuses a space without a fixed size now, before anything is recorded.
        return partial(spaces.flatten, space)
    return np.array


def flat_mask(mask: Any) -> BoolArray:
    """A copy. A MultiDiscrete space's mask may come as a tuple of one for each column."""
    return (np.hstack(mask) if isinstance(mask, tuple | list) else np.ravel(mask)) != 0


def state_rows(states: Sequence[Any]) -> Array | None:
    """Envs may keep anything under `state`. Only finite numbers of one shape are recorded."""
    try:
        rows = np.array(states)
    except ValueError:
        return None
    return rows if rows.dtype.kind in "biuf" and np.isfinite(rows).all() else None


class TransitionLog:
    def __init__(
        self,
        observation_space: Space[Any] | None,
        action_space: Space[Any],
        metadata: dict[str, Any],
    ) -> None:
        self.observation_space = observation_space
        self.action_space = action_space
        self.metadata = metadata
        self.mask_width = int(choices(action_space)[1].sum()) if is_discrete(action_space) else 0
        self.rows = 0
        self._chunks: list[dict[str, Array]] = []

    def mask_rows(self, masks: Sequence[Any]) -> BoolArray | None:
        """Rows from masks of which some may be missing, which allows every action."""
        if not self.mask_width or set(map(type, masks)) <= {type(None)}:
            return None
        rows = np.ones((len(masks), self.mask_width), np.bool_)
        for row, mask in zip(rows, masks, strict=True):
            if mask is not None:
                row[:] = mask
        return rows

    def add(self, **columns: Any) -> None:
        self.rows += len(columns["rewards"])
        self._chunks.append(
            {name: np.asarray(values) for name, values in columns.items() if values is not None}
        )

    def clear(self) -> None:
        self._chunks.clear()
        self.rows = 0

    def arrays(self, running: Collection[int]) -> dict[str, Array]:
        """The columns, episode by episode. Those that are neither `running` nor ended were cut."""
        if not self._chunks:
            raise ValueError("the dataset is empty: nothing has been recorded yet")
        names = dict.fromkeys(name for chunk in self._chunks for name in chunk)
        joined = {name: rows for name in names if (rows := self._joined(name)) is not None}
        self._chunks = [joined]
        order = np.argsort(joined["episode_ids"], kind="stable")
        columns = {name: values[order] for name, values in joined.items()}
        episodes = columns["episode_ids"]
        last = np.flatnonzero(np.diff(episodes, append=-1))
        cut = last[~np.isin(episodes[last], list(running)) & ~columns["terminated"][last]]
        columns["truncated"][cut] = True
        return columns

    def _joined(self, name: str) -> Array | None:
        if name.endswith("masks"):
            for chunk in self._chunks:
                if name not in chunk:
                    chunk[name] = np.ones((len(chunk["rewards"]), self.mask_width), np.bool_)
        pieces = [chunk[name] for chunk in self._chunks if name in chunk]
        ragged = name == "states" and len({piece.shape[1:] for piece in pieces}) > 1
        return None if ragged or len(pieces) < len(self._chunks) else np.concatenate(pieces)

    def dataset(self, arrays: dict[str, Any]) -> Dataset:
        spaces = {"observation_space": self.observation_space, "action_space": self.action_space}
        return Dataset.from_saved(arrays | spaces | {"metadata": self.metadata})


_streaming: "WeakValueDictionary[int, Recording]" = WeakValueDictionary()
"""The recorders that have a folder, by their `id`."""


@atexit.register
def _flush_all() -> None:
    with ExitStack() as stack:  # One full disk must not stop the others.
        for recorder in list(_streaming.values()):
            stack.callback(recorder.flush)


def _part_from_parent() -> None:
    for recorder in list(_streaming.values()):
        recorder.clear()  # The parent writes those rows.
        recorder._start_run()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_part_from_parent)


class Recording:
    """What every recorder offers. With a folder, it also writes its last rows when it is dropped,
    and when the program ends."""

    _log: TransitionLog
    _writer: ChunkWriter | None = None
    _unused = 0
    """The rows left out that no chunk has counted yet."""

    def _stream_to(self, folder: str | PathLike[str] | None, chunk_rows: int) -> None:
        self._chunk_rows = check_int("chunk_rows", chunk_rows)
        self._room = 1
        if folder is not None:
            self._writer = ChunkWriter(folder)
            self._log.metadata["streamed"] = True
            _streaming[id(self)] = self

    def _start_run(self) -> None:
        """A copy writes files of its own, which replace none of the original's."""
        if self._writer is not None:
            self._writer = ChunkWriter(self._writer.folder)
            _streaming[id(self)] = self

    def __getstate__(self) -> dict[str, Any]:
        self.flush()  # Otherwise both would write the rows in memory.
        return vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_run()

    def __del__(self) -> None:
        if self._writer is not None and not sys.is_finalizing():
            self.flush()

    def _spill(self) -> None:
        """Called as rows are added. If the disk is full it raises, and the rows stay in memory."""
        self._flush()
        if self._writer is not None and self._log.rows >= self._chunk_rows:
            self.flush()
        # How many steps may be buffered before the next call.
        left = CHUNK_ROWS if self._writer is None else self._chunk_rows - self._log.rows
        self._room = min(CHUNK_ROWS, left)

    def flush(self) -> None:
        """If there is a folder, write to it what is still in memory. `close` does this too."""
        self._flush()
        if self._writer is not None and self._log.rows:
            self._write(self._writer)

    def _write(self, writer: ChunkWriter) -> None:
        """A row with a bad value is left out, since it would keep every other from the disk."""
        log, arrays = self._log, self.arrays
        faults = faulty_rows(arrays, log.observation_space, log.action_space)
        bad = np.any([np.zeros(rows := log.rows, np.bool_), *faults.values()], axis=0)
        if faults:
            same_episode = np.diff(arrays["episode_ids"]) == 0
            arrays["truncated"][:-1] |= bad[1:] & same_episode
            arrays = {name: values[~bad] for name, values in arrays.items()}
        unused = self._unused + int(bad.sum())
        if not bad.all():
            chunk = log.dataset(arrays)
            chunk.metadata.update({"unused_rows": unused} if unused else {})
            writer.write(chunk)
        self._unused = unused if bad.all() else 0
        log.clear()
        if faults:
            warnings.warn(
                f"{bad.sum():,} of {rows:,} recorded rows were left out: their {', '.join(faults)} "
                "were not finite, or not possible in the env's spaces",
                UnusedRowsWarning,
                stacklevel=2,
            )

    def close(self, **options: Any) -> None:
        """Write the last rows, if there is a folder, and close the env.

        Parameters
        ----------
        **options
            Passed to the env's own `close`.
        """
        try:
            self.flush()
        finally:
            super().close(**options)  # type: ignore[misc]

    def _flush(self) -> Collection[int]:
        """Move what is buffered into the log, and return the episodes still running."""
        raise NotImplementedError

    @property
    def dataset(self) -> Dataset:
        """Everything seen so far, episode by episode. Later steps do not change it.

        With a folder, this loads all that it holds. `lspi.Chunks(folder)` leaves it on disk.
        """
        if self._writer is not None:
            self.flush()
            return Chunks(self._writer.folder).load()
        return self._log.dataset(self.arrays)

    @property
    def arrays(self) -> dict[str, Array]:
        """The same, unchecked: the way to rescue a recording that `dataset` refuses."""
        return self._log.arrays(self._flush())

    def clear(self) -> None:
        """Forget what is in memory. Running episodes go on."""
        self._flush()
        self._log.clear()

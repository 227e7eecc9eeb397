"""Where the shards live: in memory, on disk, or on a Dask cluster. The sums are the same code."""

import secrets
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lspi._utils.threads import Mapper, serial_blas
from lspi.data.dataset import Dataset
from lspi.lstd.shards import Shard, shard_of
from lspi.values.layouts import Layout

_MOST_SHARDS = 16

Loader = Callable[[], Dataset]


def shard_cuts(rows: int, least: int) -> list[slice]:
    """A power of two of equal parts, of at least `least` rows each."""
    parts = 1 << max(min(rows // least, _MOST_SHARDS).bit_length() - 1, 0)
    return [slice(rows * i // parts, rows * (i + 1) // parts) for i in range(parts)]


class Store(ABC):
    run: Mapper

    @abstractmethod
    def each(self, task: Callable[[Shard], Any]) -> Iterator[Any]:
        """`task`'s result for every shard, in order."""


class InMemory(Store):
    def __init__(self, layout: Layout, parts: Sequence[Dataset], gamma: float, run: Mapper) -> None:
        self.run, self.shards = run, list(run(lambda part: shard_of(layout, part, gamma), parts))

    def each(self, task: Callable[[Shard], Any]) -> Iterator[Any]:
        return self.run(task, self.shards)


class OnDisk(Store):
    """Each pass reads every chunk and computes its features again."""

    def __init__(
        self, layout: Layout, loaders: Sequence[Loader], gamma: float, run: Mapper
    ) -> None:
        self._layout, self._loaders, self._gamma, self.run = layout, loaders, gamma, run

    def each(self, task: Callable[[Shard], Any]) -> Iterator[Any]:
        # A few at a time, or finished k × k sums could pile up behind one slow chunk.
        for first in range(0, len(self._loaders), _MOST_SHARDS):
            loaders = self._loaders[first : first + _MOST_SHARDS]
            yield from self.run(
                lambda load: task(shard_of(self._layout, load(), self._gamma)), loaders
            )


class _Held:
    """Keeps Dask from looking inside a closure for keys and futures."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        with serial_blas:
            return self._function(*arguments)


def submit_all(client: Any, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    """Futures of `function(item)`. An item that is itself a future stands for its result."""
    try:
        from distributed import Future
    except ImportError as error:
        raise ImportError("a cluster needs Dask: install the 'dask' extra") from error

    name = f"lspi-{secrets.token_hex(8)}"
    # Rows held in memory travel inside the tasks, so that a lost worker's can be sent again.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        held = [item if isinstance(item, Future) else _Held(item) for item in items]
        return client.map(_Held(function), held, key=[f"{name}-{i}" for i in range(len(items))])


class OnCluster(Store):
    """Workers keep their shards and return only sums. Dask rebuilds those of a worker that dies."""

    def __init__(
        self, layout: Layout, loaders: Sequence[Loader], gamma: float, client: Any
    ) -> None:
        self._client, self.run = client, map
        self._shards = submit_all(client, lambda load: shard_of(layout, load(), gamma), loaders)

    def each(self, task: Callable[[Shard], Any]) -> Iterator[Any]:
        futures = submit_all(self._client, task, self._shards)
        for first in range(0, len(futures), _MOST_SHARDS):
            yield from self._client.gather(futures[first : first + _MOST_SHARDS])

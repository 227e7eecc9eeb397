"""A dataset in memory and a folder of chunks, seen alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from lspi._utils.threads import workers
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.features.factored import Factored
from lspi.features.indicators import Tabular
from lspi.lstd.shards import DIRECT_WEIGHTS
from lspi.lstd.stores import InMemory, Loader, OnCluster, OnDisk, Store, shard_cuts, submit_all
from lspi.lstd.summary import ROWS, Summary, merged, summary_of
from lspi.values.factored import FactoredLayout
from lspi.values.layouts import Layout

_SHARD_ROWS, _FEWEST_STRETCHES = 16_384, 8


def first_chunk(source: Dataset | Chunks) -> Dataset:
    if not isinstance(source, Dataset | Chunks):
        raise TypeError(f"expected an lspi.Dataset or lspi.Chunks, not {type(source).__name__}")
    return source if isinstance(source, Dataset) else next(iter(source))


def _read(prepare: Callable[[Dataset], Dataset], source: Dataset | Loader) -> Dataset:
    return source if isinstance(source, Dataset) else prepare(source())


def loaders(source: Dataset | Chunks, prepare: Callable[[Dataset], Dataset]) -> list[Loader]:
    """A function for each part of the data, which gives its rows. Only chunks are prepared."""
    parts: Any = (
        source.loaders()
        if isinstance(source, Chunks)
        else [source[rows] for rows in shard_cuts(len(source), _SHARD_ROWS)]
    )
    return [partial(_read, prepare, part) for part in parts]


def lists_states(basis: Any) -> bool:
    """Whether fitting it takes every distinct observation."""
    if isinstance(basis, Factored):
        return any(lists_states(factor.features) for factor in basis.factors)
    return isinstance(basis, Tabular) and basis.cells is None


def summarised(
    source: Chunks,
    prepare: Callable[[Dataset], Dataset] = lambda chunk: chunk,
    every_state: bool = False,
    client: Any = None,
    threads: int | None = None,
) -> Summary:
    """One pass over the chunks. `every_state` keeps each distinct observation in the sample."""
    parts = loaders(source, prepare)
    rows = max(ROWS // len(parts), 1)

    def brief(load: Loader) -> Summary:
        return summary_of(load(), rows, every_state)

    if client is not None:
        return merged(client.gather(submit_all(client, brief, parts)))
    with workers(threads, len(parts)) as run:
        return merged(list(run(brief, parts)))


@contextmanager
def open_store(
    layout: Layout,
    source: Dataset | Chunks,
    prepare: Callable[[Dataset], Dataset],
    gamma: float,
    client: Any = None,
    threads: int | None = None,
) -> Iterator[Store]:
    """The shards of `source`. Only chunks have yet to go through `prepare`."""
    in_memory = isinstance(source, Dataset) and client is None
    is_factored = isinstance(layout, FactoredLayout)
    if is_factored and layout.size > DIRECT_WEIGHTS and not in_memory:
        raise ValueError(
            f"a factored basis of {layout.size:,} weights is solved from all its features at once, "
            "so it needs the data in memory, on one machine"
        )
    if client is not None:
        yield OnCluster(layout, loaders(source, prepare), gamma, client)
    elif isinstance(source, Chunks):
        with workers(threads, len(source.paths)) as run:
            yield OnDisk(layout, loaders(source, prepare), gamma, run)
    else:
        # Enough rows to dwarf a shard's own k × k sums.
        least = 4096 if is_factored else max(_SHARD_ROWS, 4 * layout.size * layout.actions)
        cuts = shard_cuts(len(source), least)
        with workers(threads, len(cuts)) as run:
            parts = [source[rows] for rows in cuts] if len(cuts) > 1 else [source]
            yield InMemory(layout, parts, gamma, run)


def spread_sample(source: Chunks) -> Dataset:
    """Stretches of consecutive rows from the first chunk to the last, since loggers change."""
    every, rows = source.loaders(), len(first_chunk(source))
    count = min(max(_FEWEST_STRETCHES, ROWS // rows), len(every))
    picks = np.linspace(0, len(every) - 1, count).round().astype(int)
    return Dataset.concatenate(every[i]()[: max(rows, ROWS) // count + 1] for i in picks)

"""A dataset in memory and a folder of chunks, seen alike."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lspi._utils.threads import workers
from lspi.agents.least_squares.stores import Loader, shard_cuts, submit_all
from lspi.data.chunks import Chunks
from lspi.data.dataset import Dataset
from lspi.data.summary import ROWS, Summary, merged, summary_of
from lspi.features.factored import Factored
from lspi.features.indicators import Tabular

_CLUSTER_SHARD_ROWS = 16_384


def first_chunk(source: Any) -> Dataset:
    if not isinstance(source, Dataset | Chunks):
        raise TypeError(f"expected an lspi.Dataset or lspi.Chunks, not {type(source).__name__}")
    return source if isinstance(source, Dataset) else next(iter(source))


def _read(prepare: Callable[[Dataset], Dataset], source: Any) -> Dataset:
    return prepare(source if isinstance(source, Dataset) else Dataset.load(source))


def loaders(source: Dataset | Chunks, prepare: Callable[[Dataset], Dataset]) -> list[Loader]:
    parts: Any = (
        source.paths
        if isinstance(source, Chunks)
        else [source[rows] for rows in shard_cuts(len(source), _CLUSTER_SHARD_ROWS)]
    )
    return [partial(_read, prepare, part) for part in parts]


def lists_states(basis: Any) -> bool:
    """Whether fitting it takes every distinct observation."""
    if isinstance(basis, Factored):
        return any(lists_states(factor.features) for factor in basis.factors)
    return isinstance(basis, Tabular) and basis.cells is None


def summarised(
    source: Dataset | Chunks,
    prepare: Callable[[Dataset], Dataset] = lambda chunk: chunk,
    every_state: bool = False,
    client: Any = None,
    threads: int | None = None,
) -> Summary:
    """A dataset in memory is its own summary."""
    if isinstance(source, Dataset):
        data = prepare(source)
        return Summary(data, len(data), data.total_weight)
    parts = loaders(source, prepare)
    rows = max(ROWS // len(parts), 1)

    def brief(load: Loader) -> Summary:
        return summary_of(load(), rows, every_state)

    if client is not None:
        return merged(client.gather(submit_all(client, brief, parts)))
    with workers(threads, len(parts)) as run:
        return merged(list(run(brief, parts)))

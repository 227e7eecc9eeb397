"""Threads that leave results unchanged: work is cut by its size alone and gathered in order."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


def available_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _blas_libraries() -> list[Any]:
    import scipy.linalg  # noqa: F401  SciPy has its own BLAS, which must be loaded to be found.
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside: its rounding varies with the count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0
        self._counts: list[int] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._counts = [library.get_num_threads() for library in _blas_libraries()]
                for library in _blas_libraries():
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, threads in zip(_blas_libraries(), self._counts, strict=True):
                    library.set_num_threads(threads)


serial_blas = _SerialBlas()


@contextmanager
def workers(threads: int | None, tasks: int) -> Iterator[Mapper]:
    """An ordered `map` on at most `threads` threads; None means one per core."""
    threads = 1 if tasks == 1 else min(tasks, threads or available_cores())
    if threads <= 1:
        yield map
        return
    # A pool per call, since threads do not survive a fork.
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)


users_code = threading.RLock()
"""Held around a user's function, which need not be thread-safe."""

"""Threads that leave results unchanged: work is cut by its size alone and gathered in order."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeAlias, TypeVar

Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
T = TypeVar("T")
LONG_WORK = 1e9
_own = threading.local()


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
        self._counts: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                counts = [(library, library.get_num_threads()) for library in _blas_libraries()]
                self._counts = [pair for pair in counts if pair[1] > 1]
                for library, _ in self._counts:
                    library.set_num_threads(1)
            self._users += 1

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                for library, threads in self._counts:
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
    given_up = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=setattr, initargs=(_own, "given_up", given_up))
    try:
        yield pool.map
    finally:
        given_up.set()
        pool.shutdown(cancel_futures=True)


def interruptible(work: float, function: Callable[..., T], *arguments: Any) -> T:
    """Call native code that releases the GIL, and takes about `work` arithmetic operations.

    Python sees Ctrl-C only between such calls. A long one therefore gets a thread of its own, which
    an interrupted caller leaves to finish alone. It must change nothing that outlives the caller.
    """
    if work < LONG_WORK:
        return function(*arguments)
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(function(*arguments))
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    while not wait([result], 0.05).done:
        if hasattr(_own, "given_up") and _own.given_up.is_set():
            raise CancelledError
    return result.result()


users_code = threading.RLock()
"""Held around a user's function, which need not be thread-safe."""


def once(function: Callable[[], T]) -> Callable[[], T]:
    """The first caller works out the answer, and the others wait for it."""
    lock, remembered = threading.Lock(), cache(function)

    def answer() -> T:
        with lock:
            return remembered()

    return answer

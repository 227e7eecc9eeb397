"""The one way this package compiles a function.

A kernel may call only kernels of its own file: Numba's cache does not notice changes elsewhere.
Kernels check no bounds, so their callers validate first.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numba

F = TypeVar("F", bound=Callable[..., Any])


def _compile(function: F, **options: Any) -> F:
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # No writable cache folder: compile in each process.
        return numba.njit(**options)(function)


def kernel(function: F) -> F:
    """Compile on first call, cache on disk, and release the GIL."""
    return _compile(function)


def inlined(function: F) -> F:
    """A kernel pasted into its callers, which spares a hot loop the cost of passing arrays."""
    return _compile(function, inline="always")


def vectorised(function: F) -> F:
    """A kernel whose sums may be regrouped for SIMD. NaN and infinity still propagate."""
    return _compile(function, fastmath={"reassoc", "contract"})


def allocation_free(function: F) -> F:
    """A kernel that makes and returns no array, and so can skip reference counting."""
    return _compile(function, _nrt=False)

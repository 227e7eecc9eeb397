"""The one way this package compiles a function.

Kernels check no bounds, so their callers validate first. One that Python calls takes no
generator, and returns no array inside a tuple: Ctrl-C while Numba converts those can crash.

Numba renews a cached kernel only when its own file changes. Here the name under which it is cached
also holds a digest of every other file whose kernels it could call.
"""

import sys
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import intrinsic

F = TypeVar("F", bound=Callable[..., Any])


@cache
def _digest(module: str) -> bytes:
    loaded: Any = sys.modules[module]
    return sha256(Path(loaded.__file__).read_bytes() + _borrowed(vars(loaded))).digest()


def _borrowed(names: dict[str, Any]) -> bytes:
    """Identifies the kernels among `names` that come from other files of this package."""
    homes = {value.__module__ for value in names.values() if type(value).__module__[:6] == "numba."}
    others = sorted(home for home in homes - {names["__name__"]} if home.startswith("lspi."))
    return b"".join(map(_digest, others))


def _compile(function: Any, **options: Any) -> Any:
    if numba.config.DISABLE_JIT:  # Compiled code overflows and divides by zero in silence.
        return np.errstate(all="ignore")(function)
    if borrowed := _borrowed(function.__globals__):
        function.__qualname__ += f"_{sha256(borrowed).hexdigest()[:12]}"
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


def primitive(plain: Callable[..., Any], prefer_literal: bool = False) -> Callable[[Any], Any]:
    """Marks a function that emits LLVM code. `plain` stands in for it with NUMBA_DISABLE_JIT."""
    if numba.config.DISABLE_JIT:
        return lambda emitter: plain
    return intrinsic(prefer_literal=prefer_literal)


def vectorised(function: F) -> F:
    """A kernel whose sums may be regrouped for SIMD. NaN and infinity still propagate."""
    return _compile(function, fastmath={"reassoc", "contract"})


def allocation_free(function: F) -> F:
    """A kernel that makes and returns no array, and so can skip reference counting."""
    return _compile(function, _nrt=False)


def specialised(template: F, **kernels: Any) -> F:
    """A kernel from a plain function, in which these global names stand for these kernels.

    Numba cannot cache a kernel that gets another as an argument or from a closure.
    """
    function = FunctionType(template.__code__, template.__globals__ | kernels)
    function.__qualname__ = "_".join([template.__name__, *(k.__name__ for k in kernels.values())])
    return cast(F, _compile(function))
